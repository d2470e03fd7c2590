"""What an allow-list adds to a launch: /bin/true with one, and without. Nothing is dialled."""

import sys
import tempfile

from support import PINFOLD, verdict
from support.timing import compare, time_in_turn

WARM_UP = 30
RUNS = 500
TARGET_RATIO = 1.3

ALLOW_LIST = ["--allow-host", "registry.test", "--allow-host", "*.files.test",
              "--allow-host", "git.test:22"]


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as workspace:
        run = [PINFOLD, "run", "--workspace", workspace]
        commands = {
            "no network": [*run, "--", "/bin/true"],
            "allow-list": [*run, *ALLOW_LIST, "--", "/bin/true"],
        }
        samples = time_in_turn(commands, WARM_UP, RUNS)

    ratio = compare(samples, "allow-list", "no network")
    return verdict(f"median at most {TARGET_RATIO} of that without", ratio <= TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
