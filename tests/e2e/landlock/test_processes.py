"""The Landlock backend and processes: those outside are out of reach, and those inside end."""

import json
import os
import signal
from itertools import product
from pathlib import Path
from subprocess import PIPE

import pytest

from runtime.test_limits import COUNT_TASKS, HOG
from runtime.test_termination import SLEEPER, TREE, Run, terminated
from runtime.test_user import GID, OTHER, UID
from support.harness import (FOREVER, PATIENCE, helper_source, milliseconds, put, python, read_line,
                             readable, sh, token, unenforced)
from support.processes import (Watch, children, descendants, no_orphan_survives, status_fields,
                               wait_until)

pytestmark = pytest.mark.landlock_backend

FORK_LOOP = helper_source("fork_loop")
AT_ONCE = ["exit", "cancellation", "pinfold-killed", "monitor-killed"]

REACH = """
import ctypes, fcntl, os, resource, signal, sys
pid = int(sys.argv[1]) or os.getppid()
libc = ctypes.CDLL(None, use_errno=True)
ioprio_set = {"x86_64": 251, "aarch64": 30}[os.uname().machine]

def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")

for name, attempt in {
    "kill": lambda: os.kill(pid, 0),
    "killpg": lambda: os.killpg(pid, 0),
    "tgkill": lambda: checked(libc.tgkill(pid, pid, 0)),
    "sigqueue": lambda: checked(libc.sigqueue(pid, 0, None)),
    "pidfd": lambda: signal.pidfd_send_signal(os.pidfd_open(pid), 0),
    "environ": lambda: open(f"/proc/{pid}/environ").read(),
    "memory": lambda: open(f"/proc/{pid}/mem"),
    "descriptor": lambda: open(f"/proc/{pid}/fd/0"),
    "oom-score": lambda: open(f"/proc/{pid}/oom_score_adj", "w"),
    "limit": lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
    "priority": lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
    "group-priority": lambda: os.setpriority(os.PRIO_PGRP, pid, 19),
    "affinity": lambda: os.sched_setaffinity(pid, os.sched_getaffinity(0)),
    "scheduler": lambda: os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0)),
    "io-priority": lambda: checked(libc.syscall(ioprio_set, 1, pid, 3 << 13)),
    "trace": lambda: checked(libc.ptrace(0x4206, pid, None, None)),
}.items():
    try:
        attempt()
        print(name, "ok")
    except PermissionError:
        print(name, "refused")
"""

# Without capabilities, and open to any tracer, it is within reach of whatever has its uid.
CANARY = """
import ctypes
libc = ctypes.CDLL(None)
assert libc.capset((ctypes.c_int * 2)(0x20080522, 0), (ctypes.c_int * 6)()) == 0
libc.prctl(0x59616d61, ctypes.c_ulong(-1))
print("ready", flush=True)
input()
"""


def outcomes(text):
    assert text.count("\n") == 16, text
    return {line.split()[1] for line in text.splitlines()}


class TestOutside:
    def test_process_is_out_of_reach(self, abi_box):
        canary = abi_box.spawn(*python(CANARY)[1:], stdin=PIPE)
        assert read_line(canary.stdout) == "ready\n"
        text = abi_box.output(*python(REACH, canary.pid))
        assert outcomes(text) == {"refused"}, text
        assert outcomes(abi_box.host(*python(REACH, canary.pid)).out) == {"ok"}

    def test_monitor_is_out_of_reach(self, abi_box):
        assert outcomes(abi_box.output(*python(REACH, 0))) == {"refused"}

    def test_process_is_not_signalled_as_the_owner_of_a_descriptor(self, abi_box):
        canary = abi_box.spawn(*python(CANARY)[1:], stdin=PIPE)
        assert read_line(canary.stdout) == "ready\n"
        script = python("""
import fcntl, os, sys
out, into = os.pipe()
fcntl.fcntl(out, fcntl.F_SETFL, os.O_ASYNC)
fcntl.fcntl(out, fcntl.F_SETOWN, int(sys.argv[1]))
os.write(into, b"x")
""", canary.pid)
        assert abi_box.run(*script).returncode in (0, 1)
        status = status_fields(Path(f"/proc/{canary.pid}/status").read_text())
        assert (int(status["ShdPnd"], 16), canary.poll()) == (0, None)
        abi_box.host(*script)
        assert canary.wait(PATIENCE) == -signal.SIGIO


