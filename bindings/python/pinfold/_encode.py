"""The caller's values as pinfold takes them. Nothing here knows a key of the policy."""

import base64
import json
import os
from collections.abc import Mapping, Sequence, Set
from typing import Callable, Optional

from ._options import Text
from ._results import NotStarted, refused

MAX_REQUEST_BYTES = 32 << 20
MAX_REQUEST_WORDS = 100_000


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
    if "except_" in whole:  # `except` is a keyword
        whole["except"] = whole.pop("except_")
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


def request(
    number: int, argv: Sequence[Text], input: object, env: object, timeout: object
) -> bytes:
    """Also refuses each line that the server could not read an id from, and so could not answer."""
    words = arguments(argv)
    keys: dict[str, object] = {"id": number, "argv": words}
    if (data := standard_input(input)) is not None:
        keys["stdin"] = {"base64": base64.b64encode(data).decode()}
    if env is not None:
        if not isinstance(env, Mapping) or any(b"\0" in name.encode() for name in map(str, env)):
            raise TypeError("env must map names to strings")
        keys["env"] = {name: os.fsencode(value) for name, value in env.items()}
        words = [*words, *env]
    if timeout is not None:
        if not isinstance(timeout, (str, int, float)):
            raise TypeError("timeout must be a number or a string")
        keys["timeout"] = timeout if isinstance(timeout, str) else float(timeout)
    line = _dump("usage", "the request", lambda: _plain(keys))
    if len(line) > MAX_REQUEST_BYTES or len(words) > MAX_REQUEST_WORDS:
        raise NotStarted(refused("request_invalid", "the request is larger than 32 MiB or 100,000 "
                                 "values", "pass large input as a granted file"))
    return line
