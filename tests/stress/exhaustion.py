"""Running out of something gives a refusal that names it, wherever in set-up that happens.

Each allowance grows from nothing until the run succeeds, so that every step that takes more is the
first to fail once. Only limits of our own are reached, never the host's.
"""

import json
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence

from fixture import PINFOLD, Fault, Fixture, require, token

POLICIES = {
    "namespace": ["--backend", "namespace"],
    "landlock": ["--backend", "landlock", "--no-children"],
    "allow-list": ["--allow-host", "unused.invalid"],
    "dry run": ["--dry-run"],
}
NAMESPACES = ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")
PAGE = os.sysconf("SC_PAGE_SIZE")

Prefix = Callable[[int], Sequence[str]]


def is_refusal(done: "subprocess.CompletedProcess[str]", mark: str, cause: str) -> bool:
    """False for a success. Anything that is neither is a fault."""
    try:
        result = json.loads(done.stdout)
    except ValueError:
        # Without memory there may be no result, but there must be a message.
        require(done.returncode == 125 and re.search(cause, done.stderr),
                f"exit status {done.returncode}, no result, and {done.stderr!r}")
        return True
    if result["status"] == "ok":
        require(result["stdout"] == f"{mark}\n" and done.returncode == 0, f"wrong: {result}")
        return False
    error = result["error"]
    if error is None:
        # The command inherits the limit, and so may be the one to meet it.
        require("self_check" in result["enforced"], f"it ran unchecked: {result}")
        return True
    require(done.returncode == 125, f"exit status {done.returncode} with {error}")
    require(re.search(cause, f"{error['message']} {error['hint']}"), f"no cause in {error}")
    require(not result["stdout"] or error["code"] == "supervision_failed", f"it ran: {result}")
    return True


def sweep(fixture: Fixture, name: str, flags: Sequence[str], prefix: Prefix,
          allowances: Iterable[int], cause: str) -> str:
    workspace = fixture.new_directory()
    for refusals, allowance in enumerate(allowances):
        mark = token()
        done = fixture.run(*prefix(allowance), PINFOLD, "run", "--json", "--workspace", workspace,
                           *flags, "--", "echo", mark)
        try:
            was_refused = is_refusal(done, mark, cause)
            fixture.await_processes()
        except Fault as fault:
            raise Fault(f"{name}, with {allowance}: {fault}") from None
        if not was_refused:
            require(refusals > 0, f"{name}: the limit never bound")
            return f"{name}: runs with {allowance}, refused {refusals} times below that"
    raise Fault(f"{name}: no allowance was enough; the last gave {done.stdout or done.stderr}")


def descriptors(fixture: Fixture, _: bool) -> Iterator[str]:
    cause = "Too many open files|descriptor"
    for name, flags in POLICIES.items():
        yield sweep(fixture, name, flags, lambda most: ["prlimit", f"--nofile={most}"],
                    range(4, 200), cause)


def processes(fixture: Fixture, _: bool) -> Iterator[str]:
    def by_rlimit(most: int) -> list[str]:
        """In a new user namespace, the user's other processes do not count."""
        return ["unshare", "--map-current-user", "prlimit", f"--nproc={most}"]

    def by_cgroup(most: int) -> list[str]:
        cgroup = fixture.cgroups["pids"] / "few"
        cgroup.mkdir(exist_ok=True)
        (cgroup / "pids.max").write_text(str(most))
        return ["sh", "-c", 'echo 0 >"$0/tasks" && exec "$@"', str(cgroup)]

    has_cgroup = "pids" in fixture.cgroups
    if os.geteuid() == 0 and not has_cgroup:
        yield "not tried: only a cgroup binds root, and there is no cgroup v1 to write"
        return
    for name, flags in POLICIES.items():
        yield sweep(fixture, name, flags, by_cgroup if has_cgroup else by_rlimit, range(1, 20),
                    "temporarily unavailable|processes")
    if has_cgroup:
        (fixture.cgroups["pids"] / "few").rmdir()


def namespaces(fixture: Fixture, _: bool) -> Iterator[str]:
    for kind in NAMESPACES:
        setting = f"max_{kind}_namespaces"

        def limited(most: int) -> list[str]:
            """Each user namespace has these settings for itself."""
            return ["unshare", "--map-root-user", "sh", "-c",
                    f'echo {most} >/proc/sys/user/{setting} && exec "$@"', "sh"]

        yield sweep(fixture, setting, [], limited, range(200), f"{setting}|limit on namespaces")


def memory(fixture: Fixture, is_short: bool) -> Iterator[str]:
    def limited(kib: int) -> list[str]:
        return ["prlimit", f"--data={kib * 1024}"]

    step = 128 if is_short else 8
    # With less, the kernel or the C library gives up before pinfold's first instruction.
    least = next(kib for kib in range(step, 65536, step)
                 if fixture.run(*limited(kib), PINFOLD, "--version").returncode == 0)
    for name, flags in POLICIES.items():
        yield sweep(fixture, f"{name} (KiB)", flags, limited, range(least, 65536, step), "memory")

    if fixture.allows("--memory", "32M"):
        hog = ["dd", "if=/dev/zero", "of=/dev/null", "bs=256M", "count=1"]
        done = fixture.run(PINFOLD, "run", "--json", "--scratch", "--memory", "32M", *hog)
        require(json.loads(done.stdout)["limit"] == "memory", f"--memory gave {done.stdout}")
        yield "a command that outgrows --memory is reported as such"
    else:
        yield "not run: the check of --memory, which needs a usable memory cgroup"


def disk(fixture: Fixture, _: bool) -> Iterator[str]:
    small = str(fixture.tmpdir)

    def with_free(pages: int) -> list[str]:
        """A tmpfs of size 0 would have no limit, so one more page is made and filled."""
        return ["bwrap", "--dev-bind", "/", "/", "--size", str((pages + 1) * PAGE), "--tmpfs",
                small, "sh", "-c", 'echo >"$0/filler" && exec "$@"', small]

    yield sweep(fixture, "stage (pages)", ["--stage", f"{small}/stage"], with_free, range(64),
                "No space left")

    run = [PINFOLD, "run", "--scratch"]
    redirect = ["sh", "-c", 'exec "$@" >"$0/out"', small]
    for name, argv in {
        "--report": [*run, "--report", f"{small}/report", "true"],
        "--json": [*redirect, *run, "--json", "true"],
        "--max-output": [*redirect, *run, "--max-output", "1M", "echo"],
    }.items():
        full, roomy = fixture.run(*with_free(0), *argv), fixture.run(*with_free(8), *argv)
        require(full.returncode != 0 and "No space left" in full.stderr, f"disk full: {full}")
        require(roomy.returncode == 0, f"disk not full: {roomy}")
        yield f"{name}: exits {full.returncode} and names the full disk"