def test_command_may_signal_limit_and_slow_itself(abi_box):
    assert abi_box.output(*python("""
import os, resource, signal, threading
signal.signal(signal.SIGUSR1, lambda *_: print("signalled"))
os.kill(os.getpid(), signal.SIGUSR1)
signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
resource.prlimit(os.getpid(), resource.RLIMIT_NOFILE, (99, 99))
os.setpriority(os.PRIO_PROCESS, os.getpid(), 19)
os.sched_setaffinity(os.getpid(), os.sched_getaffinity(0))
print(os.nice(0), *resource.getrlimit(resource.RLIMIT_NOFILE))
""")).split() == ["signalled", "signalled", "19", "99", "99"]


@pytest.mark.scopes
def test_command_may_limit_and_slow_its_other_processes(box):
    text = box.output(*python("""
import os, resource, subprocess, sys
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True)
subprocess.run([sys.executable, "-c", sys.argv[1], str(child.pid)])
limits = resource.prlimit(child.pid, resource.RLIMIT_CORE)
print(os.getpriority(os.PRIO_PROCESS, child.pid), *limits)
""", REACH)).splitlines()
    allowed = {line.split()[0] for line in text if line.endswith(" ok")}
    assert {"limit", "priority", "group-priority", "affinity", "io-priority"} <= allowed
    # Nobody without a privilege gets out of SCHED_IDLE.
    assert "scheduler" in allowed or os.sched_getscheduler(0) == os.SCHED_IDLE
    assert text[-1] == "19 0 0"


def test_scheduling_of_another_thread_is_what_was_asked(abi_box):
    words = python("""
import ctypes, os, struct, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
other, processor = threading.enumerate()[1].native_id, max(os.sched_getaffinity(0))
os.sched_setaffinity(other, {processor})
os.sched_setparam(other, os.sched_param(0))
setattr = {"x86_64": 314, "aarch64": 274}[os.uname().machine]
for size in 0, 48, 1 << 20:
    wanted = ctypes.create_string_buffer(struct.pack("IIQi28x", size, os.SCHED_IDLE, 0, 19))
    print(ctypes.CDLL(None).syscall(setattr, other, wanted, 0))
print(os.sched_getaffinity(other) == {processor}, os.sched_getscheduler(other) == os.SCHED_IDLE)
""")
    assert abi_box.output(*words).split() == ["0", "0", "-1", "True", "True"]


def test_nothing_is_inherited(abi_box):
    secret = token()
    with put(abi_box.outside / "file").open() as file:
        look = python("""
import os
print(os.listdir("/proc/self/fd"), os.environ)
print(open("/proc/self/status").read())
""")
        options = dict(env={"SECRET": secret}, pass_fds=[file.fileno()])
        first, status = abi_box.output(*look, **options).split("\n", 1)
        assert first.startswith("['0', '1', '2', '3'] ") and secret not in first
        assert secret in abi_box.host(*look, **options).out
    fields = status_fields(status)
    assert {int(fields[name], 16) for name in ("CapEff", "CapPrm", "CapAmb", "SigBlk")} == {0}
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")


def test_no_children_allows_threads(abi_box):
    assert abi_box.attempt("clone", 0, flags=["--no-children"]) == "EPERM"
    assert abi_box.attempt("thread", flags=["--no-children"]) == "ok"
    assert abi_box.attempt_unconfined("clone", 0) == "ok"


def end(ending, process):
    """Returns the status that the run is to have, if it has one."""
    if ending == "exit":
        process.stdin.close()
    elif ending == "cancellation":
        process.terminate()
    elif ending == "pinfold-killed":
        process.kill()
    elif ending == "monitor-killed":
        os.kill(*children(process.pid), signal.SIGKILL)
    return {"exit": "ok", "timeout": "timeout", "cancellation": "cancelled",
            "monitor-killed": "signaled"}.get(ending)


class TestTermination:
    @staticmethod
    def flags(ending):
        return "--grace", "20ms", "--timeout", milliseconds(1500) if ending == "timeout" else "1h"

    @staticmethod
    def check(box, ending, run):
        if status := end(ending, run.process):
            assert run.finish()[0] == status
        else:
            assert run.members.alive(PATIENCE) == []
        assert not [*box.tmp.iterdir()]

    @pytest.mark.scopes
    @pytest.mark.parametrize("ending", [*AT_ONCE, "timeout"])
    def test_every_member_ends_and_nothing_is_left(self, box, ending):
        self.check(box, ending, Run(box, *self.flags(ending), *TREE))

    @pytest.mark.parametrize("ending", AT_ONCE)
    def test_lone_command_ends_with_the_oldest_abi(self, box, ending):
        box.abi = 1
        lone = sh("trap '' TERM; echo ready; read line; exit 0")
        self.check(box, ending, Run(box, "--no-children", *self.flags(ending), *lone))

    def test_lone_command_times_out(self, abi_box):
        lone = sh("trap '' TERM; kill -STOP $$")
        assert abi_box.result("--timeout", "50ms", "--grace", "10ms", *lone)["status"] == "timeout"

    @pytest.mark.scopes
    @pytest.mark.parametrize("ending, kind", [*product(AT_ONCE, ["forks", "sessions"]),
                                              ("timeout", "sessions")])
    def test_process_that_keeps_forking_ends(self, box, ending, kind):
        process = box.start(*self.flags(ending), *python(FORK_LOOP, PATIENCE / 2, kind), stdin=PIPE)
        assert read_line(process.stdout) == "ready\n"
        end(ending, process)
        assert readable(process.stdout).read(1) == b""
        assert not (box.work / "outlived").exists()
        wait_until(lambda: not [*box.tmp.iterdir()])


