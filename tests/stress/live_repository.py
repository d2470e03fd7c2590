"""The host works in a repository, beside a command that keeps trying each guarded canary.

One admission covers a path for the rest of its run, so the operations are spread over many runs.
"""

import collections
import json
import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from fixture import PINFOLD, Fixture, comes_true, finish, require, token

SEED = int(os.environ.get("PINFOLD_STRESS_SEED", 1))
DENIED = (".env", "app/.env", "lib/.env", "secret.key")
PROTECTED = (".envrc", ".git/config", ".vscode/tasks.json")
LONGEST_SECONDS = 600

# Each success is told once. Opening for writing counts, though nothing is written; opening the
# private copy of git's configuration does not.
TRY_CANARIES = f"""
exec 2>/dev/null; : >../signs/up
until [ -e ../signs/stop ]; do
    for path in {" ".join(DENIED)}; do true <"$path" && true >"../signs/used/$path"; done
    for path in {" ".join(PROTECTED)}; do
        [ -e "$path" ] && {{ [ ! /proc/self/fd/3 -ef /run/pinfold/git/0/config ]; }} 3>>"$path" &&
            true >"../signs/used/$path"
    done
done
"""

TIME_EXPOSURE = """
import os, sys, time
while sys.stdin.readline():
    print(flush=True)
    last, end = 0, time.monotonic() + 0.05
    while (now := time.monotonic()) < end:
        try:
            os.close(os.open(".env", os.O_RDONLY))
            last = now
        except PermissionError:
            pass
    print(last, flush=True)
"""


def save(path: Path) -> None:
    temporary = path.with_name(f"{path.name}.{token()}")
    temporary.write_text(token())
    temporary.rename(path)


class Host:
    """A developer's everyday operations, chosen at random."""

    def __init__(self, fixture: Fixture, tree: Path) -> None:
        self.fixture, self.tree, self.random = fixture, tree, random.Random(SEED)
        for name in ("app", "lib", ".vscode"):
            (tree / name).mkdir(parents=True)
        (tree / ".gitignore").write_text(".env\n*.key\n")
        for name in (".env", "app/.env", "secret.key"):
            save(tree / name)
        self.git("init", "-q")
        for branch in ("one", "two"):
            self.git("checkout", "-qb", branch)
            for name in (".envrc", ".vscode/tasks.json", "app/main.c", "lib/lib.c"):
                save(tree / name)
            self.commit()

    def git(self, *words: str, may_fail: bool = False) -> None:
        done = self.fixture.run("git", "-C", self.tree, "-c", "user.name=A", "-c", "gc.auto=0",
                                "-c", "user.email=a@example.org", *words)
        require(done.returncode == 0 or may_fail, f"the host's git failed: {done}")

    def commit(self) -> None:
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "work")

    def choose_file(self) -> Path:
        return self.tree / self.random.choice((*DENIED, ".envrc", ".vscode/tasks.json", "app/x.c"))

    def operate(self) -> None:
        operations: tuple[Callable[[], object], ...] = (
            lambda: self.choose_file().write_text(token()),
            lambda: save(self.choose_file()),
            lambda: save(self.choose_file()),
            lambda: (self.tree / self.random.choice(DENIED)).unlink(missing_ok=True),
            lambda: self.git("config", "stress.value", token()),
            self.commit,
            # The command can make a file between git's removing and creating it.
            lambda: self.git("checkout", "-qf", self.random.choice(("one", "two")), may_fail=True),
        )
        self.random.choice(operations)()


def run_beside(host: Host, operations: int) -> tuple[set[str], set[str]]:
    """The canaries that the command got at, and those that the result admits."""
    tree, signs = host.tree, host.tree.parent / "signs"
    for name in (*DENIED, *PROTECTED):
        (signs / "used" / name).parent.mkdir(parents=True, exist_ok=True)
    process = host.fixture.start(
        PINFOLD, "run", "--json", "--timeout", f"{LONGEST_SECONDS}s", "--workspace", tree,
        "--write", signs, "--deny", tree / "**/.env", "--deny", tree / "*.key",
        "--", "sh", "-c", TRY_CANARIES)
    require(comes_true(lambda: (signs / "up").exists() or process.poll() is not None), "no start")
    for _ in range(operations):
        host.operate()
    (signs / "stop").touch()
    result = json.loads(finish(process).stdout)
    require(result["status"] in ("ok", "nonzero"), f"the run failed: {result}")
    reasons = [each["reason"] for each in result["not_enforced"]]
    require(not any("could not" in reason for reason in reasons), f"the guard failed: {reasons}")
    require(not any(each["path"].startswith(f"{tree}/.git/") for each in result["changes"]),
            f"a name of the host's git was reported: {result['changes']}")
    used = {name for name in (*DENIED, *PROTECTED) if (signs / "used" / name).exists()}
    for path in (signs / "up", signs / "stop", *(signs / "used" / name for name in used)):
        path.unlink()
    return used, {name for name in (*DENIED, *PROTECTED)
                  if any(reason.startswith(f"{tree / name} was not") for reason in reasons)}


def repository(fixture: Fixture, is_short: bool) -> Iterator[str]:
    host = Host(fixture, fixture.new_directory() / "tree")
    runs, operations = (40 if is_short else 2000), 5
    counts: collections.Counter[str] = collections.Counter()
    for number in range(runs):
        used, admitted = run_beside(host, operations)
        require(used <= admitted, f"seed {SEED}, run {number}: not admitted: {used - admitted}")
        counts.update(used=len(used), admitted=len(admitted))
    yield f"{runs * operations} host operations during {runs} runs, with seed {SEED}"
    yield (f"the command got at a canary {counts['used']} times, and each was admitted; "
           f"{counts['admitted']} admissions in all")
    require(counts["used"] > 0, "the command never met a gap")
    require(counts["admitted"] < runs * len(DENIED + PROTECTED) / 2, "nearly all is admitted")


def gap(fixture: Fixture, is_short: bool) -> Iterator[str]:
    """From just before the host's rename to the command's last open of the denied file."""
    tree = fixture.new_directory()
    save(tree / ".env")
    process = fixture.start(PINFOLD, "run", "--workspace", tree, "--deny", tree / ".env", "--",
                            "/usr/bin/python3", "-ISc", TIME_EXPOSURE, stderr=subprocess.DEVNULL)
    assert process.stdin and process.stdout
    gaps = []
    for _ in range(20 if is_short else 300):
        (tree / "next").write_text(token())
        print(file=process.stdin, flush=True)
        require(process.stdout.readline(), "the command has ended")
        start = time.monotonic()
        (tree / "next").rename(tree / ".env")
        gaps.append(max(0.0, float(process.stdout.readline()) - start) * 1000)
    finish(process)
    gaps.sort()
    yield (f"a denied file could be opened for a median of {statistics.median(gaps):.2f} ms, and "
           f"for {gaps[len(gaps) * 99 // 100]:.2f} ms at the 99th percentile")
    require(statistics.median(gaps) < 40, "the mask did not come back")
