"""`pinfold session`, and who can reach a session by its name."""

import contextlib
import json
import os
import pty
import signal
import socket

import pytest

from support.harness import PATIENCE, PINFOLD, PYTHON, put, read_line, readable, sh, token
from support.processes import Watch, descendants, wait_until
from support.session import SLEEP, Session


class Named:
    def __init__(self, box, *flags):
        self.box, self.name = box, token()
        box.cleanup.callback(self.call, "stop")
        if flags != (None,):
            self.do("start", *flags)

    def call(self, subcommand, *words, **options):
        return self.box.pinfold("session", subcommand, self.name, *words, **options)

    def do(self, *words, **options):
        done = self.call(*words, **options)
        assert done.returncode == 0, done.err
        return done.out

    def spawn(self, *words, **options):
        return self.box.spawn(PINFOLD, "session", "exec", self.name, *words, **options)

    def listed(self):
        sessions = json.loads(self.box.pinfold("session", "list", "--json").out)["sessions"]
        return next((each for each in sessions if each["name"] == self.name), None)

    def watch(self):
        pid = self.listed()["pid"]
        return Watch([pid, *descendants(pid)])


def address(name):
    return f"\0pinfold/{os.geteuid()}/{name}"


class TestExec:
    def test_has_the_commands_streams_and_status(self, box, backend):
        (box.work / "sub").mkdir()
        data = os.urandom(1_000_000)
        done = Named(box, *backend).call("exec", "--cwd", "sub", "--env", "A=b=c",
                                         *sh('cat; echo "$A ${PWD##*/}" >&2; exit 3'), input=data)
        assert (done.returncode, done.stdout == data, done.err) == (3, True, "b=c sub\n")

    def test_a_commands_flags_are_its_own(self, box):
        assert Named(box).do("exec", "echo", "--json", b"\xff") == os.fsdecode(b"--json \xff\n")

    def test_gives_a_result_and_keeps_a_timeout(self, box):
        done = Named(box).call("exec", "--json", "--timeout", "50ms", *sh(SLEEP))
        assert (done.returncode, json.loads(done.out)["status"]) == (124, "timeout")

    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
    def test_the_command_ends_with_its_caller_and_the_session_does_not(self, box, number):
        named = Named(box)
        caller = named.spawn(*sh(f"echo up; exec {SLEEP}"))
        read_line(caller.stdout)
        caller.send_signal(number)
        assert caller.wait(PATIENCE) == (130 if number == signal.SIGINT else -number)
        wait_until(lambda: named.listed()["running"] == 0)

    def test_on_a_terminal_the_command_gets_one_of_its_own(self, box):
        master, slave = pty.openpty()
        with open(master, "r+b", buffering=0) as screen, open(slave):
            caller = Named(box).spawn(*sh("tty; read line; echo got $line"), stdin=slave,
                                      stdout=slave, via=("setsid", "-cw"))
            assert b"/dev/pts/0" in readable(screen).readline()
            screen.write(b"keys\r")
            while b"got keys" not in readable(screen).readline():
                continue
            assert caller.wait(PATIENCE) == 0


def test_the_other_subcommands(box):
    named, fork = Named(box, "--stage", box.root / "stage"), Named(box, None)
    named.do("cp", put(box.outside / "file", "1\n"), ":file")
    id = named.do("snapshot").strip()
    named.do("exec", *sh("echo 2 >file"))
    named.do("fork", fork.name)
    named.do("restore", id)
    fork.do("cp", f"{fork.name}:file", box.outside / "back")
    assert (box.outside / "back").read_text() == "2\n"
    assert named.do("changes") == f"added    {box.work}/file\n"
    assert "+1\n" in named.do("changes", "--patch")
    named.do("apply")
    assert (box.work / "file").read_text() == "1\n"
    named.do("withdraw", named.do("publish", "0:3000").strip())
    named.do("drop", id)
    assert named.name in box.pinfold("session", "list").out
    reader = box.spawn(PINFOLD, "session", "events", named.name)
    assert json.loads(read_line(reader.stdout))["seq"] == 1
    named.do("stop")
    assert reader.wait(PATIENCE) == 0 and fork.do("exec", "cat", "file") == "2\n"


@pytest.mark.parametrize("words, code", [
    (("exec", "nobody", "true"), "session_not_found"), (("start", "a/b"), "usage"),
    (("start",), "usage"), (("dance",), "usage"), (("exec", "a"), "usage"),
    (("stop", "a", "--patch"), "usage"),
    (("start", token(), "--read", "/missing"), "path_not_found"),
], ids=lambda value: value[0] if isinstance(value, tuple) else value)
def test_a_mistake_is_named(box, words, code):
    done = box.pinfold("session", *words)
    assert (done.returncode, f"[{code}]" in done.err) == (125, True), done.err


