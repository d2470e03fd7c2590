"""Limits on the whole tree."""

import errno
import json
import os
import resource
import signal
import subprocess

import pytest

from support.cgroups import FLAGS, directory_of, parent_cgroup
from support.harness import (FOREVER, KERNEL, PATIENCE, SLOWNESS, bwrap, failing, python, read_line,
                             sh, unenforced)
from support.processes import descendants, wait_until

HOG = "dd if=/dev/zero of=/dev/null count=1 bs=$1 2>/dev/null"
ALL = [word for flags in FLAGS.values() for word in flags]

COUNT_TASKS = """
import os, sys, threading, time
count = 1
try:
    while count < 20:
        if sys.argv[1] == "threads":
            threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
        elif os.fork() == 0:
            time.sleep(60)
            os._exit(0)
        count += 1
except (BlockingIOError, RuntimeError):
    pass
print(count)
"""

SHARE_OF_A_CORE = """
import os, time
start = time.monotonic()
for _ in range(2):
    if os.fork() == 0:
        while time.monotonic() < start + 1:
            pass
        os._exit(0)
used = sum(sum(os.wait3(0)[2][:2]) for _ in range(2))
print(used / (time.monotonic() - start))
"""


def start_waiting(box, *flags):
    """A run that lasts until its input ends, and the number of its command."""
    process = box.start(*flags, *sh("echo ready; read line; exit 0"), stdin=subprocess.PIPE)
    assert read_line(process.stdout) == "ready\n"
    return process, descendants(process.pid)[-1]


def finish(process):
    process.stdin.close()
    assert process.wait(PATIENCE) == 0


@pytest.mark.memory_limit
def test_memory_within_the_limit_is_left_alone(box):
    result = box.result("--memory", "128M", *sh(HOG, "64M"))
    assert (result["status"], result["limit"]) == ("ok", None)
    assert "memory" in result["enforced"]


@pytest.mark.memory_limit
def test_memory_beyond_the_limit_ends_the_run(box, pid_mode):
    result = box.result("--memory", "32M", *pid_mode, *sh("exec " + HOG, "64M"))
    assert (result["status"], result["limit"], result["exit_code"]) == ("limit", "memory", 137)


@pytest.mark.parametrize("then", ["exit 0", f"sleep {FOREVER}"])
@pytest.mark.memory_limit
def test_the_memory_kill_of_a_child_is_noticed(box, then):
    result = box.result("--memory", "32M", *sh(f"{HOG}; {then}", "64M"))
    assert (result["status"], result["limit"]) == ("limit", "memory")


@pytest.mark.memory_limit
def test_private_files_count_as_memory(box):
    fill = sh("head -c 48M /dev/zero > /tmp/filler")
    assert box.result("--memory", "128M", *fill)["status"] == "ok"
    assert box.result("--memory", "16M", *fill)["limit"] == "memory"


@pytest.mark.memory_limit
def test_a_limit_too_small_to_start_in_is_still_the_limit(box):
    assert box.result("--memory", "4K", "true")["limit"] == "memory"


@pytest.mark.memory_limit
def test_another_sigkill_is_not_taken_for_the_memory_limit(box):
    result = box.result("--memory", "32M", *sh("kill -9 $$"))
    assert (result["status"], result["limit"]) == ("signaled", None)


@pytest.mark.cgroup_v1
def test_a_kill_for_an_enclosing_cgroup_is_not_the_memory_limit(box):
    enter = parent_cgroup(box, "memory", {"memory.limit_in_bytes": "64M", "memory.swappiness": "0"})
    result = box.result("--memory", "512M", *sh("exec " + HOG, "128M"), preexec_fn=enter)
    assert (result["status"], result["signal"]) == ("signaled", signal.SIGKILL)
    assert box.result("--memory", "16M", *sh(HOG, "128M"), preexec_fn=enter)["limit"] == "memory"


@pytest.mark.cgroup_v1
def test_a_tighter_quota_of_an_enclosing_cgroup_stands(box):
    enter = parent_cgroup(box, "cpu", {"cpu.cfs_quota_us": "20000"})
    assert 0 < float(box.output("--cpus", "1", *python(SHARE_OF_A_CORE), preexec_fn=enter)) < 0.3


@pytest.mark.parametrize("kind", ["processes", "threads"])
@pytest.mark.pids_limit
def test_pids_is_the_number_that_can_run_at_once(box, pid_mode, kind):
    assert box.output("--pids", "5", *pid_mode, *python(COUNT_TASKS, kind)) == "5\n"
    assert box.output(*pid_mode, *python(COUNT_TASKS, kind)) == "20\n"


@pytest.mark.parametrize("user", [
    pytest.param((), marks=pytest.mark.unprivileged),
    pytest.param(("--scratch", "--user", "54400:54401"), marks=pytest.mark.root)])
@pytest.mark.parametrize("helper", [("--trace",), ("--allow-host", "allowed.invalid")])
def test_helpers_do_not_count_towards_pids(box, user, helper):
    result = box.result("--pids", "5", *user, *helper, *python(COUNT_TASKS, "processes"))
    assert result["stdout"] == "5\n"


@pytest.mark.root
@pytest.mark.tools
def test_pids_binds_root_under_another_number_or_is_refused(box):
    result = box.result("--pids", "5", *python(COUNT_TASKS, "processes"),
                        via=bwrap("--uid", "1234", "--gid", "1234"))
    assert (result["error"]["code"] if result["error"] else result["stdout"]) in (
        "limit_unenforceable", "5\n")


