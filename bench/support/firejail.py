"""Run Debian's firejail as root, from an unpacked package.

It looks for its helpers at fixed paths. So it gets a mount namespace of its own, in which the
package lies over the system's directories and /run is private. The host is left as it was.
"""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

CLONE_NEWNS = 0x20000


def _call(function: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), function)


def _enter(namespace: int) -> None:
    directory = os.getcwd()
    _call("setns", namespace, CLONE_NEWNS)
    os.chdir(directory)


def _mount(*arguments: str) -> None:
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


class Firejail:
    def __init__(self, files: Path) -> None:
        self.program = str(files / "usr/bin/firejail")
        self._host = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        _call("unshare", CLONE_NEWNS)
        _mount("--make-rprivate", "/")
        _mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
        for own in (files / "etc/firejail", *files.glob("usr/lib/*/firejail")):
            place = f"/{own.parent.relative_to(files)}"
            _mount("-t", "overlay", "-o", f"lowerdir={own.parent}:{place}", "overlay", place)
        self._own = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        _enter(self._host)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Move this process there, so that the move is not timed as part of the command."""
        _enter(self._own)
        try:
            yield
        finally:
            _enter(self._host)