class TestLife:
    def test_clients_may_take_more_than_half_of_its_descriptors(self, box):
        named = Named(box, None)
        named.do("start", via=("prlimit", "--nofile=200"))
        with contextlib.ExitStack() as stack:
            for _ in range(127):
                stack.enter_context(socket.socket(socket.AF_UNIX)).connect(address(named.name))
            assert named.do("exec", "echo", "alive") == "alive\n"

    def test_a_listing_does_not_become_the_owner_of_a_fork(self, box):
        name = Session(box, "--scratch").do("fork")["name"]
        assert name not in box.pinfold("session", "list").out
        Session(box, words=("attach", name)).do("stop")

    def test_a_name_is_taken_until_its_session_has_gone(self, box):
        named = Named(box)
        assert "session_exists" in named.call("start").err
        named.do("stop")
        named.do("start")
        named.do("exec", *sh(f"{SLEEP} &"))
        with named.watch() as watch:
            os.kill(named.listed()["pid"], signal.SIGKILL)
            assert watch.alive(PATIENCE) == []
        assert named.listed() is None
        named.do("start")

    def test_idle_counts_from_the_last_command(self, box):
        named = Named(box, "--idle", "1s")
        named.do("exec", *sh(f"{SLEEP} & sleep 1.2"))
        with named.watch() as watch:
            assert watch.alive(PATIENCE) == []


# In a PID namespace of its own. The process that listened is gone, and clone3 reuses its number.
REUSES_NUMBER = """
import ctypes, os, signal, socket, struct, subprocess, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind("\\0" + sys.argv[1])
number = ctypes.c_int(os.fork() or listener.listen() or os._exit(0))
os.wait()
arguments = struct.pack("11Q", 0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(number), 1, 0)
assert (ctypes.PyDLL(None).syscall(435, arguments, 88) or signal.pause()) == number.value
client = subprocess.Popen(sys.argv[2:])
print(listener.accept()[0].recv(99))
client.wait()
"""


class TestReach:
    @pytest.mark.parametrize("flags", [(), ("--unrestricted-network",)])
    def test_no_sandbox_can_use_it(self, box, backend, flags):
        named = Named(box)
        for words in (("exec", named.name, "touch", "reached"), ("list",)):
            done = box.run(*backend, *flags, "--read-host", "--", PINFOLD, "session", *words)
            assert named.name not in done.out
        assert not (box.work / "reached").exists()

    @pytest.mark.tools
    def test_a_peer_in_another_user_namespace_is_turned_away(self, box):
        named = Named(box)
        ask = ("import socket; s = socket.socket(socket.AF_UNIX)\n"
               f"s.connect({address(named.name)!r})\n"
               "try: s.send(b'{\"id\": 1, \"op\": \"status\"}\\n'); print(len(s.recv(9)))\n"
               "except OSError: print(0)")
        assert box.host(*PYTHON, "-c", ask).out == "9\n"
        assert box.host("unshare", "-c", *PYTHON, "-c", ask).out == "0\n"

    @pytest.mark.root
    def test_another_user_is_turned_away(self, box):
        named = Named(box)
        ask = (f"import os, socket; os.setuid(54321); s = socket.socket(socket.AF_UNIX)\n"
               f"s.connect({address(named.name)!r}); print(s.recv(9))")
        assert box.host(*PYTHON, "-c", ask).out == "b''\n"

    def test_a_sandbox_cannot_pose_as_one(self, box):
        name = token()
        impostor = box.start("--unrestricted-network", "--", *PYTHON, "-uc", (
            f"import socket; s = socket.socket(socket.AF_UNIX); s.bind({address(name)!r})\n"
            "s.listen(); print(); print(s.accept()[0].recv(99))"))
        read_line(impostor.stdout)
        assert "session_not_found" in box.pinfold("session", "exec", name, "echo", "secret").err
        assert read_line(impostor.stdout) == "b''\n"

    @pytest.mark.tools
    def test_a_name_is_not_trusted_for_a_process_that_has_its_listeners_old_number(self, box):
        name = token()
        done = box.host("unshare", "-rpf", "--mount-proc", *PYTHON, "-c", REUSES_NUMBER,
                        f"pinfold/0/{name}", PINFOLD, "session", "exec", name, "echo", "secret")
        assert (done.out, "session_not_found" in done.err) == ("b''\n", True), done.err
