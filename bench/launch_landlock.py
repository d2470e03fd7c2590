"""The cost of a launch with Landlock, against bubblewrap on the namespace backend's root."""

import sys
import tempfile

from support import PINFOLD, bubblewrap, verdict
from support.timing import compare, time_in_turn

WARM_UP = 30
RUNS = 500
TARGET_RATIO = 0.35


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as workspace:
        policy = ["--workspace", workspace]
        commands = {
            "landlock": [PINFOLD, "run", "--backend", "landlock", *policy, "--", "/bin/true"],
            "bubblewrap": [*bubblewrap.equivalent_of(policy, workspace), "--", "/bin/true"],
        }
        samples = time_in_turn(commands, WARM_UP, RUNS)

    ratio = compare(samples, "landlock", "bubblewrap")
    return verdict(f"median at most {TARGET_RATIO} of bubblewrap's", ratio <= TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
