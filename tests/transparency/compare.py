"""What differs between outside and inside, which of it is known, and whether a target is met."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from .runs import CONFIGURATIONS
from .suite import Outcome, Outcomes, matches

KNOWN = Path(__file__).with_name("known.txt")
TARGETS = {"default": Fraction("99.9"), "landlock": Fraction(99)}  # percent


@dataclass(frozen=True)
class Known:
    """A difference that is a control at work. `name` is that of its row in the manual."""

    name: str
    configurations: list[str]
    suite: str
    pattern: str


@dataclass(frozen=True)
class Difference:
    suite: str
    case: str
    details: str
    known_as: str | None


@dataclass
class Tally:
    """Of one configuration."""

    cases: dict[str, int] = field(default_factory=dict)  # that pass outside, by suite
    differences: list[Difference] = field(default_factory=list)

    def count(self, suite: str | None = None) -> tuple[int, int]:
        """How many are the same inside, and of how many. A known difference counts as any other."""
        total = sum(number for name, number in self.cases.items() if suite in (None, name))
        return total - sum(suite in (None, each.suite) for each in self.differences), total


def read_known(path: Path = KNOWN) -> list[Known]:
    table = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if not line or line.startswith("#"):
            continue
        fields = line.split(maxsplit=3)
        if len(fields) != 4 or not set(fields[1].split(",")) <= set(CONFIGURATIONS):
            raise ValueError(f"{path}:{number}: expected NAME CONFIGURATIONS SUITE CASE")
        table.append(Known(fields[0], fields[1].split(","), fields[2], fields[3]))
    return table


def known_as(table: Sequence[Known], configuration: str, suite: str, case: str) -> str | None:
    return next((row.name for row in table
                 if configuration in row.configurations and row.suite == suite
                 and matches(case, [row.pattern])), None)


def differing(outside: Outcomes, inside: Outcomes) -> dict[str, str]:
    """The cases that pass outside and are not the same inside, each with what happened."""
    found = {}
    absent = inside.get("", Outcome(False, reason="not run, or skipped"))
    for case, expected in outside.items():
        got = inside.get(case, absent)
        if not expected.passed:
            continue
        if not got.passed:
            found[case] = got.reason
        elif got.output != expected.output:
            lines = difflib.unified_diff(expected.output.split("\n"), got.output.split("\n"), n=0)
            found[case] = "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))
    return found


def percent(same: int, total: int) -> str:
    """Rounded down, so that a miss never reads as the target."""
    hundredths = same * 10_000 // total
    return f"{hundredths // 100}.{hundredths % 100:02}%"


def complaints(configuration: str, tally: Tally) -> list[str]:
    """Why this configuration fails the check."""
    found = []
    same, total = tally.count()
    target = TARGETS.get(configuration, Fraction(0))
    if total == 0:
        found.append("no case passes outside")
    elif Fraction(100 * same, total) < target:
        found.append(f"{percent(same, total)} is below the target of {float(target):g}%")
    if unexplained := sum(each.known_as is None for each in tally.differences):
        found.append(f"unexplained differences: {unexplained}")
    return found
