"""The caller's values as pinfold takes them. Nothing here knows a key of the policy."""

import base64
import json
import os
from collections.abc import Mapping, Sequence, Set
from typing import Callable, Optional

from ._options import Text
from ._results import NotStarted, refused


def _text(value: Text) -> object:
    exact = os.fsencode(value)
    try:
        return exact.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(exact).decode()}


def _plain(value: object) -> object:
    if isinstance(value, (str, bytes, os.PathLike)):
        return _text(value)
    if isinstance(value, Mapping):
        return {os.fsdecode(key): _plain(each) for key, each in value.items()}
    if isinstance(value, (Sequence, Set)):
        return [_plain(each) for each in value]
    return value


def _dump(code: str, what: str, value: Callable[[], object]) -> bytes:
    try:
        return json.dumps(value(), allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        hint = "use dictionaries, lists, strings, booleans and finite numbers"
        raise NotStarted(refused(code, f"{what} cannot be written as JSON: {error}", hint))


def document(keys: Mapping[str, object]) -> bytes:
    """A policy or a tool call."""
    whole: dict[str, object] = {"version": 1, **keys}
    return _dump("policy_invalid", "the options", lambda: _plain(whole))


def parameters(value: object) -> bytes:
    return _dump("usage", "the parameters", lambda: value)


def arguments(argv: Sequence[Text]) -> list[bytes]:
    if isinstance(argv, (str, bytes)):
        hint = 'for a shell line, pass ["sh", "-c", LINE]'
        raise NotStarted(refused("usage", "the command must be a list, not a string", hint))
    return [os.fsencode(each) for each in argv]


def standard_input(value: object) -> Optional[bytes]:
    if isinstance(value, str):
        return value.encode(errors="surrogateescape")
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    if value is not None:
        raise NotStarted(refused("usage", "input must be str or bytes", "to stream, use spawn"))
    return None
