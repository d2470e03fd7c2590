"""What reaches the command, what comes back as the exit status, and what is a usage error."""

import os
import re
import signal

import pytest

from support.harness import put, python, sh


def test_command_writes_and_reads_in_the_current_directory(any_box):
    done = any_box.run("--", "sh", "-c", "echo hello > note && cat note")
    assert (done.returncode, done.out, done.err) == (0, "hello\n", "")
    assert (any_box.work / "note").read_text() == "hello\n"


def test_arguments_arrive_byte_for_byte(box):
    arguments = [b"", b"two words", b"*", b"$HOME", b"~", b"--json", b"--", b"\xff\xfe\n", b"'\""]
    done = box.run("--", "printf", r"%s\0", *arguments, b"x" * 100_000)
    assert done.stdout.split(b"\0") == [*arguments, b"x" * 100_000, b""]


def test_options_end_at_the_first_word_that_is_not_one(box):
    assert box.output("--timeout", "5m", "echo", "--json", "--read", "/") == "--json --read /\n"


def test_command_may_look_like_a_flag_after_the_separator(box):
    put(box.work / "--json", "#!/bin/sh\necho mine\n").chmod(0o755)
    assert box.output("--env", f"PATH={box.work}", "--", "--json") == "mine\n"


@pytest.mark.parametrize("status", [0, 1, 42, 124, 125, 126, 127, 137, 255])
def test_exit_status_is_the_commands_own(box, pid_mode, status):
    result = box.result(*pid_mode, *sh(f"exit {status}"))
    assert result["status"] == ("nonzero" if status else "ok")
    assert (result["exit_code"], result["signal"], result["error"]) == (status, None, None)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGPIPE])
def test_death_by_signal_exits_128_plus_its_number(box, number):
    result = box.result(*sh(f"kill -{number:d} $$"))
    assert (result["status"], result["signal"]) == ("signaled", number)
    assert result["exit_code"] == 128 + number


def test_exit_status_is_not_that_of_an_orphan_that_ended_first(box):
    script = """
import os, time
middle = os.fork()
if middle == 0:
    os._exit(9 if os.fork() == 0 else 0)
os.waitpid(middle, 0)
while len([name for name in os.listdir("/proc") if name.isdigit()]) > 2:  # until init has reaped
    time.sleep(0.002)
os._exit(3)
"""
    assert box.run(*python(script)).returncode == 3


