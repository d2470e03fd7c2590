"""Descriptors to pass to pinfold.

A Python that was built for an old system lacks os.pidfd_open and os.memfd_create on any kernel.
"""

import fcntl
import os
import socket
from typing import BinaryIO

SYS_PIDFD_OPEN = 434  # on both x86-64 and arm64
MFD_CLOEXEC = 1


def _libc(function: str, *arguments: object) -> int:
    import ctypes  # slow to import, and seldom needed

    fd: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def _above_stdio(fd: int) -> int:
    """If the host has closed a standard stream, the child's would replace this descriptor."""
    if fd > 2:
        return fd
    try:
        return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3)
    finally:
        os.close(fd)


def pidfd(pid: int) -> BinaryIO:
    native = hasattr(os, "pidfd_open")
    fd = os.pidfd_open(pid) if native else _libc("syscall", SYS_PIDFD_OPEN, pid, 0)
    return open(_above_stdio(fd), "rb", buffering=0)


def memory_file() -> BinaryIO:
    native = hasattr(os, "memfd_create")
    fd = os.memfd_create("pinfold") if native else _libc("memfd_create", b"pinfold", MFD_CLOEXEC)
    return open(_above_stdio(fd), "r+b")


def channel() -> tuple[socket.socket, BinaryIO]:
    """Our end, and pinfold's."""
    ours, theirs = socket.socketpair()
    try:
        for end in (ours, theirs):
            end.setblocking(True)  # whatever socket.setdefaulttimeout says
        return ours, open(_above_stdio(theirs.detach()), "rb", buffering=0)
    except BaseException:
        ours.close()
        raise
