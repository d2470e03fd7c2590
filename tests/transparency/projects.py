"""Other projects' own suites, which scripts/transparency.sh builds from Debian's sources."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from .runs import TOOLS, WORKSPACE, Finished, HarnessError, Host
from .suite import Outcome, Outcomes, Suite

SOURCES = Path(__file__).resolve().parents[2] / ".cache/transparency"
MODULE_SECONDS = 900

# These name hosts of the real network.
LIBUV_LEFT_OUT = ("tcp_close_while_connecting|tcp_connect_timeout|udp_connect6?|udp_send_hang_loop|"
                  "udp_multicast_.*|getaddrinfo_fail.*")

# The scripts that lean most on the file system, processes, sockets and terminals.
GIT_SCRIPTS = """
    t0001-init t0004-unwritable t0005-signals t0033-safe-directory t0050-filesystem t0052-simple-ipc
    t0055-beyond-symlinks t0061-run-command t0070-fundamental t0301-credential-cache
    t1301-shared-repo t1304-default-acl t1501-work-tree t2007-checkout-symlink t3700-add
    t5570-git-daemon t5604-clone-reference t5605-clone-local t7001-mv t7006-pager t7300-clean
""".split()


def read_tap(done: Finished) -> Outcomes:
    """From lines such as `not ok 3 - NAME`, and the comments after them."""
    outcomes = {}
    for match in re.finditer(r"^(not )?ok \d+(?: - | )(.*)\n((?:#.*\n)*)", done.stdout, re.M):
        failed, title, comments = match.groups()
        name, *directive = re.split(r"(?i)\s*# (?=skip|todo)", title, maxsplit=1)
        passed = not failed and not directive
        outcomes[name or title] = Outcome(
            passed, reason="" if passed else "".join(directive) or comments)
    return outcomes or {"": Outcome(False, reason=f"{done.stdout}{done.stderr}{done.ending()}")}


class Project(Suite):
    def prepare(self, host: Host) -> None:
        if not (SOURCES / self.name).is_dir():
            raise HarnessError(f"{SOURCES / self.name} is missing: run ./dev transparency")
        shutil.copytree(SOURCES / self.name, host.tools / self.name, symlinks=True,
                        ignore=shutil.ignore_patterns("*.o", "*.a"))

    def run_line(self, host: Host, configuration: str, line: str, *arguments: str) -> Outcomes:
        return read_tap(host.run(configuration, ["sh", "-c", line, "sh", *arguments],
                                 MODULE_SECONDS, ["--quiet", "--read", TOOLS]))


class Libuv(Project):
    name = "libuv"

    def packages(self, patterns: Sequence[str]) -> list[str]:
        return ["dpkg-dev", "gcc", "libc6-dev", "cmake", "ninja-build"]

    def all_modules(self) -> list[str]:
        return ["uv_run_tests"]

    def run(self, host: Host, configuration: str, module: str,
            cases: Sequence[str] = ()) -> Outcomes:
        program = f"{TOOLS}/libuv/build/uv_run_tests_a"
        names = '"$@"' if cases else f"$({program} --list | grep -o '^[^ ]*' | grep -vxE \"$skip\")"
        line = (f"skip='{LIBUV_LEFT_OUT}'; mkdir test; cp -r {TOOLS}/libuv/test/fixtures test; "
                f'for name in {names}; do {program} "$name"; done')
        return self.run_line(host, configuration, line, *cases)


class Git(Project):
    """Tests the installed git, with the helper programs of its source."""

    name = "git"

    def packages(self, patterns: Sequence[str]) -> list[str]:
        return ["dpkg-dev", "gcc", "libc6-dev", "make", "zlib1g-dev", "git", "acl",
                "libio-pty-perl"]

    def all_modules(self) -> list[str]:
        return sorted(path.stem for path in (SOURCES / "git/t").glob("t[0-9]*.sh"))

    def default_modules(self) -> list[str]:
        return GIT_SCRIPTS

    def run(self, host: Host, configuration: str, module: str,
            cases: Sequence[str] = ()) -> Outcomes:
        # A script's cases build on each other, so it always runs whole.
        line = (f"cd {TOOLS}/git/t && GIT_TEST_INSTALLED=/usr/bin GIT_TEST_CHAIN_LINT=0 "
                f"TEST_OUTPUT_DIRECTORY={WORKSPACE} sh ./{module}.sh")
        return {f"{module}: {name}" if name else "": outcome
                for name, outcome in self.run_line(host, configuration, line).items()}
