"""Pool, blocking and for asyncio."""

import asyncio
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pinfold
import pinfold.aio
import pytest

from trees import COMMAND, PATIENCE, alive, start_host, wait_for_tree, wait_until

QUICK = {"grace": "50ms"}


@pytest.fixture(params=["sync", "aio"])
def make(request):
    """Makes pools of each API in turn, with blocking calls."""
    made = []

    def make(**options):
        if request.param == "sync":
            made.append(pinfold.Pool(**options))
        else:
            pool = pinfold.aio.Pool(**options)
            made.append(SimpleNamespace(
                pid=pool.pid, run=lambda *words, **keys: asyncio.run(pool.run(*words, **keys)),
                close=lambda: asyncio.run(pool.close()), cancel=lambda: asyncio.run(pool.cancel())))
        return made[-1]

    yield make
    for pool in made:
        pool.cancel()


def verdict(result):
    return result.status, result.error and result.error.code


def test_a_request_has_input_variables_and_a_timeout(make):
    pool, data = make(pool=1), os.urandom(500_000)
    assert pool.run(["cat"], input=data).stdout_bytes == data
    assert pool.run(["printenv", "A"], env={"A": b"\xff"}).stdout_bytes == b"\xff\n"
    assert pool.run(["sleep", "60"], timeout=0.05).status == "timeout"


def test_threads_get_their_own_results(make):
    pool, texts = make(), [str(number) * 50_000 for number in range(24)]
    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(lambda text: pool.run(["cat"], input=text).stdout, texts)) == texts


def test_a_bad_request_is_refused_and_the_pool_goes_on(make):
    pool = make(pool=0, limits={"timeout": 60})
    for argv, keys in [
        ("true", {}), ([], {}), ([1], {}), (["a\0"], {}), ([""] * 600_000, {}),
        *((["true"], keys) for keys in (
            {"input": 1}, {"input": bytes(25 << 20)}, {"timeout": 61}, {"timeout": 10**30},
            {"timeout": 10**400}, {"timeout": float("nan")}, {"env": {"\0": ""}},
            {"env": {"\udcff": ""}}, {"env": {"A": 10**30}})),
    ]:
        assert pool.run(argv, **keys).status == "refused"
    assert pool.run(["true"]).status == "ok"


def test_a_pool_that_cannot_start_answers_with_the_reason(make, monkeypatch):
    for options, code in (({"read": ["/"]}, "root_grant_refused"), ({"jobs": 0}, "usage"),
                          ({"read": object()}, "policy_invalid")):
        pool = make(**options)
        assert [verdict(pool.run(["true"])) for _ in "12"] == [("refused", code)] * 2
    monkeypatch.setenv("PINFOLD_BIN", "/nonexistent")
    assert verdict(make().run(["true"])) == ("refused", "pinfold_not_found")


@pytest.mark.parametrize("ending, expected, later", [
    ("cancel", ("cancelled", None), "usage"),
    ("death", ("error", "supervision_failed"), "supervision_failed")])
def test_the_end_of_the_server_gives_results_once_all_is_gone(
        make, tmp_path, ending, expected, later):
    pool = make(workspace=tmp_path, pool=1)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(pool.run, COMMAND)
        wait_for_tree(tmp_path)
        pool.cancel() if ending == "cancel" else os.kill(pool.pid, signal.SIGKILL)
        assert (verdict(running.result(PATIENCE)), alive(tmp_path)) == (expected, False)
    assert pool.run(["true"]).error.code == later


def test_close_lets_requests_finish(make, tmp_path):
    pool = make(workspace=tmp_path, pool=1)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(pool.run, ["sh", "-c", ": >ready; sleep 0.1"])
        wait_until((tmp_path / "ready").exists)
        pool.close()
        assert running.result(PATIENCE).status == "ok"
    assert not os.path.exists(f"/proc/{pool.pid}")


