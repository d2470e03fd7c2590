"""A failure that the sandbox caused says so, and the flag that it names helps."""

import os
import signal
import struct

import pytest

from support.harness import put, sh
from support.session import BACKENDS, Session


def warnings(box, *words, **options):
    return "\n".join(box.result(*words, **options)["warnings"])


@pytest.mark.parametrize("words", [
    ("cat", "/dev/fd/{}"), ("cat", "/proc/self/fd/{}"), ("sed", "--file=/dev/fd/{}"),
    ("sed", "-f/dev/fd/{}"), ("sh", "-c", "cat </dev/fd/{}"),
], ids=" ".join)
def test_descriptor_that_was_not_passed_names_the_flag(box, words):
    with put(box.outside / "file", "p\n").open() as file:
        fd = file.fileno()
        words = ["--", *(word.format(fd) for word in words)]
        assert f"--keep-fd {fd}" in box.run(*words, pass_fds=[fd]).err
        done = box.run("--keep-fd", fd, *words, pass_fds=[fd])
        assert (done.returncode, done.err) == (0, "")


def test_descriptor_that_a_script_opens_itself_is_not_blamed(box):
    assert warnings(box, *sh("exec 7</dev/null; cat /dev/fd/7; false")) == ""


def test_session_says_that_it_passes_no_descriptor(box):
    reply = Session(box).ask("run", argv=["cat", "/dev/fd/63"])
    assert "only `pinfold run` can pass one" in reply["warnings"][0]


@pytest.mark.x86_64
@pytest.mark.parametrize("backend", BACKENDS)
def test_32_bit_program_is_told_why_it_was_killed(box, backend):
    code = bytes.fromhex("b801000000" "31db" "cd80")  # exit(0)
    base, size = 0x8048000, 84 + len(code)
    program = box.work / "program"
    program.write_bytes(
        struct.pack("<16sHHIIIIIHHHHHH", b"\x7fELF\1\1\1", 2, 3, 1, base + 84, 52, 0, 0, 52, 32, 1,
                    0, 0, 0) + struct.pack("<8I", 1, 0, base, base, size, size, 5, 4096) + code)
    program.chmod(0o755)
    try:
        words = [program] if box.host(program).returncode == 0 else None
    except OSError:  # This kernel runs no 32-bit program, so only the signal can be shown.
        words = ["sh", "-c", "kill -SYS $$"]
    done = box.run(*backend, "--", *words)
    assert done.returncode == 128 + signal.SIGSYS and "32-bit" in done.err
    for script in '"$@"; exit $?', '"$@" || exit 2':
        assert "32-bit" in warnings(box, *backend, *sh(script, *words))


@pytest.mark.parametrize("backend", BACKENDS)
def test_argument_that_exists_only_outside_names_the_grant(box, backend):
    file = put(box.outside / "file")
    assert f"--read {file}" in warnings(box, *backend, "cat", file)
    assert "--read ../outside/file" in warnings(box, *backend, "dd", "if=../outside/file")
    assert warnings(box, *backend, "--read", file, *sh('cat "$1" && false', file)) == ""
    assert warnings(box, *backend, "cat", box.outside / "missing", "/tmp", "/", box.root) == ""


def test_program_and_interpreter_outside_name_the_flag(box):
    tool = put(box.outside / "bin/tool", "#!/bin/sh\n")
    box.env["PATH"] += f":{tool.parent}"
    scripts = [put(box.work / "direct", f"#!{tool}\n"),
               put(box.work / "by-env", "#!/usr/bin/env tool\n")]
    for path in tool, *scripts:
        path.chmod(0o755)
    for words in ["./direct"], ["./by-env"], sh("./direct"), sh("true && tool"):
        done = box.run(*words)
        assert done.returncode == 127 and str(tool) in done.err and "--toolchains" in done.err
        assert box.run("--toolchains", *words).returncode == 0


@pytest.mark.parametrize("script", ['test -n "$API_URL"',
                                    "printenv API_URL || ! echo no API_URL >&2"])
def test_dropped_variable_is_named_without_its_value(box, script):
    box.env.update(API_URL="secret", API="other")
    said = warnings(box, *sh(script))
    assert "--env API_URL," in said and "secret " not in said
    assert warnings(box, "--env", "API_URL", *sh(f"{script}; false")) == ""


def test_full_private_directory_names_its_size(box):
    fill = sh("head -c 2M /dev/zero > /tmp/file")
    assert "/tmp was full, at 1 MiB; raise --tmp-size" in box.run("--tmp-size", "1Mi", *fill).err
    assert "--tmp-size" in warnings(box, "--tmp-size", "1Mi", *sh(f"{fill[3]} || ! rm /tmp/file"))
    assert warnings(box, *fill) == ""


@pytest.mark.parametrize("flags", [pytest.param(("--pids", "1"), marks=pytest.mark.pids_limit),
                                   ("--no-children",)])
def test_fork_that_fails_names_the_limit(box, flags):
    assert flags[0] in warnings(box, *flags, *sh("/bin/true; /bin/true"))


@pytest.mark.parametrize("flag, text, reason", [
    ("--timeout", "1h30", "is not a duration"), ("--timeout", "365d48h", "too large"),
    ("--tmp-size", "2GG", "is not a size"), ("--tmp-size", "99999999999999999999Gi", "too large"),
])
def test_amount_that_cannot_be_read_says_why(box, flag, text, reason):
    assert reason in box.refusal(flag, text)["message"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_hint_tells_what_a_denied_directory_holds(box, backend):
    file, denied = put(box.outside / "file"), put(box.outside / "denied/inner/file").parents[1]
    (denied / "link").symlink_to(file)
    script = put(box.work / "script", f"#!{denied}/link\n")
    for words in (["cat", f"{denied}/inner/../../file"], ["cat", denied / "link"],
                  sh("exit 127", script)):
        assert "not granted" in warnings(box, *backend, *words)
        assert "not granted" not in warnings(box, *backend, "--deny", denied, *words)


def test_no_hint_looks_through_the_hosts_proc(box):
    file = put(box.outside / "file")
    with file.open() as stdin:
        for path in "/dev/stdin", f"/proc/{os.getpid()}/root{file}":
            assert warnings(box, "false", path, stdin=stdin) == ""
    assert "not granted" in warnings(box, "false", file)