def test_processes_are_capped_by_default_or_the_result_says_not(box):
    result = box.result(*python(
        "import resource; print(resource.getrlimit(resource.RLIMIT_NPROC)[1],"
        "open('/proc/sys/kernel/pid_max').read())"))
    rlimit, pid_max = map(int, result["stdout"].split())
    capped = os.geteuid() != 0 or KERNEL >= (6, 14)
    assert ("pids" not in unenforced(result)) == capped
    assert (0 < (rlimit if os.geteuid() else pid_max) <= 4096) == capped


@pytest.mark.cpu_limit
def test_cpus_is_shared_by_the_whole_tree(box):
    assert 0 < float(box.output("--cpus", "0.1", *python(SHARE_OF_A_CORE))) < 0.15


@pytest.mark.cpu_limit
def test_a_throttled_run_still_ends_at_its_timeout(box):
    result = box.result("--cpus", "0.05", "--timeout", "300ms", "--grace", "0",
                        *sh("while :; do :; done"))
    assert result["status"] == "timeout" and result["usage"]["wall_ms"] < 3000 * SLOWNESS


def test_a_file_stops_at_its_size_limit(box):
    write = sh("exec head -c 8K /dev/zero > large")
    result = box.result("--max-file-size", "4K", *write)
    assert (result["status"], result["limit"]) == ("limit", "file_size")
    assert result["signal"] == signal.SIGXFSZ and (box.work / "large").stat().st_size == 4096
    assert box.result("--max-file-size", "8K", *write)["status"] == "ok"


def test_a_lower_limit_of_the_caller_stays_and_cannot_be_raised(box):
    def restrict():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    script = sh("ulimit -f 16 2>/dev/null; ulimit -Hf")
    assert box.output("--max-file-size", "1M", *script, preexec_fn=restrict) == "8\n"
    assert box.output("--max-file-size", "4K", *script) == "8\n"


def test_a_run_without_limits_gets_no_cgroup(box):
    process, command = start_waiting(box)
    for controller in FLAGS:
        assert directory_of(command, controller) == directory_of("self", controller)
    finish(process)


@pytest.mark.memory_limit
@pytest.mark.pids_limit
@pytest.mark.cpu_limit
def test_the_command_can_neither_see_nor_reach_its_cgroup(box, mode):
    lines = box.output(*ALL, *mode, "cat", "/proc/self/cgroup").splitlines()
    assert lines and all(line.endswith(":/") for line in lines)
    assert box.output(*ALL, *mode, *sh(
        "ls /proc/$$/fd; find /sys/fs/cgroup -writable 2>/dev/null; true")).split() == list("012")


@pytest.mark.parametrize("ending", ["exit", "cancel"])
@pytest.mark.memory_limit
@pytest.mark.pids_limit
@pytest.mark.cpu_limit
def test_cgroups_are_removed_afterwards(box, ending):
    process, command = start_waiting(box, *ALL)
    made = {directory_of(command, controller) for controller in ("memory", "cpu")}
    assert all(path.name.startswith("pinfold-") and path.is_dir() for path in made)
    if ending == "cancel":
        process.terminate()
        process.wait(PATIENCE)
    else:
        finish(process)
    assert not any(path.exists() for path in made)


@pytest.mark.memory_limit
def test_the_next_run_sweeps_a_killed_one_and_spares_a_live_one(box):
    (live, spared), (killed, swept) = (start_waiting(box, *FLAGS["memory"]) for _ in range(2))
    spared, swept = directory_of(spared, "memory"), directory_of(swept, "memory")
    killed.kill()
    killed.wait()
    wait_until(lambda: box.output(*FLAGS["memory"], "true") == "" and not swept.exists())
    assert spared.is_dir()
    finish(live)


@pytest.mark.memory_limit
@pytest.mark.pids_limit
@pytest.mark.cpu_limit
def test_concurrent_runs_each_meet_their_own_fate(box):
    sizes = ["1M", "1M", "1M", "32M"] * 4
    runs = [box.start("--json", *FLAGS["cpu"], *FLAGS["pids"], "--memory", "16M", *sh(HOG, size))
            for size in sizes]
    results = [json.loads(run.communicate(timeout=PATIENCE)[0]) for run in runs]
    assert [(result["status"], result["error"]) for result in results] == [
        ("ok" if size == "1M" else "limit", None) for size in sizes]


@pytest.mark.parametrize("controller", [
    pytest.param(name, marks=getattr(pytest.mark, f"no_{name}_limit")) for name in FLAGS])
def test_a_limit_that_the_caller_has_no_cgroup_for_is_refused(box, controller):
    error = box.refusal(*FLAGS[controller])
    assert error["code"] == "limit_unenforceable" and "drop" in error["hint"]


@pytest.mark.parametrize("controller",
                         ["memory", "cpu", pytest.param("pids", marks=pytest.mark.root)])
def test_a_cgroup_that_cannot_be_made_is_a_refusal(box, controller):
    error = box.refusal(*FLAGS[controller], via=failing("mkdirat", errno.EROFS))
    assert error["code"] == "limit_unenforceable" and error["hint"]


def test_limits_come_from_a_policy_file_too(box):
    policy = box.policy(limits={"memory": "1M", "pids": 7, "cpus": 0.5, "file_size": 4096})
    limits = box.plan(*policy)["limits"]
    assert [limits[key] for key in ("memory", "pids", "cpus", "file_size")] == [2**20, 7, 0.5, 4096]


@pytest.mark.parametrize("flag, value", [
    ("--memory", "0"), ("--memory", "much"), ("--pids", "0"), ("--pids", "1.5"),
    ("--cpus", "0.001"), ("--cpus", "-1"), ("--max-file-size", "1X"),
])
def test_a_malformed_limit_is_refused(box, flag, value):
    assert box.refusal(flag, value)["code"] == "usage"
