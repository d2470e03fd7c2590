"""The cost of a launch: /bin/true under pinfold, and under bubblewrap on an equivalent root."""

import statistics
import sys
import tempfile

from support import PINFOLD, bubblewrap, verdict
from support.timing import percentile, time_in_turn

WARM_UP = 30
RUNS = 500
TARGET_RATIO = 0.7


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as workspace:
        policy = ["--workspace", workspace]
        commands = {
            "pinfold": [PINFOLD, "run", *policy, "--", "/bin/true"],
            "bubblewrap": [*bubblewrap.equivalent_of(policy, workspace), "--", "/bin/true"],
        }
        samples = time_in_turn(commands, WARM_UP, RUNS)

    medians = {name: statistics.median(times) for name, times in samples.items()}
    print(f"{f'ms, {RUNS} runs':<14}{'median':>8}{'p90':>8}{'p99':>8}")
    for name, times in samples.items():
        figures = (medians[name], percentile(times, 90), percentile(times, 99))
        print(f"{name:<14}" + "".join(f"{figure:8.2f}" for figure in figures))
    ratio = medians["pinfold"] / medians["bubblewrap"]
    print(f"{'ratio':<14}{ratio:8.3f}")
    return verdict(f"median at most {TARGET_RATIO} of bubblewrap's", ratio <= TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
