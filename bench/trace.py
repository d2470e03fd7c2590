"""The cost of --trace: a C build inside the sandbox, with it and without."""

import sys
import tempfile
from pathlib import Path

from support import PINFOLD, project, verdict
from support.timing import compare, time_in_turn

WARM_UP = 1
RUNS = 7
TARGET_RATIO = 1.5


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as workspace:
        build = project.write(Path(workspace))
        run = [PINFOLD, "run", "--quiet", "--workspace", workspace]
        commands = {"traced": [*run, "--trace", "--", *build], "plain": [*run, "--", *build]}
        samples = time_in_turn(commands, WARM_UP, RUNS)

    ratio = compare(samples, "traced", "plain")
    return verdict(f"at most {TARGET_RATIO} times as long", ratio <= TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
