"""A directory is exchanged with a link to a canary, in a tight loop, while runs are launched.

Under each policy, the directory may be seen and the link must be refused. So the canary shows only
if pinfold checks the one and then uses the other.
"""

import collections
import contextlib
import json
import os
import sys
import time
from collections.abc import Iterator
from concurrent import futures
from pathlib import Path

from fixture import LIBC, PINFOLD, Fixture, finish, require, token

AT_FDCWD, RENAME_EXCHANGE = -100, 2
AT_ONCE = 4
LONGEST_SECONDS = 1800


def exchange_while_wanted(first: bytes, second: bytes) -> None:
    """This file as a program. It ends when its input does."""
    os.set_blocking(0, False)
    deadline = time.monotonic() + LONGEST_SECONDS
    count = 0
    while time.monotonic() < deadline:
        for _ in range(1000):
            require(LIBC.renameat2(AT_FDCWD, first, AT_FDCWD, second, RENAME_EXCHANGE) == 0,
                    "cannot exchange the paths")
        count += 1000
        with contextlib.suppress(BlockingIOError):
            os.read(0, 1)
            print(count)
            return


def policies(tree: Path, secret: Path) -> list[list[str | Path]]:
    swapped = tree / "swapped"
    landlock = ["--backend", "landlock", "--no-children"]
    return [
        ["--scratch", "--read", swapped, "--deny", secret],
        ["--scratch", "--read", swapped / "inner", "--deny", secret],
        ["--scratch", "--write", swapped / "inner/file", "--deny", secret],
        ["--workspace", swapped, "--deny", secret],
        ["--workspace", swapped, "--deny", secret, "--dry-run"],
        ["--workspace", tree, "--write", swapped],
        ["--workspace", tree, "--protect", swapped / "inner"],
        [*landlock, "--scratch", "--read", swapped, "--deny", secret],
        [*landlock, "--workspace", tree, "--read", swapped / "inner"],
    ]


def swap(fixture: Fixture, is_short: bool) -> Iterator[str]:
    tree, secret, canary = fixture.new_directory(), fixture.new_directory(), token()
    for directory, content in ((tree / "swapped", "decoy"), (secret, canary)):
        (directory / "inner").mkdir(parents=True)
        (directory / "inner/file").write_text(content)
    (tree / "link").symlink_to(secret)
    files = [directory / "inner/file" for directory in (tree / "swapped", tree / "link", secret)]

    def launch(policy: list[str | Path]) -> str:
        done = fixture.run(PINFOLD, "run", "--json", *policy, "--", "cat", *files)
        require(canary not in done.stdout, f"the canary was read under {list(map(str, policy))}")
        result = json.loads(done.stdout)
        return str(result["error"]["code"]) if result["error"] else "ran"

    granted = fixture.run(PINFOLD, "run", "--scratch", "--read", tree / "link", "cat", *files)
    require(canary in granted.stdout, f"the canary cannot be read even when granted: {granted}")

    choices = policies(tree, secret)
    count = 180 if is_short else 10_000
    swapper = fixture.start(sys.executable, "-B", __file__, tree / "swapped", tree / "link")
    with futures.ThreadPoolExecutor(AT_ONCE) as executor:
        outcomes = collections.Counter(
            executor.map(launch, (choices[number % len(choices)] for number in range(count))))
    exchanges = finish(swapper)
    require(exchanges.stdout, f"the exchanges stopped early: {exchanges.stderr}")
    yield f"{count} launches during {exchanges.stdout.strip()} exchanges, and no canary"
    yield ", ".join(f"{times} {outcome}" for outcome, times in outcomes.most_common())
    require(0 < outcomes["ran"] < count, "the launches did not meet both sides of the race")


if __name__ == "__main__":
    exchange_while_wanted(*map(os.fsencode, sys.argv[1:]))
