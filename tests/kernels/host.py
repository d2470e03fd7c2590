"""Commands on the host, and the parts of ./dev that the rig shares."""

import shlex
import subprocess
import sys
from pathlib import Path

from guests import PROJECT


class RigError(Exception):
    """The rig could not do its job, which says nothing about pinfold."""


def say(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


def output_of(*argv: str | Path, cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    done = subprocess.run(argv, cwd=cwd, input=stdin, capture_output=True)
    if done.returncode != 0:
        said = (done.stdout[-2000:] + done.stderr).decode(errors="replace")
        raise RigError(f"failed: {shlex.join(map(str, argv))}\n{said}")
    return done.stdout


def dev_function(name: str, *arguments: str) -> bytes:
    """Call a shell function of scripts/lib/, and return what it prints on stdout."""
    library = PROJECT / "scripts" / "lib" / "common.sh"
    done = subprocess.run(
        ["bash", "-c", '. "$1"; "${@:2}"', "dev", library, name, *arguments],
        stdout=subprocess.PIPE,
    )
    if done.returncode != 0:
        raise RigError(f"failed: {shlex.join([name, *arguments])}")
    return done.stdout
