"""What a recursive deny pattern adds to a launch, in a large tree."""

import statistics
import sys
import tempfile
from pathlib import Path

from support import PINFOLD, verdict
from support.timing import compare, time_in_turn

DIRECTORIES = 5_000
FILES_IN_EACH = 20
MATCHES = 100
WARM_UP = 3
RUNS = 20
TARGET_MS = 150


def make_tree(root: Path) -> None:
    for number in range(DIRECTORIES):
        directory = root / "/".join(f"d{digit}" for digit in f"{number:04}")
        directory.mkdir(parents=True)
        for name in range(FILES_IN_EACH):
            (directory / f"file{name}.js").touch()
        if number % (DIRECTORIES // MATCHES) == 0:
            (directory / ".env").touch()


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as workspace:
        make_tree(Path(workspace))
        run = [PINFOLD, "run", "--workspace", workspace]
        commands = {
            "pattern": [*run, "--deny", f"{workspace}/**/.env", "--", "/bin/true"],
            "none": [*run, "--", "/bin/true"],
        }
        samples = time_in_turn(commands, WARM_UP, RUNS)
    compare(samples, "pattern", "none")
    added = statistics.median(samples["pattern"]) - statistics.median(samples["none"])
    print(f"added by the pattern, in {DIRECTORIES * FILES_IN_EACH:,} files: {added:.0f} ms")
    return verdict(f"under {TARGET_MS} ms", added < TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