def test_exit_status_survives_a_caller_that_ignores_sigchld(box, pid_mode):
    done = box.run(*pid_mode, *sh("exit 7"),
                   preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert done.returncode == 7


@pytest.mark.parametrize("command, status, code", [
    ("no-such-command", 127, "command_not_found"),
    ("./missing", 127, "command_not_found"),
    ("./data", 126, "command_not_executable"),
    ("./directory", 126, "command_not_executable"),
])
def test_command_that_cannot_start_is_an_error_not_its_exit(box, pid_mode, command, status, code):
    put(box.work / "data")
    (box.work / "directory").mkdir()
    result = box.result(*pid_mode, "--", command)
    assert (result["status"], result["exit_code"]) == ("error", status)
    assert result["error"]["code"] == code
    assert command in result["error"]["message"]


def test_ungranted_program_is_not_found_and_the_hint_names_the_flag(box):
    program = put(box.outside / "tool", "#!/bin/sh\necho ran\n")
    program.chmod(0o755)
    error = box.result("--", program)["error"]
    assert error["code"] == "command_not_found"
    assert "--read" in error["hint"]
    assert box.output("--read", program, "--", program) == "ran\n"


@pytest.mark.parametrize("flags", [
    "--no-such-flag", "--read-hos", "--no-child", "-x", "--scratch=yes",
    "--timeout soon", "--timeout 0", "--timeout -1", "--timeout 5x", "--timeout nan",
    "--timeout 99999999999999999999", "--grace -1s",
    "--max-output 0", "--max-output 1Q", "--max-output 99999999999999G", "--tmp-size big",
    "--capture 0", "--capture 257M",
    "--keep-fd x", "--keep-fd -1", "--keep-fd 4294967299", "--env =value",
], ids=str)
def test_bad_flag_is_refused_and_named(box, flags):
    error = box.refusal(*flags.split())
    assert error["code"] == "usage"
    assert flags.split()[0].split("=")[0] in error["message"]


@pytest.mark.parametrize("flag", ["--read", "--write", "--deny", "--workspace", "--cwd"])
def test_empty_path_is_refused_rather_than_read_as_the_current_directory(box, flag):
    assert box.refusal(flag, "")["code"] == "usage"


@pytest.mark.parametrize("flag, value", [
    *(("--timeout", value) for value in ("90000ms", "90s", "5m", "90")),
    *(("--max-output", value) for value in ("64K", "512M", "2G", "100")),
    ("--grace", "0"),
])
def test_documented_units_are_accepted(box, flag, value):
    assert box.output(flag, value, "echo", "ran") == "ran\n"


@pytest.mark.parametrize("words", ["", "frobnicate", "run", "run --", "run --read", "plan true"])
def test_incomplete_command_line_is_a_usage_error(box, words):
    done = box.pinfold(*words.split())
    assert (done.returncode, done.out) == (125, "")
    assert "usage" in done.err.lower()


def test_mistyped_flag_gets_the_nearest_known_one(box):
    error = box.refusal("--timeuot", "5")
    assert "--timeout" in error["message"] + error["hint"]


def test_json_applies_to_a_usage_error_that_precedes_it(box):
    done = box.run("--timeout", "soon", "--json", "--", "true")
    assert (done.returncode, done.out[:1]) == (125, "{")


def test_refusal_is_a_message_with_its_code_and_a_hint_on_stderr(box):
    done = box.run("--read", "missing", "--", "true")
    message, hint, *_ = done.err.splitlines()
    assert (done.returncode, done.out) == (125, "")
    assert message.startswith("pinfold: ") and message.endswith(" [path_not_found]")
    assert "--read-optional" in hint


def test_messages_escape_control_bytes(box):
    done = box.run("--read", b"a\x1b[2J\rb\npinfold: forged", "--", "true")
    assert "[path_not_found]" in done.err
    assert not {"\x1b", "\r"} & set(done.err)
    assert "\npinfold: forged" not in done.err


def test_help_lists_every_flag(box):
    flags = """policy workspace scratch cwd read read-optional write deny read-host no-baseline env
        credential keep-fd no-children as-pid-1 unrestricted-network timeout grace max-output
        tmp-size capture json report"""
    done = box.pinfold("run", "--help")
    assert done.returncode == 0
    assert {f"--{flag}" for flag in flags.split()} <= set(done.out.split())


@pytest.mark.parametrize("count", [1, None], ids=["one", "all"])
@pytest.mark.parametrize("backend", ["namespace", "landlock"])
def test_processors_are_the_callers(box, backend, count):
    allowed = sorted(os.sched_getaffinity(0))[:count]
    script = "import os; print(sorted(os.sched_getaffinity(0)))"
    via = ("taskset", "--cpu-list", ",".join(map(str, allowed)))
    flags = ("--backend", backend, "--no-children")
    assert box.output(*flags, *python(script), via=via) == f"{allowed}\n"


@pytest.mark.root
@pytest.mark.tools
@pytest.mark.all_cpus
def test_command_keeps_no_mask_of_processors_that_the_caller_did_not_have(box):
    """The kernel would hold it to that when its cpuset grows, but shows only what is in effect."""
    log = box.outside / "log"
    box.output("/bin/true", via=("strace", "-f", "-o", log, "-e", "trace=sched_setaffinity"),
               env={"ASAN_OPTIONS": "detect_leaks=0"})
    masks = re.findall(r"\[([\d .]+)\]", log.read_text())
    assert len(masks[-1].split()) > os.cpu_count()


def test_umask_is_the_callers(box):
    assert box.output(*sh("umask"), preexec_fn=lambda: os.umask(0o027)) == "0027\n"


def test_root_is_usable_under_the_strictest_umask(any_box):
    script = "cat /etc/passwd /etc/hosts > /dev/null && ls /dev /etc /tmp ~ > /dev/null && echo ok"
    assert any_box.output(*sh(script), preexec_fn=lambda: os.umask(0o777)) == "ok\n"
