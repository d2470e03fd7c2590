"""Stages on a kernel whose overlay features are all on by default. Only ever for a guest."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

from .context import PINFOLD, Context, StepFailed
from .restrictions import kernel_setting

FEATURES = ("index", "metacopy", "nfs_export", "redirect_dir", "xino_auto")

# The tree changes between the two runs, which some of the features forbid.
TWO_RUNS = f"""
cd "$(mktemp -d -p /var/tmp)" && mkdir work && cd work && echo one > kept &&
{PINFOLD} run --stage ../stage sh -c 'echo two >> kept' && echo three > new &&
{PINFOLD} run --stage ../stage cat kept new && cat kept
"""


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
    with ExitStack() as settings:
        for name in FEATURES:
            settings.enter_context(
                kernel_setting(Path("/sys/module/overlay/parameters", name), "Y")
            )
        stage_twice(context)
    remarks = [line for line in kernel_remarks() if line not in known]
    if remarks:
        raise StepFailed("\n    ".join(remarks))
    return "the same result, and nothing in the kernel's log"
