"""What the sandbox adds to a C build, the launch included.

The same tree is built anew inside and outside, with the same temporary directory, so that the
sandbox gains nothing from its /tmp in memory. Single builds differ by more than the target, so they
are timed in pairs, in an order that is reversed every round, and the figure is the median of the
pairs' ratios. Its 95% confidence interval comes from the sign test, which assumes nothing about
the shape of the noise. If the target lies within that interval, the run is undecided, and exits 0.
"""

import math
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from support import PINFOLD, project, verdict
from support.timing import time_in_turn, time_once

SECONDS = 55
LEAST_PAIRS = 6  # fewer give no interval
TARGET_RATIO = 1.02


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """Each sample lies below the true median as often as a coin shows heads."""
    count = len(samples)
    dropped = max(most for most in range(count)
                  if sum(math.comb(count, heads) for heads in range(most + 1)) <= 2**count * 0.025)
    ordered = sorted(samples)
    return ordered[dropped], ordered[-1 - dropped]


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as workspace:
        build = ["/usr/bin/env", f"TMPDIR={workspace}", *project.write(Path(workspace))]
        commands = {"inside": [PINFOLD, "run", "--workspace", workspace, "--", *build],
                    "outside": build}
        pair_ms = sum(map(time_once, commands.values()))
        pairs = max(LEAST_PAIRS, 2 * int(SECONDS * 1000 / pair_ms / 2))
        samples = time_in_turn(commands, 0, pairs)

    for name, times in samples.items():
        print(f"{name:<8} median {statistics.median(times):.0f} ms, "
              f"from {min(times):.0f} to {max(times):.0f}")
    ratios = [inside / outside for inside, outside in zip(samples["inside"], samples["outside"])]
    low, high = median_interval(ratios)
    print(f"ratio    median {statistics.median(ratios):.3f} of {pairs} pairs, "
          f"95% interval {low:.3f} to {high:.3f}")
    target = f"at most {TARGET_RATIO} times as long"
    if low <= TARGET_RATIO < high:
        print(f"target: {target}: UNDECIDED, for the noise is too large")
        return 0
    return verdict(target, high <= TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
