"""Print docs/errors.md, from the error codes that a pinfold binary explains."""

import argparse
import json
import subprocess
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

DEFAULT_BINARY = Path(__file__).resolve().parent.parent / "build/pinfold"
LABELS = {"trigger": "Cause", "where": "Often seen with", "remedy": "Remedy"}

INTRODUCTION = """\
<!-- Generated from src/base/codes.c: ./dev build && python3 scripts/error_docs.py > docs/errors.md
-->
# Errors

Each error has a stable code. It ends the message, in brackets, and is `error.code` in a
[result](result.md). `pinfold explain CODE` prints the same entries as this page.
"""


def wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 100, subsequent_indent=indent, break_long_words=False,
                         break_on_hyphens=False)


def index(entries: Sequence[Mapping[str, str]]) -> str:
    rows = [f"| [`{entry['code']}`](#{entry['code']}) | {entry['meaning']} |" for entry in entries]
    return "\n".join(["| Code | Meaning |", "|---|---|", *rows, ""])


def section(entry: Mapping[str, str]) -> str:
    facts = [wrap(f"- **{label}:** {entry[key]}", "  ") for key, label in LABELS.items()]
    example = ["```text", f"before: {entry['before']}", f"after:  {entry['after']}", "```"]
    return "\n".join(
        [f"## {entry['code']}", "", wrap(entry["meaning"]), "", *facts, "", *example, ""]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", default=DEFAULT_BINARY, help="default: build/pinfold")
    listing = subprocess.check_output([parser.parse_args().binary, "explain", "--json"])
    entries = json.loads(listing)["errors"]
    print("\n".join([INTRODUCTION, index(entries), *map(section, entries)]), end="")


if __name__ == "__main__":
    main()
