"""What the Node and Python packages add to starting the CLI from the same language."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from support import PINFOLD, verdict
from support.timing import compare

BENCH = Path(__file__).resolve().parent
sys.path.insert(0, str(BENCH.parent / "bindings" / "python"))

import pinfold.aio  # noqa: E402

WARM_UP = 50
RUNS = 500
TARGET_MS = 2.0

COMMAND = ["/bin/true"]
CLI = [PINFOLD, "run", "--scratch", "--json", "--", *COMMAND]

Samples = dict[str, list[float]]
Run = Callable[[], Awaitable[int]]


async def blocking_cli() -> int:
    return subprocess.run(CLI, stdin=subprocess.DEVNULL, capture_output=True).returncode


async def blocking_package() -> int:
    return pinfold.run(COMMAND).exit_code


async def asyncio_cli() -> int:
    process = await asyncio.create_subprocess_exec(
        *CLI, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    await process.communicate()
    return await process.wait()


async def asyncio_package() -> int:
    return (await pinfold.aio.run(COMMAND)).exit_code


async def time_python(cli: Run, package: Run) -> Samples:
    """Interleaved, in an order that is reversed every round, as in support.timing."""
    samples: Samples = {"CLI": [], "package": []}
    order = [("CLI", cli), ("package", package)]
    for _ in range(WARM_UP + RUNS):
        for name, run in order:
            start = time.perf_counter_ns()
            if status := await run():
                raise SystemExit(f"exit status {status}: {name}")
            samples[name].append((time.perf_counter_ns() - start) / 1e6)
        order.reverse()
    return {name: times[WARM_UP:] for name, times in samples.items()}


def time_node() -> Samples:
    setup = json.dumps({"warmUp": WARM_UP, "runs": RUNS, "command": COMMAND, "cli": CLI})
    script = str(BENCH / "support" / "bindings.mjs")
    samples: Samples = json.loads(subprocess.check_output(["node", script, setup]))
    return samples


def added_ms(language: str, samples: Samples) -> float:
    print(language)
    compare(samples, "package", "CLI")
    added = statistics.median(samples["package"]) - statistics.median(samples["CLI"])
    print(f"{'added':<14}{added:8.2f}")
    return added


def main() -> int:
    os.environ["PINFOLD_BIN"] = PINFOLD
    worst = max(
        added_ms("Python", asyncio.run(time_python(blocking_cli, blocking_package))),
        added_ms("asyncio", asyncio.run(time_python(asyncio_cli, asyncio_package))),
        added_ms("Node", time_node()),
    )
    return verdict(f"each adds at most {TARGET_MS} ms to the median", worst <= TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
