"""A request's own limits, and what its result says that it used."""

import pytest

from support.harness import FOREVER, PYTHON, UNSANITIZED
from support.processes import wait_until
from support.serve import LANDLOCK, SLEEP, Server

MIB = 1024  # in a result's kilobytes

# Three processes hold 40 MiB each, and all share 40 more, for long enough to be sampled.
HOARD = """
import os, time
shared = b"s" * (40 << 20)
ready, tell = os.pipe()
for _ in range(3):
    if os.fork() == 0:
        own = b"x" * (40 << 20)
        os.write(tell, b".")
        time.sleep(60)
    os.read(ready, 1)
time.sleep(1.5)
"""

# Two children use 0.3 s each. Nobody waits for them.
BURN = """
import os, signal, sys, time
if sys.argv[1] == "ignored":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
ready, tell = os.pipe()
for _ in range(2):
    if os.fork() == 0:
        while time.process_time() < 0.3:
            pass
        time.sleep(0.5)
        os.write(tell, b".")
        time.sleep(60 if sys.argv[1] == "killed" else 0)
        os._exit(0)
    os.read(ready, 1)
time.sleep(0.1)
"""


@pytest.fixture(params=[(), LANDLOCK], ids=["namespace", "landlock"])
def backend(request):
    return request.param


@pytest.fixture(params=[(), ("--as-pid-1",), pytest.param(LANDLOCK, marks=pytest.mark.scopes)],
                ids=["namespace", "as-pid-1", "landlock"])
def tree(request):
    return request.param


@pytest.mark.parametrize("pool", [0, 1])
def test_a_narrower_limit_binds_only_its_request(box, backend, pool):
    server = Server(box, *backend, "--pool", pool)
    write = ["dd", "if=/dev/zero", "of=file", "bs=4K", "count=2", "status=none"]
    for argv, name, value in ((write, "file_size", "4K"), (["seq", "9999"], "output", 100)):
        result = server.ask(argv, limits={name: value})
        assert (result["limit"], name in result["enforced"]) == (name, True)
        assert name not in server.ask(argv)["enforced"] and server.ask(argv)["status"] == "ok"
    assert server.output(["printf", "abcdefgh"], limits={"capture": 4}) == "abgh"
    assert server.ask(SLEEP, limits={"timeout": "50ms"})["status"] == "timeout"
    assert server.ask(SLEEP, limits={"timeout": FOREVER}, timeout="50ms")["status"] == "timeout"


def test_a_prebuilt_sandbox_serves_the_limits_that_a_job_keeps(box):
    server = Server(box, "--pool", 1)
    waiting = server.waiting()
    server.output(["true"], limits={"file_size": 1})
    server.send(id=1, argv=SLEEP, limits={"timeout": FOREVER, "output": 9, "capture": 9})
    wait_until(lambda: server.named("sleep") == [waiting])


def test_no_limit_can_be_widened(box):
    most = {"timeout": 60, "grace": 1, "output": 999, "capture": 99, "file_size": 9,
            "tmp_size": 1 << 20, "pids": 4096}
    server = Server(box, *box.policy(limits={k: v for k, v in most.items() if k != "pids"}))
    for name, value in most.items():
        for wrong in (value + 1, -1, None, "much", *([0] if name != "grace" else [])):
            error = server.ask(["true"], limits={name: wrong})["error"]
            assert error["code"] == "request_invalid" and name in error["message"]
        assert name == "pids" or server.output(["true"], limits={name: value}) == ""
    assert "unknown key" in server.ask(["true"], limits={"disk": 1})["error"]["message"]


def test_a_private_directory_can_be_smaller_where_it_has_a_size(box):
    fill = ["dd", "if=/dev/zero", "of=file", "bs=1M", "count=1"]
    assert "No space" in Server(box).ask(fill, limits={"tmp_size": "64K"})["stderr"]
    refusal = Server(box, *LANDLOCK).ask(fill, limits={"tmp_size": "64K"})
    assert refusal["error"]["code"] == "limit_unenforceable"


@pytest.mark.pids_limit
def test_processes_can_be_fewer(box):
    server = Server(box, "--pool", 1, "--pids", 50)
    three = ["sh", "-c", "sleep 9 & sleep 9 & sleep 9 &"]
    assert [server.ask(three, limits={"pids": n})["status"] for n in (2, 9)] == ["nonzero", "ok"]
    assert server.ask(three, limits={"pids": 51})["error"]["code"] == "request_invalid"


@pytest.mark.cpu_limit
def test_processors_can_be_fewer(box):
    server = Server(box, "--pool", 1, "--cpus", 1)
    usage = server.ask(["sh", "-c", "while :; do :; done"], timeout=1,
                       limits={"cpus": 0.05})["usage"]
    assert usage["cpu_ms"] < usage["wall_ms"] / 5
    assert server.ask(["true"], limits={"cpus": 1.5})["error"]["code"] == "request_invalid"


@pytest.mark.memory_limit
def test_memory_can_be_less_and_the_cgroup_tells_the_peak(box, tree):
    server = Server(box, *tree, "--pool", 1, "--memory", "1G")
    result = server.ask([*PYTHON, "-c", HOARD], limits={"memory": "100M"}, files={"a": "b"},
                        collect=["a"])
    assert (result["limit"], result["files"]) == ("memory", {"a": "b"})
    usage = server.ask([*PYTHON, "-c", HOARD])["usage"]
    assert usage["peak_memory_source"] == "cgroup"
    assert usage["max_rss_kb"] < 100 * MIB and 160 * MIB < usage["peak_memory_kb"] < 220 * MIB
    assert server.ask(["true"], limits={"memory": "2G"})["error"]["code"] == "request_invalid"


@pytest.mark.no_memory_limit
def test_a_memory_limit_without_a_cgroup_is_refused(box, backend):
    server = Server(box, *backend, "--pool", 1)
    assert server.ask(["true"], limits={"memory": "1G"})["error"]["code"] == "limit_unenforceable"
    assert server.output(["echo", "on"]) == "on\n"


def test_without_a_cgroup_the_peak_is_sampled_and_counts_shared_pages_once(box, tree):
    usage = Server(box, *tree).ask([*PYTHON, "-c", HOARD])["usage"]
    assert usage["peak_memory_source"] == "sampled"
    assert usage["max_rss_kb"] < 100 * MIB and 160 * MIB < usage["peak_memory_kb"] < 220 * MIB


@pytest.mark.parametrize("fate", ["killed", "zombie", "ignored"])
def test_processor_time_counts_children_that_nobody_waits_for(box, tree, fate):
    assert 600 <= Server(box, *tree).ask([*PYTHON, "-c", BURN, fate])["usage"]["cpu_ms"] < 1100


@pytest.mark.parametrize("limits", [{}, {"file_size": "20M"}])
def test_the_size_of_a_request_is_not_the_commands_memory(box, limits):
    server = Server(box, "--pool", 0, program=UNSANITIZED)
    least = server.ask(["true"])["usage"]["max_rss_kb"]
    data = "x" * (12 << 20)
    usage = server.ask(["true"], files={"a": data}, stdin=data, limits=limits)["usage"]
    assert usage["max_rss_kb"] < least + 4 * MIB
