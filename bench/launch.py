"""The cost of a launch: /bin/true under pinfold, and under bubblewrap on an equivalent root."""

import sys
import tempfile

from support import PINFOLD, bubblewrap, verdict
from support.timing import compare, time_in_turn

WARM_UP = 30
RUNS = 500
TARGET_RATIO = 0.5


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as workspace:
        policy = ["--workspace", workspace]
        commands = {
            "pinfold": [PINFOLD, "run", *policy, "--", "/bin/true"],
            "bubblewrap": [*bubblewrap.equivalent_of(policy, workspace), "--", "/bin/true"],
        }
        samples = time_in_turn(commands, WARM_UP, RUNS)

    ratio = compare(samples, "pinfold", "bubblewrap")
    return verdict(f"median at most {TARGET_RATIO} of bubblewrap's", ratio <= TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
