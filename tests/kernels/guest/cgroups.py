"""Limits on cgroup v2, in each place that pinfold can be started from. Only ever for a guest."""

import json
import os
import secrets
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .context import PINFOLD, Context, StepFailed

ROOT = Path("/sys/fs/cgroup")
LIMITS = ("--memory", "32M", "--pids", "20", "--cpus", "1")
HOG = ("dd", "if=/dev/zero", "of=/dev/null", "count=1", "bs=64M")

# The shell stays, so that pinfold is not alone in its cgroup.
IN_COMPANY = ("sh", "-c", '"$@"; exit $?', "sh")


def expect(holds: object, what: str) -> None:
    if not holds:
        raise StepFailed(f"expected {what}")


def children(cgroup: Path) -> list[Path]:
    return sorted(path for path in cgroup.iterdir() if path.is_dir())


def delegate(context: Context, parent: Path = ROOT, suffix: str = "") -> Path:
    """A new cgroup that has the controllers and belongs to the step's user."""
    (parent / "cgroup.subtree_control").write_text("+memory +pids +cpu")
    cgroup = parent / (secrets.token_hex(4) + suffix)
    cgroup.mkdir()
    for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
        os.chown(cgroup / name, context.account.pw_uid, context.account.pw_gid)
    return cgroup


def joining(cgroup: Path) -> Callable[[], None]:
    def join() -> None:
        (cgroup / "cgroup.procs").write_text("0")

    return join


def run_from(context: Context, cgroup: Path, *words: str, via: tuple[str, ...] = ()) -> Any:
    argv = (*via, PINFOLD, "run", "--json", "--scratch", *words)
    return json.loads(context.run(*argv, restrict=joining(cgroup)).stdout)


def expect_refusal(result: Any, reason: str) -> None:
    error = result["error"] or {}
    expect(error.get("code") == "limit_unenforceable" and reason in error["message"],
           f"a refusal that says '{reason}'")


def alone_it_moves_to_a_leaf_and_back(context: Context) -> None:
    own = delegate(context)
    expect(run_from(context, own, *LIMITS, *HOG)["limit"] == "memory", "the memory limit")
    expect(not children(own), "no cgroup to be left")
    expect(not (own / "cgroup.subtree_control").read_text().strip(), "the controllers off again")


def in_company_it_goes_beside_unless_that_escapes_a_limit(context: Context) -> None:
    top = delegate(context)
    own = top / "shell"
    own.mkdir()
    result = run_from(context, own, *LIMITS, *HOG, via=IN_COMPANY)
    expect(result["limit"] == "memory" and children(top) == [own], "a limit, and nothing left")
    (own / "cpu.max").write_text("90000")
    expect_refusal(run_from(context, own, *LIMITS, "true", via=IN_COMPANY), "escape its cpu.max")


def a_controller_that_was_not_delegated_is_refused(context: Context) -> None:
    top = delegate(context)
    own = delegate(context, top)
    (top / "cgroup.subtree_control").write_text("-cpu")
    (own / "pids.max").write_text("100")
    expect_refusal(run_from(context, own, *LIMITS, "true"), "not given the cpu controller")
    expect(run_from(context, own, "--memory", "32M", "true")["status"] == "ok", "memory to work")


def a_unit_that_systemd_keeps_is_left_alone(context: Context) -> None:
    own = delegate(context, delegate(context, suffix=".slice"), ".service")
    (own / "pids.max").write_text("100")
    expect_refusal(run_from(context, own, *LIMITS, "true"), f"has not delegated {own}")
    os.setxattr(own, "user.delegate", b"1")
    expect(run_from(context, own, *LIMITS, "true")["status"] == "ok", "a marked unit to be used")


def a_kill_for_an_ancestor_is_not_the_limit(context: Context) -> None:
    own = delegate(context)
    (own / "memory.max").write_text("32M")
    result = run_from(context, own, "--memory", "512M", *HOG)
    expect((result["status"], result["signal"]) == ("signaled", 9), "a plain SIGKILL")


@contextmanager
def swap() -> Iterator[None]:
    subprocess.run("modprobe zram && echo 256M > /sys/block/zram0/disksize && "
                   "mkswap -q /dev/zram0 && swapon /dev/zram0", shell=True, check=True)
    try:
        yield
    finally:
        subprocess.run("swapoff /dev/zram0; echo 1 > /sys/block/zram0/reset", shell=True)


def swap_is_no_way_round_the_limit(context: Context) -> None:
    bare, own = delegate(context), delegate(context)
    (bare / "memory.max").write_text("32M")
    with swap():
        expect(run_from(context, bare, *HOG)["status"] == "ok", "swap to get round memory.max")
        expect(run_from(context, own, *LIMITS, *HOG)["limit"] == "memory", "the memory limit")


def only_its_own_stale_cgroups_are_swept(context: Context) -> None:
    top = delegate(context)
    own = delegate(context, top)
    stale, foreign, namesake = (top / f"pinfold-{end}" for end in ("0" * 16, "1" * 16, "mine"))
    for path, owner in ((stale, context.account.pw_uid), (foreign, 2000),
                        (namesake, context.account.pw_uid)):
        path.mkdir()
        os.chown(path, owner, -1)
    run_from(context, own, *LIMITS, "true", via=IN_COMPANY)
    expect(children(top) == sorted([own, foreign, namesake]), "the stale one alone to go")


def a_dry_run_takes_its_cleaner_along(context: Context) -> None:
    own = delegate(context)
    argv = ("sh", "-c", 'cd "$(mktemp -d)" && exec "$@"', "sh", PINFOLD, "run", "--json",
            "--dry-run", *LIMITS, *HOG)
    result = json.loads(context.run(*argv, restrict=joining(own)).stdout)
    expect(result["limit"] == "memory" and not children(own), "a limit, and nothing left")
    expect(not (own / "cgroup.subtree_control").read_text().strip(), "the controllers off again")


def a_server_shares_its_place_with_its_workers(context: Context) -> None:
    own = delegate(context)
    requests = "\n".join(json.dumps({"id": number, "argv": HOG}) for number in range(3))
    script = f'exec "$@" <<END\n{requests}\nEND'
    done = context.run("sh", "-c", script, "sh", PINFOLD, "serve", "--pool", "2", *LIMITS,
                       restrict=joining(own))
    limits = [json.loads(line)["limit"] for line in done.stdout.splitlines()]
    expect(limits == ["memory"] * 3 and not children(own), "three limits, and nothing left")
    expect(not (own / "cgroup.subtree_control").read_text().strip(), "the controllers off again")


CASES = (
    a_dry_run_takes_its_cleaner_along,
    a_server_shares_its_place_with_its_workers,
    alone_it_moves_to_a_leaf_and_back,
    in_company_it_goes_beside_unless_that_escapes_a_limit,
    a_controller_that_was_not_delegated_is_refused,
    a_unit_that_systemd_keeps_is_left_alone,
    a_kill_for_an_ancestor_is_not_the_limit,
    swap_is_no_way_round_the_limit,
    only_its_own_stale_cgroups_are_swept,
)


def placement(context: Context) -> str:
    failures = []
    for case in CASES:
        try:
            case(context)
        except StepFailed as failure:
            failures.append(f"{case.__name__}: {failure}")
    if failures:
        raise StepFailed("\n    ".join(failures))
    return f"{len(CASES)} cases"
