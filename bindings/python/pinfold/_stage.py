"""What `diff`, `apply` and `discard` ask of pinfold, and how their answers are read."""

import os
import re
from collections.abc import Sequence
from typing import Optional, Union

from . import _encode
from ._errors import checked, warn
from ._launch import Invocation, Request, Words, lost
from ._options import Text
from ._results import Document, StagedChange, refused

_ERROR = re.compile(r"^pinfold: (.*) \[(\w+)\](?:\n  hint: (.*))?\n\Z", re.MULTILINE)


def _interpret(status: int, output: bytes, messages: bytes) -> Document:
    text = messages.decode(errors="replace")
    if status == 0:
        return {"output": output, "warnings": text.splitlines()}
    said = _ERROR.search(text)
    return refused(*said.group(2, 1, 3)) if said else lost(status, messages)


def _operands(stage: Text, paths: Optional[Sequence[Text]]) -> Words:
    return ["--", os.fsencode(stage), *([] if paths is None else _encode.paths("paths", paths))]


def diff(stage: Text, patch: bool) -> Request:
    return Request(lambda _: ["diff", "--patch" if patch else "--json", *_operands(stage, None)],
                   None, interpret=_interpret if patch else None)


def read_diff(document: Document) -> Union[list[StagedChange], bytes]:
    if "output" not in checked(document):
        return [StagedChange.from_json(each) for each in document["changes"]]
    warn(document["warnings"])
    return bytes(document["output"])


def apply(
    stage: Text, paths: Optional[Sequence[Text]] = None, exclude: Optional[Sequence[Text]] = None,
    force: bool = False, allow_protected: bool = False,
) -> Request:
    def describe(_: Invocation) -> Words:
        words: Words = ["apply", "--json"]
        words += ["--force"] * _encode.switch(force)
        words += ["--allow-protected"] * _encode.switch(allow_protected)
        if exclude is not None:
            words += [b"--exclude=" + each for each in _encode.paths("exclude", exclude)]
        return words + _operands(stage, paths)

    return Request(describe, None)


def discard(stage: Text, paths: Optional[Sequence[Text]]) -> Request:
    return Request(lambda _: ["discard", *_operands(stage, paths)], None, interpret=_interpret)
