"""Write the policy's types into the Python and Node packages, from the policy's JSON Schema.

The build makes that schema from the option table in src/policy/options.c.
"""

import argparse
import json
import keyword
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

PROJECT = Path(__file__).resolve().parent.parent
BEGIN = "Generated from src/policy/options.c by ./dev generate. Do not edit."
END = "End of the generated types."
POLICY_SUMMARY = "The keys of a policy file. Without `workspace`, the workspace is a scratch one."
# The packages add the first themselves, and the second is for editors.
NOT_OPTIONS = ("version", "$schema")

Schema = Mapping[str, Any]


class Type(NamedTuple):
    python: str
    node: str
    note: str = ""


# For each definition in packaging/schema/template.json.in, what the packages accept.
TYPES = {
    "switch": Type("bool", "boolean"),
    "path": Type("Text", "Path"),
    "paths": Type("Sequence[Text]", "readonly Path[]"),
    "words": Type("Sequence[str]", "readonly string[]"),
    "names": Type("Sequence[str]", "readonly string[]"),
    "settings": Type("Mapping[str, Text]", "Readonly<Record<string, Text>>"),
    # Any and not Text, since the key type of a Mapping is invariant.
    "digests": Type("Mapping[Any, str]", "Readonly<Record<string, string>>",
                    "The SHA-256, in hex, that each path must have."),
    "ports": Type("Sequence[Union[str, int]]", "readonly (string | number)[]"),
    "signals": Type("Sequence[Union[str, int]]", "readonly (string | number)[]"),
    "user": Type("Union[str, int]", "string | number"),
    "time": Type("Time", "Time"),
    "time_limit": Type("Time", "Time"),
    "size_limit": Type("Size", "Size"),
    "count_limit": Type("int", "number"),
    "cpu_limit": Type("float", "number"),
}


class Record(NamedTuple):
    name: str
    members: dict[str, Type]
    summary: str


def type_of(key: str, schema: Schema) -> Type:
    if "enum" in schema:
        choices = [json.dumps(choice) for choice in schema["enum"]]
        return Type(f"Literal[{', '.join(choices)}]", " | ".join(choices))
    if "properties" in schema:
        name = key.capitalize()
        if "boolean" in schema["type"]:
            return Type(f"Union[{name}, Literal[False]]", f"{name} | false")
        return Type(name, name)
    definition = schema["allOf"][0]["$ref"].removeprefix("#/definitions/")
    if definition not in TYPES:
        sys.exit(f"{__file__}: add '{definition}', the type of '{key}', to TYPES")
    return TYPES[definition]


def records(name: str, schema: Schema, summary: str = "") -> Iterator[Record]:
    """Each section comes before the record that refers to it."""
    options = {key: each for key, each in schema["properties"].items() if key not in NOT_OPTIONS}
    for key, each in options.items():
        if "properties" in each:
            yield from records(key.capitalize(), each)
    yield Record(name, {key: type_of(key, each) for key, each in options.items()}, summary)


def python_lines(record: Record) -> Iterator[str]:
    yield f"class {record.name}(TypedDict, total=False):"
    if record.summary:
        yield f'    """{record.summary}"""\n'
    for key, member in record.members.items():
        name = f"{key}_" if keyword.iskeyword(key) else key
        yield f"    {name}: {member.python}" + (f"  # {member.note}" if member.note else "")
    yield "\n"


def node_lines(record: Record) -> Iterator[str]:
    if record.summary:
        yield f"/** {record.summary} */"
    yield f"export interface {record.name} {{"
    for key, member in record.members.items():
        if member.note:
            yield f"  /** {member.note} */"
        yield f"  {key}?: {member.node};"
    yield "}\n"


# Each file, with what makes a record's lines and the blank lines that precede the first record.
FILES: dict[str, tuple[Callable[[Record], Iterator[str]], str]] = {
    "bindings/python/pinfold/_options.py": (python_lines, "\n\n"),
    "bindings/node/index.d.ts": (node_lines, "\n"),
}


def updated(name: str, text: str, schema: Schema) -> str:
    """The file's text, with new content between the two marker comments."""
    lines_of, gap = FILES[name]
    body = "".join(f"{line}\n" for record in records("Policy", schema, POLICY_SUMMARY)
                   for line in lines_of(record))
    region = re.search(rf"{re.escape(BEGIN)}\n(.*?)^\S+ {re.escape(END)}", text, re.S | re.M)
    if not region:
        sys.exit(f"{name} lacks the comments that mark the generated types")
    return text[:region.start(1)] + gap + body + text[region.end(1):]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only name the files that are stale")
    parser.add_argument("schema", type=Path, help="the built policy.schema.json")
    arguments = parser.parse_args()
    schema = json.loads(arguments.schema.read_text())
    status = 0
    for name in FILES:
        old = (PROJECT / name).read_text()
        new = updated(name, old, schema)
        if new != old and arguments.check:
            print(f"{name} is stale: run ./dev generate")
            status = 1
        elif new != old:
            (PROJECT / name).write_text(new)
    return status


if __name__ == "__main__":
    sys.exit(main())
