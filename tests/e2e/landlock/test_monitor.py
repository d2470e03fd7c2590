"""Attacks on the Landlock backend's monitor, and on the host through it."""

import ctypes
import os
import pty
import signal
import stat

import pytest

from support.fault_injection import NO_LEAK_CHECK
from support.harness import FOREVER, LANDLOCK_ABI, LIBC, PATIENCE, put, python, read_line
from support.processes import PTRACE_DETACH, Watch

pytestmark = pytest.mark.has_landlock

LANDLOCK = ("--backend", "landlock")
ALONE = (*LANDLOCK, "--no-children")
PTRACE_SEIZE, PTRACE_O_TRACEEXIT = 0x4206, 0x40

PRELUDE = """
import ctypes, errno, fcntl, os, signal, socket, struct, sys, termios, time
libc = ctypes.CDLL(None, use_errno=True)
SEIZE, ATTACH, SETOPTIONS, TRACEEXIT, PR_SET_PTRACER = 0x4206, 16, 0x4200, 0x40, 0x59616d61

def call(function, *words):
    if function(*(ctypes.c_long(w) if isinstance(w, int) else w for w in words)) < 0:
        raise OSError(ctypes.get_errno(), "")

def attempt(function, *words, **options):
    try:
        function(*words, **options)
        print("ok", flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
"""


def script(text, *arguments):
    return python(PRELUDE + text, *arguments)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def at_most_abi(abi):
    """Options for a run. The supervisor asks twice, and follows each question with a trial."""
    answer = f"inject=landlock_create_ruleset:retval={min(abi, LANDLOCK_ABI)}:when=1..3+2"
    return dict(via=("strace", "-o", "/dev/null", "-e", answer), env=NO_LEAK_CHECK)


HOLD_PARENT = """
parent = os.getpid()
libc.prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)
done, held = os.pipe()
if os.fork() == 0:
    os.setsid()
    if sys.argv[1] == "seize":
        attempt(call, libc.ptrace, SEIZE, parent, 0, TRACEEXIT)
    else:
        call(libc.ptrace, ATTACH, parent, 0, 0)
        os.waitpid(parent, 0)
        attempt(call, libc.ptrace, SETOPTIONS, parent, 0, TRACEEXIT)
    os._exit(0)
os.close(held)
os.read(done, 1)
"""


@pytest.mark.scopes
@pytest.mark.parametrize("way", ["seize", "set-options"])
def test_a_child_cannot_hold_its_parent_at_the_exit(box, way):
    """The parent would outlast SIGKILL, and its children would never come to the monitor."""
    words = script(HOLD_PARENT, way)
    assert box.host(*words).out == "ok\n"
    assert box.result(*LANDLOCK, *words)["stdout"] == "EPERM\n"


@pytest.mark.scopes
def test_a_tree_ends_although_an_ancestor_holds_a_process_at_the_exit(box):
    result = box.result(*LANDLOCK, *script("""
ready, tell = os.pipe()
if os.fork() == 0:
    os.setsid()
    held = os.fork()
    if held == 0:
        os.setsid()
    else:
        attempt(call, libc.ptrace, SEIZE, held, 0, TRACEEXIT)
    os.write(tell, b"x")
    time.sleep(int(sys.argv[1]))
    os._exit(0)
os.read(ready, 1)
os.read(ready, 1)
""", FOREVER))
    assert (result["status"], result["stdout"]) == ("ok", "ok\n")


@pytest.mark.scopes
def test_what_is_below_a_process_that_is_slow_to_die_is_killed_meanwhile(box):
    def ptrace(*words):
        assert LIBC.ptrace(*map(ctypes.c_long, words)) == 0

    run = box.start(*LANDLOCK, *script("""
if os.fork() == 0:
    os.setsid()
    print(os.getppid(), os.getpid(), flush=True)
time.sleep(int(sys.argv[1]))
""", FOREVER))
    held, below = map(int, read_line(run.stdout).split())
    with Watch([below]) as watch:
        ptrace(PTRACE_SEIZE, held, 0, PTRACE_O_TRACEEXIT)
        run.kill()
        os.waitpid(held, 0)
        survivors = watch.alive(PATIENCE)
        ptrace(PTRACE_DETACH, held, 0, 0)
    assert not survivors


