"""What a person at a terminal sees: an interactive bash in tmux, with keys typed into it."""

import contextlib
import os
import re
import shlex
import signal
import termios
import time

import pytest

from support.harness import FOREVER, PATIENCE, PINFOLD, milliseconds, put
from support.processes import Watch, children, wait_until

pytestmark = pytest.mark.tools

COUNT_INTERRUPTS = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
signal.sigwait([signal.SIGINT])
count = []
signal.signal(signal.SIGINT, lambda *_: count.append(1))
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
os.write(2, b"interrupted\\n")
input()
print("interrupts", 1 + len(count))
"""


class Terminal:
    """The prompt holds the number of the next command and the status of the last."""

    def __init__(self, box):
        self.box, self.commands = box, 0
        (box.outside / "pinfold").symlink_to(PINFOLD)
        settings = put(box.root / "bashrc", f"PATH={box.outside}:$PATH PS1='<\\#:$?> '\n"
                                            "set -o pipefail; unset HISTFILE\n")
        self.tmux("-f", "/dev/null", "new-session", "-d", "-x", 100, "-y", 30,
                  "bash", "--noediting", "--rcfile", settings)
        server, shell, self.device = self.tmux("display", "-p",
                                               "#{pid} #{pane_pid} #{pane_tty}").split()
        self.shell = int(shell)
        box.cleanup.enter_context(Watch([int(server), self.shell]))
        box.cleanup.callback(self.end_jobs)
        self.fd = os.open(self.device, os.O_RDONLY | os.O_NOCTTY)
        box.cleanup.callback(os.close, self.fd)
        self.status()

    def end_jobs(self):
        for pid in children(self.shell):
            with contextlib.suppress(ProcessLookupError), Watch([pid]):
                pass

    def tmux(self, *words):
        done = self.box.host("tmux", "-S", self.box.root / "tmux", *words)
        assert done.returncode == 0, done.err
        return done.out

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J")

    def expect(self, pattern):
        deadline = time.monotonic() + PATIENCE
        while not (match := re.search(pattern, screen := self.screen(), re.MULTILINE)):
            assert time.monotonic() < deadline, f"no {pattern!r} in:\n{screen}"
            time.sleep(0.01)
        return match

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, line):
        self.tmux("send-keys", "-l", f"{line}\r")

    def start(self, command):
        self.commands += 1
        self.type(command)

    def status(self):
        return int(self.expect(rf"<{self.commands + 1}:(\d+)>")[1])

    def run(self, command):
        self.start(command)
        return self.status()

    def settings(self):
        return termios.tcgetattr(self.fd)

    def script(self, text, interpreter="sh"):
        """A command line that runs `text` in the sandbox without putting it on the screen."""
        return shlex.join([interpreter, put(self.box.work / "script", text).name])


@pytest.fixture
def terminal(box):
    return Terminal(box)


@pytest.fixture(params=["", " | cat"], ids=["alone", "in-pipeline"])
def pipeline(request):
    return request.param


def test_command_has_a_private_terminal(box, terminal):
    script = terminal.script("""
import os
devices = {os.fstat(fd).st_dev for fd in (0, 1, 2) if os.isatty(fd)}
print(*devices, os.tcgetpgrp(os.open("/dev/tty", os.O_RDWR)) == os.getpgrp(),
      *os.get_terminal_size(), *sorted(os.listdir("/dev/pts")))
