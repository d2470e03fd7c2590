"""Stages on a kernel whose overlay features are all on by default. Only ever for a guest."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .context import PINFOLD, Context, StepFailed

FEATURES = ("index", "metacopy", "nfs_export", "redirect_dir", "xino_auto")

# The tree changes between the two runs, which some of the features forbid.
TWO_RUNS = f"""
cd "$(mktemp -d -p /var/tmp)" && mkdir work && cd work && echo one > kept &&
{PINFOLD} run --stage ../stage sh -c 'echo two >> kept' && echo three > new &&
{PINFOLD} run --stage ../stage cat kept new && cat kept
"""


@contextmanager
def all_features_on() -> Iterator[None]:
    paths = [Path("/sys/module/overlay/parameters", name) for name in FEATURES]
    before = {path: path.read_text() for path in paths}
    try:
        for path in paths:
            path.write_text("Y")
        yield
    finally:
        for path, value in before.items():
            path.write_text(value)


def kernel_remarks() -> list[str]:
    log = subprocess.run(["dmesg"], stdout=subprocess.PIPE, text=True, check=True).stdout
    return [line for line in log.splitlines() if "overlayfs:" in line]


def stage_twice(context: Context) -> None:
    done = context.run("sh", "-c", TWO_RUNS)
    if done.stdout != "one\ntwo\nthree\none\n":
        raise StepFailed(f"the runs printed {done.stdout!r} and {done.stderr!r}")


def defaults(context: Context) -> str:
    stage_twice(context)  # which loads the module
    known = kernel_remarks()
    with all_features_on():
        stage_twice(context)
    remarks = [line for line in kernel_remarks() if line not in known]
    if remarks:
        raise StepFailed("\n    ".join(remarks))
    return "the same result, and nothing in the kernel's log"