def test_process_that_keeps_forking_outlives_its_leader_when_nothing_confines_it(box):
    leader = box.spawn(*python(FORK_LOOP, PATIENCE / 2, "sessions")[1:], stdin=PIPE)
    assert read_line(leader.stdout) == "ready\n"
    leader.stdin.close()
    assert leader.wait(PATIENCE) == 0
    leader.stdout.close()
    wait_until((box.work / "outlived").exists)


@pytest.mark.scopes
def test_members_in_other_sessions_get_their_grace_time(box):
    run = Run(box, "--grace", FOREVER, *TREE)
    run.process.terminate()
    wait_until(lambda: terminated(box) == {"plain", "detached"})
    run.process.terminate()
    assert run.finish()[0] == "cancelled"


@pytest.mark.scopes
def test_killing_pinfolds_group_ends_every_member(box):
    run = Run(box, *TREE)
    os.killpg(run.process.pid, signal.SIGKILL)
    assert run.members.alive(PATIENCE) == []


def test_callers_own_child_is_spared_when_the_monitor_is_killed(box):
    via = ("/bin/sh", "-c", f'sleep {FOREVER} > /dev/null 2>&1 & exec "$@"', "sh")
    with no_orphan_survives():
        process = box.start(*SLEEPER, via=via)
        assert read_line(process.stdout) == "ready\n"
        bystander, monitor, command = descendants(process.pid)
        with Watch([bystander]) as spared, Watch([command]) as doomed:
            os.kill(monitor, signal.SIGKILL)
            assert process.wait(PATIENCE) == 128 + signal.SIGKILL
            assert (doomed.alive(PATIENCE), spared.alive()) == ([], [bystander])


class TestLimits:
    def test_output(self, box):
        result = box.result("--max-output", "1K", "yes")
        assert (result["limit"], len(result["stdout"])) == ("output", 1024)

    def test_file_size(self, box):
        fill = ("dd", "if=/dev/zero", "of=file", "bs=1K", "count=4")
        assert box.result("--max-file-size", "1K", *fill)["limit"] == "file_size"
        assert box.result(*fill)["status"] == "ok"

    @pytest.mark.memory_limit
    def test_memory(self, box):
        assert box.result("--memory", "32M", *sh("exec " + HOG, "64M"))["limit"] == "memory"
        assert box.result("--memory", "128M", *sh("exec " + HOG, "64M"))["status"] == "ok"

    def test_processes_are_not_limited_by_default(self, box):
        result = box.result(*python(COUNT_TASKS, "threads"))
        assert result["stdout"] == "20\n" and "pids" in unenforced(result)

    # Not pids_limit, which an ordinary user has without a cgroup on the namespace backend.
    @pytest.mark.memory_limit
    def test_processes_are_limited_by_a_cgroup(self, box):
        result = box.result("--pids", 5, *python(COUNT_TASKS, "threads"))
        assert result["stdout"] == "5\n" and "pids" in result["enforced"]

    @pytest.mark.no_memory_limit
    @pytest.mark.parametrize("flag, value", [("--memory", "32M"), ("--pids", 5)])
    def test_limit_without_a_cgroup_is_refused(self, box, flag, value):
        assert box.refusal(flag, value)["code"] == "limit_unenforceable"


@pytest.mark.root
def test_user_has_none_of_roots_rights_even_through_the_monitor(box):
    box.root.chmod(0o755)
    os.chown(box.work, UID, GID)
    roots = put(box.work / "roots")
    roots.chmod(0o600)
    done = box.run(*OTHER, *python("""
import json, os
open("own", "w").close(), os.chmod("own", 0o640)
print(json.dumps([os.getuid(), os.getgid(), os.getgroups(), os.environ["TMPDIR"]]), flush=True)
os.chmod("roots", 0o666)
"""), extra_groups=[0])
    *identity, private = json.loads(done.out)
    assert identity == [UID, GID, []] and not Path(private).parent.exists()
    assert "PermissionError" in done.err and roots.stat().st_mode & 0o777 == 0o600
