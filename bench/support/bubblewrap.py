"""The bubblewrap command line that builds the same root as a pinfold plan.

Where the two differ, bubblewrap gets the cheaper job: it loads no seccomp filter, checks nothing
afterwards, and its generated files are empty.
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

# Bubblewrap fills these trees itself, so the plan's entries within them are left out.
OWN_TREES = {"/dev": "--dev", "/proc": "--proc"}


def empty_source() -> str:
    """A descriptor for --file, which closes each one that it reads."""
    descriptor = os.open(os.devnull, os.O_RDONLY)
    os.set_inheritable(descriptor, True)
    return str(descriptor)


def entry_arguments(entry: dict[str, str]) -> list[str]:
    path = entry["path"]
    match entry["kind"]:
        case "bind" | "pin":
            return [{"read": "--ro-bind", "write": "--bind"}[entry["access"]], path, path]
        case "device":
            return ["--dev-bind", path, path]
        case "link":
            return ["--symlink", entry["target"], path]
        case "file":
            return ["--file", empty_source(), path]
        case "directory":
            return ["--dir", path]
        case "tmpfs":
            return ["--tmpfs", path]
        case "mask" | "cover":
            return ["--tmpfs", path] if os.path.isdir(path) else ["--ro-bind", os.devnull, path]
    raise SystemExit(f"no bubblewrap equivalent for the plan's entry {entry}")


def equivalent_of(policy: Sequence[str], cwd: str) -> list[str]:
    """Bubblewrap and its options for the root that pinfold builds from these flags."""
    program = shutil.which("bwrap")
    if program is None:
        raise SystemExit("bwrap is not on PATH")
    plan = json.loads(
        subprocess.check_output([PINFOLD, "plan", "--json", *policy], env=ENVIRONMENT)
    )
    argv = [program, *ISOLATION]
    for tree, option in OWN_TREES.items():
        argv += [option, tree]
    for entry in plan["entries"]:
        path = PurePosixPath(entry["path"])
        if not any(path.is_relative_to(tree) for tree in OWN_TREES):
            argv += entry_arguments(entry)
    return [*argv, "--remount-ro", "/", "--chdir", cwd]
