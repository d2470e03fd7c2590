"""The table of steps. A step returns a line of detail, or raises StepFailed."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import refusals
from .context import ATTEMPT, PINFOLD, PROJECT, Context, StepFailed

# Every step runs once for each, under the account of this name in the guest.
USERS = {"root": "root", "unprivileged": "tester"}

# How much longer than on a real machine the tests wait for things.
SLOWNESS = 5


@dataclass(frozen=True)
class Step:
    summary: str
    run: Callable[[Context], str]
    seconds: int = 120


def unit(context: Context) -> str:
    programs = sorted(Path(PROJECT, "build", "unit").iterdir())
    failed = [program.name for program in programs if context.run(str(program)).returncode != 0]
    if failed or not programs:
        raise StepFailed(f"failed: {', '.join(failed)}" if failed else "there are no unit tests")
    return f"{len(programs)} programs"


def end_to_end(context: Context) -> str:
    done = context.run(
        sys.executable, "-B", "-m", "pytest", "tests/e2e", "-m", "not tools", "-k", context.keyword,
        "-q", "-rfEs", "--durations=10", "-p", "no:cacheprovider",
        environment={
            "PINFOLD_BIN": PINFOLD,
            "PINFOLD_ATTEMPT": ATTEMPT,
            "PINFOLD_TEST_SLOWNESS": str(SLOWNESS),
        },
        capture=False,
    )
    lines = Path(context.log.name).read_text(errors="replace").rstrip().splitlines()
    notable = [line for line in lines if line.startswith(("FAILED ", "ERROR ", "SKIPPED "))]
    detail = "\n    ".join([lines[-1], *notable])
    if done.returncode != 0:
        raise StepFailed(detail)
    return detail


STEPS = {
    "userns-clone-off": Step(
        "refusal with kernel.unprivileged_userns_clone=0", refusals.userns_clone_off
    ),
    "userns-limit-zero": Step(
        "refusal with user.max_user_namespaces=0", refusals.userns_limit_zero
    ),
    "apparmor": Step("refusal under a profile like Ubuntu 24.04's", refusals.apparmor),
    "container-filter": Step(
        "refusal under a seccomp filter like a container's", refusals.container_filter
    ),
    "masked-proc": Step("refusal with parts of /proc mounted over", refusals.masked_proc),
    "unit": Step("the unit tests", unit, seconds=300),
    "e2e": Step("the end-to-end suite, without its `tools` tests", end_to_end, seconds=1800),
}
