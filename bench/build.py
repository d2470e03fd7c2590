"""What the sandbox adds to a C build, the launch included.

Each build keeps its temporary files in its own tree, so that the sandbox gains nothing from its
/tmp in memory. Processor time is steady enough to judge by. It would not show waiting, so elapsed
time is compared too, and misses the target if its whole interval does.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from support import PINFOLD, project, verdict
from support.pairs import elapsed_ratios, processor_ratio, summarize

PAIRS = 12
TARGET_RATIO = 1.02


def make_build(tree: Path) -> list[str]:
    tree.mkdir()
    return ["/usr/bin/env", f"TMPDIR={tree}", *project.write(tree)]


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as top:
        workspace = Path(top, "a")
        inside = [PINFOLD, "run", "--workspace", str(workspace), "--", *make_build(workspace)]
        outside = make_build(Path(top, "b"))
        elapsed = elapsed_ratios(inside, outside, PAIRS)
        processor = [processor_ratio(inside, outside) for _ in range(PAIRS)]

    summarize("processor time", processor)
    least_elapsed, _ = summarize("elapsed time", elapsed)
    return verdict(f"at most {TARGET_RATIO} times as long",
                   max(statistics.median(processor), least_elapsed) <= TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
