"""Printing the differences and the shares."""

from collections.abc import Mapping

from .compare import Tally, percent

BRIEF_LINES = 4


def escaped(line: str) -> str:
    """What a program printed in the sandbox, made safe for a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)


def print_details(details: str, verbose: bool) -> None:
    lines = [line.expandtabs(4) for line in details.split("\n") if line.strip("# \t")]
    if not verbose and len(lines) > BRIEF_LINES:
        lines = [lines[0], "...", *lines[2 - BRIEF_LINES:]]
    for line in lines:
        print("     ", escaped(line) if verbose else escaped(line)[:160])


def print_differences(configuration: str, tally: Tally, verbose: bool) -> None:
    print(f"\n== {configuration}: {len(tally.differences)} differ")
    for each in sorted(tally.differences, key=lambda d: (d.known_as or "~", d.suite, d.case)):
        print(f"  {each.known_as or 'UNEXPLAINED'}: {each.suite} {escaped(each.case)}")
        if verbose or not each.known_as:
            print_details(each.details, verbose)


def print_shares(tallies: Mapping[str, Tally]) -> None:
    print("\n== the same inside, of those that pass outside")
    for configuration, tally in tallies.items():
        for suite in (*tally.cases, None):
            same, total = tally.count(suite)
            if total:
                print(f"  {configuration:10}{suite or 'all':9}{same:6} of {total:6}"
                      f"{percent(same, total):>9}")
