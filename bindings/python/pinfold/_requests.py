"""What each call asks of pinfold."""

from collections.abc import Mapping, Sequence
from typing import Any, Optional

from . import _encode
from ._launch import Invocation, Request, Words
from ._options import Text


def _split(options: Mapping[str, Any]) -> tuple[dict[str, Any], Optional[Mapping[str, str]]]:
    keys = dict(options)
    return keys, keys.pop("caller_env", None)


def _run_flags(call: Invocation, policy: Mapping[str, object]) -> Words:
    return [*call.policy_flags(policy), *call.lifeline_flags(), "--quiet"]


def run(argv: Sequence[Text], input: object, options: Mapping[str, Any]) -> Request:
    policy, caller_env = _split(options)

    def describe(call: Invocation) -> Words:
        call.input = _encode.standard_input(input)
        return ["run", *_run_flags(call, policy), "--json", "--", *_encode.arguments(argv)]

    return Request(describe, caller_env)


def spawn(argv: Sequence[Text], options: Mapping[str, Any]) -> Request:
    policy, caller_env = _split(options)

    def describe(call: Invocation) -> Words:
        return ["run", *_run_flags(call, policy), "--", *_encode.arguments(argv)]

    return Request(describe, caller_env, streaming=True)


def tool(command: Sequence[Text], options: Mapping[str, Any]) -> Request:
    keys, caller_env = _split(options)
    parameters = keys.pop("parameters", {})

    def describe(call: Invocation) -> Words:
        call.input = _encode.parameters(parameters)
        document = call.document({**keys, "command": _encode.arguments(command)})
        return ["tool", "--call", document, *call.lifeline_flags()]

    return Request(describe, caller_env)


def plan(options: Mapping[str, Any]) -> Request:
    policy, caller_env = _split(options)
    return Request(lambda call: ["plan", "--json", *call.policy_flags(policy)], caller_env)


def probe(options: Mapping[str, Any]) -> Request:
    policy, caller_env = _split(options)

    def describe(call: Invocation) -> Words:
        return ["probe", "--json", *(call.policy_flags(policy) if policy else [])]

    return Request(describe, caller_env)
