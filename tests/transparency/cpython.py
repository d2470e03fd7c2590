"""CPython's own suite, as Debian ships it."""

import json
import shutil
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from .runs import TOOLS, Finished, Host
from .suite import Outcome, Outcomes, Suite

RUNNER = Path(__file__).with_name("cpython_runner.py")
MODULE_SECONDS = 900

# The modules that deal with the system. The slowest come first, so that the others overlap them.
SYSTEM_MODULES = [f"test_{name}" for name in """
    multiprocessing_fork signal socket subprocess io eintr
    asyncio.test_events asyncio.test_subprocess asyncio.test_unix_events asyncio.test_sock_lowlevel
    asyncio.test_sendfile asyncio.test_streams asyncio.test_server
    venv tarfile ssl logging threading os posix shutil tempfile pathlib glob filecmp fileio file
    fileinput file_eintr genericpath posixpath stat unicode_file unicode_file_functions mailbox
    mmap fcntl pty openpty resource pwd grp getpass locale time zoneinfo uuid
    platform mimetypes syslog site sysconfig ctypes dbm gzip zipimport zipapp py_compile
    select selectors poll epoll fork1 wait3 wait4 popen thread threadsignals threadedtempfile
    httplib httpservers ftplib smtplib urllib urllib2_localnet wsgiref
""".split()]


def read_records(done: Finished) -> tuple[Outcomes, list[str]]:
    """The outcomes, and the cases that were not reached because one before them ended the run."""
    outcomes: Outcomes = {}
    planned: list[str] = []
    fixture: list[str] = []
    running = None
    for line in done.stdout.split("\n")[:-1]:
        record = json.loads(line)
        planned += record.get("planned", [])
        fixture += record.get("fixture", [])
        running = record.get("started")
        if "ended" in record:
            problems = record["problems"]
            # Where two cases have one name, a failure of either counts.
            if problems or record["ended"] not in outcomes:
                outcomes[record["ended"]] = Outcome(not problems, reason="\n".join(problems))
    ending = f"{done.stderr[-2000:]}\nthe runner ended: {done.ending()}"
    if running:
        outcomes[running] = Outcome(False, reason=ending)
    rest = [case for case in planned if case not in outcomes]
    if running:
        return outcomes, rest
    not_run = Outcome(False, reason="\n".join(fixture) or ending)
    # A module that cannot even be loaded has one failed case, without a name.
    return outcomes | dict.fromkeys(rest if planned else [""], not_run), []


class CPython(Suite):
    name = "cpython"

    def packages(self, patterns: Sequence[str]) -> list[str]:
        return [f"libpython{sysconfig.get_python_version()}-testsuite", "python3-venv", "netbase",
                "tzdata"]

    def prepare(self, host: Host) -> None:
        shutil.copyfile(RUNNER, host.tools / RUNNER.name)

    def all_modules(self) -> list[str]:
        tests = Path(sysconfig.get_path("stdlib"), "test")
        names = [path.stem for path in tests.glob("test_*")
                 if path.suffix == ".py" or (path.is_dir() and path.name != "test_asyncio")]
        names += [f"test_asyncio.{path.stem}" for path in tests.glob("test_asyncio/test_*.py")]
        return SYSTEM_MODULES + sorted(set(names) - set(SYSTEM_MODULES))

    def default_modules(self) -> list[str]:
        return SYSTEM_MODULES

    def run(self, host: Host, configuration: str, module: str,
            cases: Sequence[str] = ()) -> Outcomes:
        outcomes: Outcomes = {}
        while True:
            command = ["/usr/bin/python3", f"{TOOLS}/{RUNNER.name}", module, *cases]
            done = host.run(configuration, command, MODULE_SECONDS, ["--quiet", "--read", TOOLS])
            more, cases = read_records(done)
            outcomes |= more
            if not cases:
                return outcomes