@pytest.mark.tools
@pytest.mark.parametrize("abi", [1, 5])
def test_a_terminal_cannot_be_made_to_kill_the_monitor(box, abi):
    master, slave = pty.openpty()
    for fd in (master, slave):
        box.cleanup.callback(os.close, fd)
    marker = box.work / "outcome"
    done = box.run(*ALONE, *script("""
sys.stdout = open(sys.argv[1], "w")
signal.signal(signal.SIGTTOU, signal.SIG_IGN)
os.tcsetpgrp(0, os.getppid())
attempt(fcntl.fcntl, 0, fcntl.F_SETSIG, signal.SIGKILL)
attempt(fcntl.fcntl, 0, fcntl.F_SETFL, os.O_ASYNC)
attempt(fcntl.ioctl, 0, termios.FIOASYNC, struct.pack("i", 1))
attempt(fcntl.fcntl, 0, fcntl.F_SETFL, os.O_NONBLOCK)
termios.tcflush(0, termios.TCOFLUSH)
os.write(0, b"x")
""", marker), stdin=slave, stdout=slave, **at_most_abi(abi))
    assert done.returncode != 128 + signal.SIGKILL
    assert marker.read_text().split() == ["EPERM", "EPERM", "EPERM", "ok"]


def test_a_delegation_that_would_stall_the_monitor_is_refused(box):
    words = script("""
attempt(fcntl.fcntl, os.open(sys.argv[1], os.O_RDONLY), 1040, struct.pack("IHH", 0, 0, 0))
""", put(box.work / "file"))
    assert box.host(*words).out != "EPERM\n"
    assert box.output(*ALONE, *words) == "EPERM\n"


def test_a_deleted_host_file_that_was_passed_for_reading_stays_as_it_is(box):
    path = put(box.outside / "file", "content")
    words = script("""
attempt(os.truncate, "/proc/self/fd/0", 0)
attempt(os.fchmod, 0, 0)
""")
    with path.open() as file:
        path.unlink()
        assert box.output(*ALONE, *words, stdin=file).split() == ["EPERM", "EPERM"]
        assert file.read() == "content"
        assert box.host(*words, stdin=file).out.split() == ["ok", "ok"]


def test_the_commands_own_nameless_files_can_be_changed(box):
    assert box.output(*ALONE, *script("""
deleted = os.open("file", os.O_RDWR | os.O_CREAT)
os.unlink("file")
for fd in deleted, os.memfd_create("memory"), os.pipe()[0]:
    attempt(os.fchmod, fd, 0o400)
""")).split() == ["ok"] * 3


@pytest.mark.parametrize("form", ["/dev/fd/{}/{}", "/proc/self/fd/{}//{}",
                                  "/proc/thread-self/fd/{}/{}"])
def test_a_path_below_a_descriptor_names_the_file_that_the_kernel_would(box, form):
    meant, bystander = put(box.work / "directory/9"), put(box.work / "bystander")
    before = mode_of(bystander)
    box.output(*ALONE, *script("""
os.dup2(os.open("bystander", os.O_RDONLY), 9)
os.chmod(sys.argv[1].format(os.open("directory", os.O_RDONLY), 9), 0o501)
""", form))
    assert (mode_of(meant), mode_of(bystander)) == (0o501, before)


def test_a_call_that_stops_at_links_does_not_follow_a_descriptors(box):
    path = put(box.work / "file")
    box.output(*ALONE, *script("""
fd = os.open("file", os.O_RDONLY)
attempt(os.utime, f"/proc/self/fd/{fd}", (1, 1), follow_symlinks=False)
"""))
    assert path.stat().st_mtime != 1


def test_a_message_queue_cannot_be_used_through_a_descriptor(box):
    """A read grant on a mounted queue would give one. EBADF is the kernel's own answer."""
    words = script("""
attempt(call, libc.mq_receive, 0, ctypes.create_string_buffer(8), 8, 0)
attempt(call, libc.mq_notify, 0, 0)
""")
    assert box.host(*words).out.split() == ["EBADF"] * 2
    assert box.output(*ALONE, *words).split() == ["ENOSYS"] * 2


def test_a_connection_to_the_broker_takes_no_ip_options(box):
    """A source route among them would aim its packets elsewhere. These are only padding."""
    words = script("""
attempt(socket.socket().setsockopt, socket.IPPROTO_IP, socket.IP_OPTIONS, bytes([1] * 4))
""")
    assert box.host(*words).out == "ok\n"
    assert box.output(*ALONE, "--allow-host", "allowed.test", *words) == "EACCES\n"


def test_a_socket_that_lingers_does_not_stall_the_monitor(box):
    """If the command closes first, the monitor's close is last, and no ACK gets in to end it."""
    assert box.output(*ALONE, "--allow-host", "allowed.test", *script("""
linger = struct.pack("ii", 1, int(sys.argv[1]))
IP_MINTTL, highest = 21, struct.pack("i", 255)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)  # for when the last close is ours
for _ in range(30):
    fd = libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0)
    libc.setsockopt(fd, socket.IPPROTO_IP, IP_MINTTL, highest, len(highest))
    libc.setsockopt(fd, socket.SOL_SOCKET, socket.SO_LINGER, linger, len(linger))
    libc.close(fd)
signal.setitimer(signal.ITIMER_REAL, 0)
attempt(os.chmod, ".", 0o700)
""", FOREVER), via=("taskset", "-c", min(os.sched_getaffinity(0)))) == "ok\n"
