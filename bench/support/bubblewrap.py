"""The bubblewrap command line that its users would write for a pinfold policy.

Bubblewrap gets the cheaper job: a few of the system's paths in place of pinfold's baseline, no
private directory but /tmp, no seccomp filter, and no check afterwards.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import PurePosixPath

from . import PINFOLD
from .timing import ENVIRONMENT

ISOLATION = [
    "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--clearenv",
]

SYSTEM = [
    "/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/group", "/etc/ld.so.cache",
    "/etc/passwd", "/etc/ssl/certs",
]

# Bubblewrap fills these trees itself, so the plan's entries within them are left out.
OWN_TREES = {"/dev": "--dev", "/proc": "--proc"}


def entry_arguments(entry: dict[str, str]) -> list[str]:
    path = entry["path"]
    match entry["kind"]:
        case "bind" | "pin":
            return [{"read": "--ro-bind", "write": "--bind"}[entry["access"]], path, path]
        case "device":
            return ["--dev-bind", path, path]
        case "link":
            return ["--symlink", entry["target"], path]
        case "directory":
            return ["--dir", path]
        case "tmpfs":
            return ["--tmpfs", path]
        case "mask" | "cover":
            return ["--tmpfs", path] if os.path.isdir(path) else ["--ro-bind", os.devnull, path]
    raise SystemExit(f"no bubblewrap equivalent for the plan's entry {entry}")


def equivalent_of(policy: Sequence[str], cwd: str) -> list[str]:
    """Bubblewrap and its options for the grants of these flags."""
    program = shutil.which("bwrap")
    if program is None:
        raise SystemExit("bwrap is not on PATH")
    flags = ["--no-baseline", *(f"--read-optional={path}" for path in SYSTEM), *policy]
    plan = json.loads(subprocess.check_output([PINFOLD, "plan", "--json", *flags], env=ENVIRONMENT))
    argv = [program, *ISOLATION]
    for tree, option in OWN_TREES.items():
        argv += [option, tree]
    for entry in plan["entries"]:
        path = PurePosixPath(entry["path"])
        is_private = entry["kind"] in ("file", "tmpfs") and entry["path"] != "/tmp"
        if not is_private and not any(path.is_relative_to(tree) for tree in OWN_TREES):
            argv += entry_arguments(entry)
    return [*argv, "--remount-ro", "/", "--chdir", cwd]
