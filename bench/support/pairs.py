"""Ratios of long runs, which single timings on a drifting machine are too noisy to give."""

import math
import os
import shlex
import statistics
from collections.abc import Sequence

from support.timing import ENVIRONMENT, time_in_turn

Command = Sequence[str]


def elapsed_ratios(subject: Command, baseline: Command, pairs: int) -> list[float]:
    """One after the other, each on the whole machine, after a pair to warm up."""
    times = time_in_turn({"subject": subject, "baseline": baseline}, 1, pairs)
    return [ours / theirs for ours, theirs in zip(times["subject"], times["baseline"])]


def processor_seconds(pid: int, argv: Command) -> float:
    """User and system time, with that of every descendant that was waited for."""
    _, status, usage = os.wait4(pid, 0)
    if status != 0:
        raise SystemExit(f"exit status {os.waitstatus_to_exitcode(status)}: {shlex.join(argv)}")
    return float(usage.ru_utime + usage.ru_stime)


def processor_ratio(subject: Command, baseline: Command) -> float:
    """Both at once on one core: they alternate every few milliseconds, and drift hits both."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    pids = [os.posix_spawn(argv[0], list(argv), ENVIRONMENT) for argv in (subject, baseline)]
    os.sched_setaffinity(0, cores)
    return processor_seconds(pids[0], subject) / processor_seconds(pids[1], baseline)


def summarize(name: str, ratios: Sequence[float]) -> tuple[float, float]:
    """Print the median, and return its 95% confidence interval. That takes at least 6 ratios.

    The sign test assumes only that a ratio is below the true median as often as a coin shows heads.
    """
    count = len(ratios)
    dropped = max(most for most in range(count)
                  if sum(math.comb(count, heads) for heads in range(most + 1)) <= 2**count * 0.025)
    ordered = sorted(ratios)
    low, high = ordered[dropped], ordered[-1 - dropped]
    print(f"{name}: median ratio {statistics.median(ratios):.3f} of {count} pairs, "
          f"95% interval {low:.3f} to {high:.3f}")
    return low, high
