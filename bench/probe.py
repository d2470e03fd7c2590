"""How long the whole set of probes takes."""

import statistics
import subprocess
import sys
import time

from support import PINFOLD, verdict

RUNS = 10
TARGET_SECONDS = 2


def time_probe() -> float:
    start = time.perf_counter()
    subprocess.run([PINFOLD, "probe"], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main() -> int:
    samples = [time_probe() for _ in range(RUNS)]
    median = statistics.median(samples)
    print(f"{RUNS} runs: median {median:.2f} s, slowest {max(samples):.2f} s")
    return verdict(f"under {TARGET_SECONDS} s", median < TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
