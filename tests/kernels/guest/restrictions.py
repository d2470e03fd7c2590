"""The ways in which hosts refuse user namespaces. Only ever for a guest: some are system-wide."""

import ctypes
import errno
import os
import platform
import struct
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

CLONE_NEWNS = 0x00020000
CLONE_NEW_ANY = 0x7E020000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 22, 2

# Ubuntu 24.04 lets the namespace be made, and then denies every capability in it. Debian's kernels
# lack that switch, so this profile denies them from the start.
APPARMOR_PROFILE = "unprivileged_userns"
APPARMOR_RULES = "file, mount, umount, pivot_root, network, signal, ptrace, unix, deny capability,"


def libc(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


@contextmanager
def kernel_setting(path: Path, value: str) -> Iterator[None]:
    before = path.read_text()
    path.write_text(value)
    try:
        yield
    finally:
        path.write_text(before)


def sysctl(name: str, value: str) -> AbstractContextManager[None]:
    return kernel_setting(Path("/proc/sys", *name.split(".")), value)


def load_apparmor_profile() -> None:
    profile = f"profile {APPARMOR_PROFILE} flags=(attach_disconnected) {{ {APPARMOR_RULES} }}"
    subprocess.run(
        ["apparmor_parser", "--config-file=/dev/null", "--replace", "--skip-cache"],
        input=profile, text=True, check=True,
    )


def enter_apparmor_profile() -> None:
    """Takes effect at this process's next exec."""
    Path("/proc/self/attr/apparmor/exec").write_text(f"exec {APPARMOR_PROFILE}")


def enter_container_filter() -> None:
    """Refuse new namespaces to this process, with the errors of Docker's default profile."""
    clone, unshare = {"x86_64": (56, 272), "aarch64": (220, 97)}[platform.machine()]
    clone3 = 435
    load, if_equal, if_any_bit, finish = 0x20, 0x15, 0x45, 0x06
    number, first_argument = 0, 16
    allow, fail_with = 0x7FFF0000, 0x00050000
    program = [  # operation, instructions to skip if true, and if false, operand
        (load, 0, 0, number),
        (if_equal, 0, 1, clone3),
        (finish, 0, 0, fail_with | errno.ENOSYS),
        (if_equal, 3, 0, unshare),
        (if_equal, 0, 3, clone),
        (load, 0, 0, first_argument),
        (if_any_bit, 0, 1, CLONE_NEW_ANY),
        (finish, 0, 0, fail_with | errno.EPERM),
        (finish, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    libc("prctl", PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), header)


def enter_masked_proc() -> None:
    """Give this process a /proc with files mounted over, as container engines do."""
    libc("unshare", CLONE_NEWNS)
    libc("mount", None, b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None)
    for path in (b"/proc/kcore", b"/proc/keys", b"/proc/timer_list"):
        libc("mount", b"/dev/null", path, None, ctypes.c_ulong(MS_BIND), None)
