"""Finding the pinfold program."""

import os

from ._results import Document, NotStarted, refused


def _is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def not_found(message: str) -> Document:
    return refused("pinfold_not_found", message, "install pinfold, or set PINFOLD_BIN to its path")


def find_binary() -> str:
    named = os.environ.get("PINFOLD_BIN")
    if named is not None:
        if _is_program(named):
            return os.path.join(os.curdir, named)  # a bare name must not start a search of PATH
        raise NotStarted(not_found(f"PINFOLD_BIN is {named!r}, which is no program"))
    for directory in os.environ.get("PATH", "").split(":"):
        path = os.path.join(directory, "pinfold")
        # A relative entry could lead into a workspace, where an earlier run may have left one.
        if os.path.isabs(path) and _is_program(path):
            return path
    raise NotStarted(not_found("pinfold is not on PATH"))
