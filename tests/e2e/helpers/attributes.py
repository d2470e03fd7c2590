"""Usage: attributes.py DIRECTORY. Makes each call that changes an attribute, on a file of its own.

DIRECTORY holds a file for each call, by the call's name, and NAME.link, which leads to it. With no
argument, prints the names. Else prints each with "ok" or the name of the errno.
"""

import ctypes
import errno
import os
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
CWD, NOFOLLOW, EMPTY = -100, 0x100, 0x1000
TIMES = (ctypes.c_long * 4)(1000, 5, 2000, 7)
IDS = os.geteuid(), os.getegid()
SET = b"user.new", b"value", ctypes.c_size_t(5), 0


def opened(path, flags=os.O_RDONLY):
    return os.open(path, flags)


def parent(path):
    return opened(os.path.dirname(path), os.O_PATH), os.path.basename(path)


CALLS = {
    "chmod": lambda path: LIBC.chmod(path, 0o751),
    "chmod-by-link": lambda path: LIBC.chmod(path + b".link", 0o751),
    "chmod-relative": lambda path: LIBC.chmod(os.path.relpath(path), 0o751),
    "chmod-by-proc": lambda path: LIBC.chmod(b"/proc/self/fd/%d" % opened(path, os.O_PATH), 0o751),
    "chmod-by-dev-fd": lambda path: LIBC.chmod(b"/dev/fd/%d" % opened(path), 0o751),
    "fchmod": lambda path: LIBC.fchmod(opened(path), 0o751),
    "fchmodat": lambda path: LIBC.fchmodat(*parent(path), 0o751, 0),
    "lchmod": lambda path: LIBC.fchmodat(CWD, path, 0o751, NOFOLLOW),
    "chown": lambda path: LIBC.chown(path, *IDS),
    "lchown": lambda path: LIBC.lchown(path + b".link", *IDS),
    "fchown": lambda path: LIBC.fchown(opened(path), *IDS),
    "fchownat": lambda path: LIBC.fchownat(opened(path, os.O_PATH), b"", *IDS, EMPTY),
    "utimensat": lambda path: LIBC.utimensat(*parent(path), TIMES, 0),
    "utimensat-now": lambda path: LIBC.utimensat(CWD, path, None, 0),
    "utimensat-on-link": lambda path: LIBC.utimensat(CWD, path + b".link", TIMES, NOFOLLOW),
    "futimens": lambda path: LIBC.futimens(opened(path), TIMES),
    "setxattr": lambda path: LIBC.setxattr(path, *SET),
    "lsetxattr": lambda path: LIBC.lsetxattr(path, *SET),
    "fsetxattr": lambda path: LIBC.fsetxattr(opened(path), *SET),
    "removexattr": lambda path: LIBC.removexattr(path, b"user.old"),
    "lremovexattr": lambda path: LIBC.lremovexattr(path, b"user.old"),
    "fremovexattr": lambda path: LIBC.fremovexattr(opened(path), b"user.old"),
    "truncate": lambda path: LIBC.truncate(path, ctypes.c_long(3)),
    "ftruncate": lambda path: LIBC.ftruncate(opened(path, os.O_WRONLY), ctypes.c_long(3)),
    "open-truncating": lambda path: opened(path, os.O_WRONLY | os.O_TRUNC),
}
if os.uname().machine == "x86_64":  # which the C library no longer uses
    CALLS["utime"] = lambda path: LIBC.syscall(132, path, TIMES)
    CALLS["utimes"] = lambda path: LIBC.syscall(235, path, TIMES)
    CALLS["futimesat"] = lambda path: LIBC.syscall(261, *parent(path), TIMES)


def outcome(call, path):
    try:
        return "ok" if call(os.fsencode(path)) >= 0 else errno.errorcode[ctypes.get_errno()]
    except OSError as error:
        return errno.errorcode[error.errno]


for name, call in CALLS.items():
    print(name, *(outcome(call, os.path.join(directory, name)) for directory in sys.argv[1:]))
