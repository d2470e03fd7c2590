"""No ring of exit tracers can form, and debuggers work. No test here may ever close a ring."""

import platform

import pytest

from support.harness import PYTHON, helper_source, put, python, sh, unenforced

CHAIN = helper_source("trace_chain")
LANDLOCK = pytest.param(("--backend", "landlock"), marks=pytest.mark.scopes, id="landlock")
DEFAULT = pytest.param((), id="default")
# Here the listener does not have the command's numbers for processes.
RENUMBERED = [pytest.param((flag,), id=flag[2:]) for flag in ("--as-pid-1", "--trace")]

# Loads a filter that allows all, with a listener; then executes its arguments, if it has any.
LISTEN = f"""
import ctypes, errno, os, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
assert libc.prctl(38, *map(ctypes.c_long, (1, 0, 0, 0))) == 0
call = {317 if platform.machine() == "x86_64" else 277}
listener = libc.syscall(call, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow)))
if not sys.argv[1:]:
    print("ok" if listener >= 0 else errno.errorcode[ctypes.get_errno()])
elif os.fork() == 0:
    os.execv(sys.argv[1], sys.argv[1:])
else:
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
CONTAINER = (*PYTHON, "-c", LISTEN)

# Asks, COUNT times over, from a new process each time.
MANY_TRACERS = """
import ctypes, os, signal, sys
for _ in range(int(sys.argv[1])):
    if os.fork() == 0:
        tracee = os.fork() or signal.pause()
        failed = ctypes.CDLL(None).ptrace(*map(ctypes.c_long, (0x4206, tracee, 0, 0x40)))
        os.kill(tracee, signal.SIGKILL)
        os._exit(-failed)
    assert os.wait()[1] == 0
"""

# Under Yama, only a process that consents can be attached to by its sibling.
WILLING = """
import ctypes, time
ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1), 0, 0, 0)
open("ready", "w").close()
time.sleep(60)
"""
START_WILLING = '/usr/bin/python3 -c "$1" & until [ -e ready ]; do sleep 0.01; done; '


@pytest.mark.parametrize("flags", [DEFAULT, LANDLOCK, *RENUMBERED])
@pytest.mark.parametrize("way", ["seize", "setoptions",
                                 pytest.param("old-setoptions", marks=pytest.mark.x86_64)])
def test_exit_of_an_exit_tracer_cannot_be_traced(box, flags, way):
    assert box.host(*python(CHAIN, way, "leader")).out == "ok\nok\n"
    assert box.output(*flags, *python(CHAIN, way, "innocent")) == "ok\nok\n"
    result = box.result(*flags, *python(CHAIN, way, "leader"))
    assert result["stdout"] == "ok\nEPERM\n" and "ptrace_deadlock" in result["enforced"]


@pytest.mark.parametrize("flags", [DEFAULT, LANDLOCK])
@pytest.mark.parametrize("tracer", ["thread", "execve"])
def test_thread_is_known_as_a_tracer_by_either_number(box, flags, tracer):
    assert box.host(*python(CHAIN, "seize", tracer)).out == "ok\nok\n"
    assert box.output(*flags, *python(CHAIN, "seize", tracer)) == "ok\nEPERM\n"


@pytest.mark.parametrize("flags", RENUMBERED)
def test_thread_whose_process_cannot_be_told_is_refused(box, flags):
    assert box.output(*flags, *python(CHAIN, "seize", "thread")) == "EPERM\nok\n"


@pytest.mark.parametrize("flags", [DEFAULT, *RENUMBERED[1:]])
def test_tracers_that_have_ended_are_forgotten(box, flags):
    box.output(*flags, *python(MANY_TRACERS, 300))


def test_run_goes_ahead_under_a_listener_and_says_what_it_lacks(box):
    result = box.result(*python(CHAIN, "seize", "leader"), via=CONTAINER)
    assert (result["status"], result["stdout"]) == ("ok", "ok\nok\n")
    assert "seccomp" in result["enforced"] and "ptrace_deadlock" not in result["enforced"]
    assert unenforced(result) - unenforced(box.result("true")) == {"ptrace_deadlock"}
    assert "--no-ptrace" in str(result["not_enforced"])
    assert "ptrace_deadlock" in box.result("--no-ptrace", "true", via=CONTAINER)["enforced"]


def test_command_can_have_a_listener_only_without_ptrace(box):
    assert box.output(*python(LISTEN)) == "EBUSY\n"
    assert box.output("--no-ptrace", *python(LISTEN)) == "ok\n"


@pytest.mark.tools
@pytest.mark.parametrize("flags", [DEFAULT, *RENUMBERED])
class TestDebuggers:
    def test_strace_follows_children(self, box, flags):
        box.output(*flags, "--", "strace", "-f", "-o", "log", "sh", "-c", "/bin/true; /bin/true")
        assert (box.work / "log").read_text().count("+++ exited with 0 +++") == 3

    def test_strace_attaches_to_a_sibling(self, box, flags):
        box.output(*flags, *sh(START_WILLING + """target=$!; strace -o log -p $target 2>err &
            until [ -s err ]; do sleep 0.01; done; kill $target; wait""", WILLING))
        assert "+++ killed by SIGTERM +++" in (box.work / "log").read_text()

    def test_gdb_starts_a_program(self, box, flags):
        assert "exited normally" in box.output(*flags, "--", "gdb", "-batch", "-ex", "run", "true")

    def test_gdb_attaches(self, box, flags):
        script = START_WILLING + "gdb -batch -p $! -ex 'info registers pc'"
        assert "detached" in box.output(*flags, *sh(script, WILLING))

    def test_leak_sanitizer_finds_a_leak(self, box, flags):
        put(box.work / "leak.c", "#include <stdlib.h>\n"
            "int main(void) { for (int i = 0; i < 9; i++) malloc(7); }\n")
        assert box.host("gcc", "-w", "-fsanitize=leak", "leak.c").returncode == 0
        box.run(*flags, *sh("./a.out 2>log"))
        assert "detected memory leaks" in (box.work / "log").read_text()


@pytest.mark.tools
def test_straces_run_side_by_side_and_within_each_other(box):
    box.output(*sh("""strace -o first sh -c ': >started; until [ -e done ]; do sleep 0.05; done' &
        until [ -e started ]; do sleep 0.01; done
        strace -o outer strace -o inner true; status=$?; : >done; wait $! && exit $status"""))
    assert "exited with 0" in (box.work / "inner").read_text()