def test_a_cancelled_task_ends_only_its_own_request(tmp_path):
    async def main():
        async with pinfold.aio.Pool(workspace=tmp_path, limits=QUICK, pool=1) as pool:
            task = asyncio.create_task(pool.run(COMMAND))
            await asyncio.to_thread(wait_for_tree, tmp_path)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert not alive(tmp_path)
            assert (await pool.run(["true"])).status == "ok"

    asyncio.run(main())


def test_an_interrupt_ends_only_its_own_request(tmp_path):
    program = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
with pinfold.Pool(workspace=workspace, limits={QUICK}) as pool:
    try:
        pool.run(COMMAND)
    except KeyboardInterrupt:
        print(pool.run(["flock", "-n", "lock", "true"]).status)
"""
    with start_host(program, tmp_path, stdout=subprocess.PIPE, start_new_session=True) as host:
        wait_for_tree(tmp_path)
        os.killpg(host.pid, signal.SIGINT)
        assert host.communicate(timeout=PATIENCE)[0] == "ok\n"


def test_the_server_dies_with_its_host_although_a_fork_lives_on(tmp_path):
    program = """
import os, sys
pool = pinfold.Pool(workspace=workspace)
if os.fork() == 0:
    with pool:
        print(pool.run(["true"]).error.code, flush=True)
    sys.stdin.read()
    os._exit(0)
pool.run(COMMAND)
"""
    with start_host(program, tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline() == "usage\n"
        wait_for_tree(tmp_path)
        host.kill()
        wait_until(lambda: not alive(tmp_path))


def test_a_forgotten_pool_ends():
    pid = pinfold.Pool(pool=1).pid
    wait_until(lambda: not os.path.exists(f"/proc/{pid}"))


def test_a_request_brings_files_and_takes_some_away(make):
    pool, data = make(pool=1), os.urandom(300_000)
    script = {"content": "#!/bin/sh\ncp in out; printf é >text; mkfifo pipe; seq 9", "mode": 0o700}
    result = pool.run(["./run"], cwd="d", files={Path("d/in"): data, "d/run": script},
                      collect=["d/{out,text,pipe}"], limits={"capture": 4, "file_size": 1 << 20})
    assert (result.stdout, result.files) == ("1\n9\n", {"d/out": data, "d/text": "é".encode()})
    assert {each.path: each.reason for each in result.files_skipped} == {"d/pipe": "not_regular"}
    assert result.files_omitted == 1 and result.usage.peak_memory_kb > 0
    assert pool.run(["true"]).files == {}


def test_bad_files_and_limits_are_refused_and_the_pool_goes_on(make):
    pool = make(pool=0)
    for keys in (*({"files": {name: ""}} for name in ("\0", "\udcff", 1, "")), {"files": ["a"]},
                 *({"files": {"a": each}} for each in (
                     1, {}, {"content": "", "mode": 10**30}, {"content": "", "mode": 1.5},
                     {"content": "", "other": 1})),
                 {"collect": "*"}, {"collect": [1]}, {"cwd": 1}, {"limits": {"\0": 1}},
                 {"limits": {"memory": 10**30}}, {"limits": {"pids": [1]}}, {"read": ["/srv"]}):
        assert pool.run(["true"], **keys).status == "refused", keys
    assert pool.run(["true"]).status == "ok"


def test_no_cancelled_task_runs_however_many_wait(tmp_path):
    async def main():
        async with pinfold.aio.Pool(workspace=tmp_path, pool=1, jobs=1, limits=QUICK) as pool:
            first = asyncio.ensure_future(pool.run(COMMAND))
            tasks = [asyncio.ensure_future(pool.run(["touch", f"ran-{n}"])) for n in range(3000)]
            await asyncio.to_thread(wait_for_tree, tmp_path)
            kept = [tasks.pop(2500), tasks.pop(500)]
            for task in tasks:
                task.cancel()
            await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), PATIENCE)
            first.cancel()
            return [result.status for result in await asyncio.gather(*kept)]

    assert asyncio.run(main()) == ["ok", "ok"]
    assert {path.name for path in tmp_path.glob("ran-*")} == {"ran-500", "ran-2500"}
