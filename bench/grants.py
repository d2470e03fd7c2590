"""How a launch's cost grows with the number of grants.

Each grant is an empty directory of its own, given for reading in a policy file, and the command is
/bin/true. First, pinfold and bubblewrap each build a root with 1,000 grants, in turn, for a few
rounds only, since bubblewrap needs seconds. Then pinfold runs with 1,000 and with 10,000, in turn;
and again with the soft and the hard descriptor limit at 1,024. Each figure is a ratio of medians.
"""

import json
import resource
import sys
import tempfile
from pathlib import Path

from support import PINFOLD, bubblewrap, verdict
from support.timing import compare, time_in_turn, time_once

FEW, MANY = 1_000, 10_000
BUBBLEWRAP_RUNS = 5
WARM_UP = 2
RUNS = 20
DESCRIPTOR_LIMIT = 1024
TARGET_RATIO = 0.02
TARGET_GROWTH = 12


def write_policy(top: Path, count: int) -> list[str]:
    grants = [top / "grants" / str(number) for number in range(count)]
    for grant in grants:
        grant.mkdir(parents=True, exist_ok=True)
    file = top / f"{count}.json"
    file.write_text(
        json.dumps({"version": 1, "workspace": "workspace", "read": list(map(str, grants))}))
    policy = ["--policy", str(file)]
    time_once([PINFOLD, "run", *policy, "--", "/bin/sh", "-c",
               f'set -- "$0"/*; [ $# = {count} ]', str(top / "grants")])
    return policy


def true_under(policy: list[str]) -> list[str]:
    return [PINFOLD, "run", *policy, "--", "/bin/true"]


def against_bubblewrap(policy: list[str], workspace: Path) -> int:
    theirs = [*bubblewrap.equivalent_of(policy, str(workspace)), "--", "/bin/true"]
    samples = time_in_turn({"pinfold": true_under(policy), "bubblewrap": theirs}, 0,
                           BUBBLEWRAP_RUNS)
    ratio = compare(samples, "pinfold", "bubblewrap")
    return verdict(f"{FEW:,} grants in under {TARGET_RATIO} of bubblewrap's time",
                   ratio < TARGET_RATIO)


def growth(few: list[str], many: list[str]) -> int:
    commands = {f"{FEW:,} grants": true_under(few), f"{MANY:,} grants": true_under(many)}
    ratio = compare(time_in_turn(commands, WARM_UP, RUNS), *reversed(commands))
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return verdict(f"at most {TARGET_GROWTH} times as long, with {limit:,} descriptors",
                   ratio <= TARGET_GROWTH)


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as directory:
        top = Path(directory)
        (top / "workspace").mkdir()
        few, many = write_policy(top, FEW), write_policy(top, MANY)
        misses = [against_bubblewrap(few, top / "workspace"), growth(few, many)]
        resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT))
        return max(*misses, growth(few, many))


if __name__ == "__main__":
    sys.exit(main())
