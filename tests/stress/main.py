"""Run the stress scenarios as the calling user. Each is followed by a search for leftovers."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator

from concurrency import concurrency
from exhaustion import descriptors, disk, memory, namespaces, processes
from fixture import Fault, Fixture, new_fixture
from live_repository import gap, repository
from streams import flood, stall
from swap import swap

# It is told whether to be short, yields its figures, and raises a Fault.
Scenario = Callable[[Fixture, bool], Iterator[str]]

SCENARIOS: dict[str, Scenario] = {
    each.__name__: each
    for each in (concurrency, descriptors, processes, namespaces, memory, disk, flood, stall, swap,
                 repository, gap)
}


def passes(name: str, is_short: bool) -> bool:
    start = time.monotonic()
    print(name, flush=True)
    try:
        with new_fixture() as fixture:
            for line in SCENARIOS[name](fixture, is_short):
                print(f"  {line}", flush=True)
    except Fault as fault:
        print(f"  FAILED: {fault}", flush=True)
        return False
    print(f"  passed, with nothing left, in {time.monotonic() - start:.1f} s", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev stress", description=__doc__)
    parser.add_argument("--short", action="store_true", help="the same checks on far fewer runs")
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in SCENARIOS:
            parser.error(f"no scenario '{name}'; there are: {' '.join(SCENARIOS)}")
    outcomes = [passes(name, arguments.short) for name in arguments.names or SCENARIOS]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
