"""Compare test suites and a sweep of programs, outside the sandbox and inside it."""

import argparse
import dataclasses
import json
import os
import signal
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from . import report
from .compare import Difference, Tally, complaints, differing, known_as, read_known
from .cpython import CPython
from .projects import Git, Libuv
from .runs import CONFIGURATIONS, OUTSIDE, HarnessError, Host
from .suite import Outcome, Outcomes, Suite, matches
from .sweep import Sweep

SUITES = {suite.name: suite for suite in (CPython(), Libuv(), Git(), Sweep())}
DEFAULT_SUITES = ["cpython", "sweep"]

Module = tuple[Suite, str]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev transparency", description=__doc__)
    add = parser.add_argument
    add("modules", nargs="*", metavar="MODULE",
        help="only these, such as test_os or 'archives/*' (default: a suite's usual ones)")
    add("--suite", action="append", choices=SUITES, help="repeatable (default: cpython and sweep)")
    add("--config", action="append", choices=CONFIGURATIONS, help="repeatable (default: all)")
    add("--all", action="store_true", help="every module of each suite")
    add("--cache", type=Path, metavar="DIR", help="keep the outside results there, and reuse them")
    add("--jobs", type=int, default=3 * len(os.sched_getaffinity(0)), metavar="N",
        help="runs side by side (default: three for each processor)")
    add("--verbose", action="store_true", help="print each difference in full")
    # These are for scripts/transparency.sh.
    add("--list", choices=["packages", "suites"], help=argparse.SUPPRESS)
    add("--pinfold", type=Path, help=argparse.SUPPRESS)
    add("--user-id", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if not options.list and not (options.pinfold and options.user_id and os.geteuid() == 0):
        parser.error("run it through ./dev")
    return options


def choose_modules(suites: Sequence[Suite], patterns: Sequence[str], every: bool) -> list[Module]:
    chosen = [(suite, module) for suite in suites
              for module in (suite.all_modules() if patterns or every else suite.default_modules())
              if not patterns or matches(module, patterns)]
    for pattern in patterns:
        if not any(matches(module, [pattern]) for _, module in chosen):
            raise HarnessError(f"no module matches '{pattern}'")
    return chosen


def check_that_runs_start(host: Host, configurations: Sequence[str]) -> None:
    for configuration in (OUTSIDE, *configurations):
        done = host.run(configuration, ["true"], 60)
        if done.status != 0:
            raise HarnessError(f"{configuration}: `true` gave {done.ending()}\n{done.stderr}")


def run_outside(host: Host, suite: Suite, module: str, cache: Path | None) -> Outcomes:
    path = cache / suite.name / f"{module}.json" if cache else None
    if path and path.exists():
        return {case: Outcome(**fields) for case, fields in json.loads(path.read_text()).items()}
    outcomes = suite.run(host, OUTSIDE, module)
    if path and any(outcome.passed for outcome in outcomes.values()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(outcomes, default=dataclasses.asdict))
    return outcomes


def run_inside(host: Host, suite: Suite, module: str, configuration: str,
               outside: Future[Outcomes]) -> dict[str, str]:
    """The cases that differ twice in a row, with what happened."""
    inside = suite.run(host, configuration, module)
    expected = outside.result()
    if not (first := differing(expected, inside)):
        return {}
    again = suite.run(host, configuration, module, list(first))
    return differing({case: expected[case] for case in first}, again)


def failures_outside(suite: Suite, module: str, outcomes: Outcomes, every: bool) -> list[str]:
    """A job must pass outside. So must some case of a module that was chosen for being useful."""
    if any(outcome.passed for outcome in outcomes.values()):
        return []
    if every and not suite.must_pass_outside:
        return []
    reason = next((outcome.reason for outcome in outcomes.values()), "")
    print(f"\n{suite.name} {module} fails outside:")
    report.print_details(reason, verbose=True)
    return [f"{suite.name} {module} fails outside"]


def measure(host: Host, modules: Sequence[Module], configurations: Sequence[str],
            options: argparse.Namespace) -> tuple[dict[str, Tally], list[str]]:
    """The tally of each configuration, and the harness's own errors."""
    known = read_known()
    tallies = {configuration: Tally() for configuration in configurations}
    errors = []
    pool = ThreadPoolExecutor(options.jobs)
    try:
        # A run inside waits only for the run outside, which is ahead of it in the queue.
        started = []
        for suite, module in modules:
            outside = pool.submit(run_outside, host, suite, module, options.cache)
            started.append((suite, module, outside, [
                pool.submit(run_inside, host, suite, module, configuration, outside)
                for configuration in configurations]))
        for number, (suite, module, outside, insides) in enumerate(started):
            if sys.stderr.isatty():
                print(f"\033[K{number}/{len(started)} {module}", end="\r", file=sys.stderr)
            errors += failures_outside(suite, module, outside.result(), options.all)
            passing = sum(outcome.passed for outcome in outside.result().values())
            for (configuration, tally), inside in zip(tallies.items(), insides):
                tally.cases[suite.name] = tally.cases.get(suite.name, 0) + passing
                tally.differences += [
                    Difference(suite.name, case, details,
                               known_as(known, configuration, suite.name, case))
                    for case, details in inside.result().items()]
    finally:
        host.stop()
        pool.shutdown(cancel_futures=True)
    return tallies, errors


def check(suites: Sequence[Suite], options: argparse.Namespace) -> list[str]:
    """Run and print the comparison. Returns the reasons why it fails."""
    configurations = list(dict.fromkeys(options.config or CONFIGURATIONS))
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="pinfold-transparency.", dir="/var/tmp") as directory:
        host = Host(Path(directory), options.pinfold, options.user_id)
        for suite in suites:
            suite.prepare(host)
        modules = choose_modules(suites, options.modules, options.all)
        check_that_runs_start(host, configurations)
        tallies, errors = measure(host, modules, configurations, options)
    for configuration, tally in tallies.items():
        report.print_differences(configuration, tally, options.verbose)
        errors += [f"{configuration}: {text}" for text in complaints(configuration, tally)]
    report.print_shares(tallies)
    return errors


def main() -> int:
    options = parse_arguments()
    suites = [suite for name, suite in SUITES.items() if name in (options.suite or DEFAULT_SUITES)]
    if options.list == "suites":
        print(*(suite.name for suite in suites))
        return 0
    if options.list == "packages":
        print(*sorted({name for suite in suites for name in suite.packages(options.modules)}))
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        errors = check(suites, options)
    except KeyboardInterrupt:
        errors = ["interrupted"]
    except HarnessError as error:
        errors = [str(error)]
    sys.stdout.flush()
    for text in errors:
        print(f"transparency: {text}", file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
