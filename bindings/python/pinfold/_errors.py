"""The exception of the calls that give no result, and their warnings."""

import functools
import os
import warnings
from collections.abc import Iterable
from typing import Any, Optional

from ._results import Document, StagedChange


class Error(OSError):
    """An operation on a session or a stage has failed.

    If the failure has an errno, the exception is also the subclass of OSError for it.
    """

    code: str
    message: str
    hint: Optional[str]
    raw: Document

    @property
    def conflicts(self) -> list[StagedChange]:
        """What `apply` refused, if the code is "stage_conflict"."""
        return [StagedChange.from_json(each) for each in self.raw.get("conflicts", [])]

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def __reduce__(self) -> tuple[Any, ...]:
        return error_of, (self.raw, self.filename)


class StageWarning(UserWarning):
    """A patch or a list of changes is incomplete or risky, or a discard may lose a file."""


@functools.cache
def _kind_for(number: int) -> type[Error]:
    builtin = type(OSError(number, ""))
    return Error if builtin is OSError else type(builtin.__name__, (Error, builtin), {})


def error_of(document: Document, filename: object = None) -> Error:
    status = document.get("status")
    said = document.get("error") or {"code": status, "message": f"the request ended as {status}"}
    if number := document.get("errno"):
        error = _kind_for(number)(number, os.strerror(number), filename)
    else:
        error = Error(said["message"])
    error.code, error.message, error.hint = said["code"], said["message"], said.get("hint")
    error.raw = document
    return error


def checked(document: Document, filename: object = None) -> Document:
    if document.get("error") or document.get("status", "ok") != "ok":
        raise error_of(document, filename)
    return document


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        warnings.warn(line.removeprefix("pinfold: ").removeprefix("warning: "), StageWarning)