""", "python3")
    assert terminal.run(f"pinfold run {script}") == 0
    device = terminal.expect(r"^(\d+) True 100 30 0 ptmx *$")[1]
    assert int(device) != os.fstat(terminal.fd).st_dev


class TestJobControl:
    @pytest.mark.parametrize("tail", ["", " | (trap '' INT; cat)"], ids=["alone", "in-pipeline"])
    def test_interrupt_arrives_once_and_the_run_goes_on(self, terminal, tail):
        terminal.start(f"pinfold run {terminal.script(COUNT_INTERRUPTS, 'python3')}{tail}")
        terminal.expect("^ready")
        terminal.press("C-c")
        terminal.expect("interrupted")
        terminal.press("Enter")
        assert terminal.expect(r"interrupts (\d+)")[1] == "1"
        assert terminal.status() == 0

    def test_interrupt_ends_a_command_that_does_not_catch_it(self, terminal):
        terminal.start(f"pinfold run {terminal.script('echo ready; exec cat')}")
        terminal.expect("^ready")
        terminal.press("C-c")
        assert terminal.status() == 128 + signal.SIGINT

    def test_shell_inside_controls_its_own_jobs(self, terminal):
        job = terminal.script("echo ready; exec sed s/^/got/")
        terminal.start("pinfold run --env 'PS1=[$?] ' bash --norc")
        terminal.expect(r"^\[0\]")
        terminal.type(job)
        terminal.expect("^ready")
        terminal.press("C-z")
        terminal.expect(r"^\[148\]")
        terminal.type("fg")
        terminal.expect(f"^{job}")
        terminal.type(" more")
        terminal.expect("^got more")
        terminal.press("C-c")
        terminal.expect(r"^\[130\]")
        terminal.type("exit 7")
        assert terminal.status() == 7

    def test_suspend_and_resume(self, terminal, pipeline):
        before = terminal.settings()
        script = terminal.script('echo ready; read line; echo "got $line $(stty size)"')
        terminal.start(f"pinfold run {script}{pipeline}")
        terminal.expect("^ready")
        terminal.press("C-z")
        assert terminal.status() == 128 + signal.SIGTSTP
        assert terminal.settings() == before
        terminal.tmux("resize-window", "-x", 90, "-y", 25)
        wait_until(lambda: os.get_terminal_size(terminal.fd) == (90, 25))
        terminal.start("fg")
        terminal.expect("^pinfold run")
        terminal.type("more")
        terminal.expect("^got more 25 90")
        assert terminal.status() == 0

    def test_resize_is_signalled(self, terminal, pipeline):
        script = terminal.script("""
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
print("ready", flush=True)
signal.sigwait([signal.SIGWINCH])
print("size", *os.get_terminal_size(0))
""", "python3")
        terminal.start(f"pinfold run {script}{pipeline}")
        terminal.expect("^ready")
        terminal.tmux("resize-window", "-x", 90, "-y", 25)
        assert terminal.expect(r"^size (\d+ \d+)")[1] == "90 25"
        assert terminal.status() == 0

    def test_background_run_leaves_the_terminal_to_the_shell(self, terminal):
        before = terminal.settings()
        script = terminal.script('echo ready; read line; echo "got $line"')
        terminal.run(f"pinfold run {script} &")
        terminal.expect("ready")
        assert terminal.settings() == before
        assert terminal.run("(exit 5)") == 5
        terminal.start("fg")
        terminal.expect("^pinfold run")
        terminal.type("later")
        assert terminal.expect(r"^got (\S+)")[1] == "later"
        assert terminal.status() == 0


class TestFullScreenPrograms:
    def test_vi(self, box, terminal):
        file = put(box.work / "file", "second\n")
        terminal.start("pinfold run vi file")
        terminal.expect("^second")
        terminal.press("O", "first", "Escape", ":wq", "Enter")
        assert (terminal.status(), file.read_text()) == (0, "first\nsecond\n")

    @pytest.mark.parametrize("command", [
        "seq 500 > file; pinfold run less file", "seq 500 | pinfold run less",
        "pinfold run seq 500 | less",
        "pinfold run sh -c 'seq 499; exec yes 500' | less",
    ], ids=["file", "piped-in", "piped-out", "piped-out-still-running"])
    def test_less(self, terminal, command):
        before = terminal.settings()
        terminal.start(command)
        terminal.expect(r"^29 *\n(:|file)")
        terminal.press("Space")
        terminal.expect(r"^58 *\n:")
        terminal.press("q")
        assert terminal.status() == (128 + signal.SIGPIPE if "yes" in command else 0)
        assert terminal.settings() == before


@pytest.mark.parametrize("ending, status", [("exit", 0), ("timeout", 124), ("SIGTERM", 143)])
def test_settings_are_restored(terminal, pipeline, ending, status):
    """A shell without job control stands between, since bash repairs what a killed job left."""
    before = terminal.settings()
    flags = f"--timeout {milliseconds(1500)}" if ending == "timeout" else ""
    wait = "head -c 1" if ending == "exit" else f"exec sleep {FOREVER}"
    script = terminal.script(f"stty raw -echo; echo ready; {wait}")
    terminal.start(f"sh -c '{{ pinfold run {flags} {script}; echo ended $?; }}{pipeline}; read x'")
    terminal.expect("^ready")
    wait_until(lambda: terminal.settings() != before)
    if ending == "exit":
        terminal.press("x")
    elif ending == "SIGTERM":
        pid = terminal.shell
        while os.readlink(f"/proc/{pid}/exe") != str(PINFOLD):
            pid = children(pid)[0]
        os.kill(pid, signal.SIGTERM)
    assert int(terminal.expect(r"ended (\d+)")[1]) == status
    assert terminal.settings() == before


class TestMixedStreams:
    @pytest.mark.parametrize("redirection, expected", [
        ("", "012"), ("< /dev/null", "12"), ("| cat", "02"), ("2> /dev/null", "01"),
        ("< /dev/null | cat", "2"),
    ])
    def test_only_terminals_are_terminals(self, box, terminal, redirection, expected):
        script = terminal.script("for n in 0 1 2; do [ -t $n ] && s=$s$n; done; echo $s > seen")
        assert terminal.run(f"pinfold run {script} {redirection}") == 0
        assert (box.work / "seen").read_text().strip() == expected

    def test_lines_are_edited_echoed_once_and_ended_by_ctrl_d(self, box, terminal):
        terminal.start("pinfold run cat | tr a-z A-Z > out")
        terminal.press("one", "Enter", "twx", "BSpace", "o", "Enter", "C-d")
        assert terminal.status() == 0
        assert (box.work / "out").read_bytes() == b"ONE\nTWO\n"
        assert terminal.screen().split().count("two") == 1

    def test_password_comes_from_the_terminal_and_data_from_the_pipe(self, terminal):
        script = terminal.script("import getpass; print(getpass.getpass().upper(), input())",
                                 "python3")
        terminal.start(f"echo piped | pinfold run {script}")
        terminal.expect("^Password:")
        terminal.type("hidden")
        assert terminal.status() == 0
        assert "HIDDEN piped" in terminal.screen() and "hidden" not in terminal.screen()


def test_failure_suggests_a_trace_once_and_only_on_a_terminal(box, terminal):
    assert terminal.run("pinfold run true; pinfold run --trace false; pinfold run false") == 1
    assert terminal.screen().count("--trace shows") == 1
    assert box.run("false").err == ""
