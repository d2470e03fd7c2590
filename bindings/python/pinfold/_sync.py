# mypy: enable-incomplete-feature=Unpack
"""The blocking API."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, Literal, overload

from . import _requests, _stage
from ._errors import checked, warn
from ._launch import Launch, Request
from ._options import ApplyOptions, Options, RequestOptions, Text, ToolOptions
from ._results import (
    Applied, Document, Plan, PoolResult, Probe, Result, StagedChange, ToolResult, unless_refused,
)
from ._server import PoolBase

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _end(launch: Launch) -> None:
    """Cancel and wait. An interruption hurries the end, and is raised only after it."""
    interruption = None
    while launch.process and launch.process.returncode is None:
        try:
            launch.cancel()
            launch.process.wait()
        except BaseException as error:
            interruption = error
    launch.outcome()  # releases its files
    if interruption:
        raise interruption


def _close_input(stdin: IO[bytes]) -> None:
    with suppress(BrokenPipeError):
        stdin.close()


def _wait(launch: Launch) -> Document:
    try:
        if launch.process:
            launch.process.wait()
    finally:
        _end(launch)
    return launch.outcome()


def _feed(stdin: IO[bytes], data: bytes) -> None:
    # Unbuffered, so that closing after an interruption has nothing left to block on.
    with stdin, suppress(BrokenPipeError):
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(stdin.fileno(), rest):]


def _complete(request: Request) -> Document:
    launch = Launch()
    try:
        launch.start(request)
        if launch.process and launch.process.stdin:
            _feed(launch.process.stdin, launch.input or b"")
        return _wait(launch)
    finally:
        _end(launch)


class Sandbox:
    """A running command. If it was refused, its streams are empty and `wait` says why.

    Leaving a `with` block ends the command if it still runs, and closes the streams.
    """

    def __init__(self, request: Request) -> None:
        self._launch = Launch()
        try:
            self._launch.start(request)
        except BaseException:
            _end(self._launch)
            raise
        process = self._launch.process
        self.pid = process.pid if process else None
        self.stdin: IO[bytes] = process.stdin if process and process.stdin else io.BytesIO()
        self.stdout: IO[bytes] = process.stdout if process and process.stdout else io.BytesIO()
        self.stderr: IO[bytes] = process.stderr if process and process.stderr else io.BytesIO()

    def wait(self) -> Result:
        """Wait until every process is gone. A command blocks while its output is not read."""
        return Result.from_json(_wait(self._launch))

    def cancel(self) -> Result:
        """End the run, and wait until every process is gone."""
        _end(self._launch)
        return self.wait()

    def send_signal(self, number: int) -> None:
        """Signal the command if `forward_signals` has the signal; else pinfold."""
        self._launch.send_signal(number)

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        with self.stdout, self.stderr:
            try:
                self.cancel()
            finally:
                _close_input(self.stdin)


def _outlast(future: Future[Any]) -> None:
    """Wait. An interruption is raised only afterwards."""
    interruption = None
    while not future.done():
        try:
            future.result()
        except BaseException as error:
            interruption = error
    if interruption:
        raise interruption


class Pool(PoolBase):
    """Sandboxes of one policy, built ahead and each used once. Threads may share it.

    If the policy is refused, every `run` gives that refusal. Leaving a `with` block cancels.
    """

    def run(self, argv: Sequence[Text], **request: Unpack[RequestOptions]) -> PoolResult:
        """Run a command and capture its output. A refusal is a result, not an exception."""
        number = self._server.new_id()
        try:
            future = self._server.submit(number, argv, request)
            return PoolResult.from_reply(future.result())
        except BaseException:
            _outlast(self._server.cancel(number))
            raise

    def close(self) -> None:
        """Take no more requests, and wait until the others have their results and all is gone."""
        try:
            self._server.close()
            self._server.gone.result()
        finally:
            self.cancel()

    def cancel(self) -> None:
        """Like `close`, but kill what runs. Open requests get the status "cancelled"."""
        self._server.close(at_once=True)
        _outlast(self._server.gone)

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


def run(
    argv: Sequence[Text], *, input: str | bytes | None = None, **options: Unpack[Options]
) -> Result:
    """Run a command and capture its output. A refusal is a result, not an exception."""
    return Result.from_json(_complete(_requests.run(argv, input, options)))


def spawn(argv: Sequence[Text], **options: Unpack[Options]) -> Sandbox:
    """Start a command with pipes for its streams."""
    return Sandbox(_requests.spawn(argv, options))


def run_tool(command: Sequence[Text], **options: Unpack[ToolOptions]) -> ToolResult:
    """Make one call of an untrusted tool."""
    return ToolResult.from_json(_complete(_requests.tool(command, options)))


def plan(**options: Unpack[Options]) -> Plan | Result:
    """What a run would see. A refusal is a Result."""
    return unless_refused(Plan, _complete(_requests.plan(options)))


def probe(**options: Unpack[Options]) -> Probe | Result:
    """Prove the controls, and any policy given, on this host. A refusal is a Result."""
    return unless_refused(Probe, _complete(_requests.probe(options)))


@overload
def diff(stage: Text, patch: Literal[False] = False) -> list[StagedChange]: ...
@overload
def diff(stage: Text, patch: Literal[True]) -> bytes: ...
@overload
def diff(stage: Text, patch: bool) -> list[StagedChange] | bytes: ...


def diff(stage: Text, patch: bool = False) -> list[StagedChange] | bytes:
    """A stage's changes, or a patch for `git apply`. A failure raises Error."""
    return _stage.read_diff(_complete(_stage.diff(stage, patch)))


def apply(stage: Text, **options: Unpack[ApplyOptions]) -> Applied:
    """Make a stage's changes on the host. A failure, such as a conflict, raises Error."""
    return Applied.from_json(checked(_complete(_stage.apply(stage, **options))))


def discard(stage: Text, paths: Sequence[Text] | None = None) -> None:
    """Remove a stage, or only its changes at and below `paths`. A failure raises Error."""
    warn(checked(_complete(_stage.discard(stage, paths)))["warnings"])
