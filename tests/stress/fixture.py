"""Each scenario's own directory and cgroups, and the search for what it left in them.

Other programs may use pinfold meanwhile, so nothing is recognised by its name. A process is ours
because this subreaper adopted it; a file, mount or cgroup because it lies beneath one that we made.
"""

import contextlib
import ctypes
import os
import secrets
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

PINFOLD = os.environ.get("PINFOLD_BIN", str(Path(__file__).resolve().parents[2] / "build/pinfold"))
PATIENCE = 30 * float(os.environ.get("PINFOLD_TEST_SLOWNESS", 1))
# A command that should have been ended outlasts our patience, but not for ever.
LINGER = f"sleep {4 * PATIENCE:.0f}"
BACKENDS = ("namespace", "landlock")

LIBC = ctypes.CDLL(None, use_errno=True)
PR_SET_CHILD_SUBREAPER = 36
WAIT_THIS_THREAD, WAIT_ALL = 0x20000000, 0x40000000


class Fault(Exception):
    """pinfold did something wrong."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise Fault(complaint)


def token() -> str:
    return secrets.token_hex(8)


def comes_true(condition: Callable[[], object], seconds: float = PATIENCE) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            found += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    return found


def descriptor_count(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def reap_orphans() -> None:
    """For the main thread, which orphans are given to. The other threads keep their children."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG | WAIT_THIS_THREAD | WAIT_ALL)[0]:
            pass


def _is_childless() -> bool:
    reap_orphans()
    return not children(os.getpid())


def _end_survivors() -> list[str]:
    """An id cannot be reused before we reap it, so each of these is surely our own child."""
    names = []
    while survivors := children(os.getpid()):
        for pid in survivors:
            names.append(Path(f"/proc/{pid}/comm").read_text().strip())
            os.kill(pid, signal.SIGKILL)
        for pid in survivors:
            os.waitpid(pid, WAIT_ALL)
    return names


@contextlib.contextmanager
def _own_cgroup(controller: str) -> Iterator[Path | None]:
    """Move to a new cgroup beneath our own, if that is on cgroup v1 and we may."""
    rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = next((Path("/sys/fs/cgroup", controller, path[1:])
                for _, names, path in rows if controller in names.split(",")), None)
    if own is None or not os.access(own, os.W_OK):
        yield None
        return
    cgroup = own / f"stress-{token()}"
    cgroup.mkdir()
    try:
        (cgroup / "cgroup.procs").write_text("0")
        yield cgroup
    finally:
        (own / "cgroup.procs").write_text("0")
        for directory, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(directory)


@dataclass
class Fixture:
    top: Path
    cgroups: dict[str, Path]  # by controller; pinfold makes its own beneath these

    @property
    def tmpdir(self) -> Path:
        return self.top / "tmp"

    @property
    def environment(self) -> dict[str, str]:
        return {"PATH": "/usr/bin:/bin", "HOME": str(self.top / "home"), "TMPDIR": str(self.tmpdir)}

    def new_directory(self) -> Path:
        directory = self.top / token()
        directory.mkdir()
        return directory

    def start(self, *argv: str | Path, stdin: int = subprocess.PIPE, stdout: int = subprocess.PIPE,
              stderr: int = subprocess.PIPE) -> "subprocess.Popen[str]":
        return subprocess.Popen(argv, stdin=stdin, stdout=stdout, stderr=stderr, text=True,
                                errors="replace", env=self.environment, cwd=self.top)

    def run(self, *argv: str | Path, stdin: str = "") -> "subprocess.CompletedProcess[str]":
        return finish(self.start(*argv), stdin)

    def allows(self, *flags: str) -> bool:
        return self.run(PINFOLD, "run", "--scratch", *flags, "true").returncode == 0

    def backend_flags(self, backend: str) -> list[str]:
        """Before ABI 6, Landlock cannot hold child processes."""
        flags = ["--backend", backend]
        return flags if self.allows(*flags) else [*flags, "--no-children"]

    def inner_cgroups(self) -> list[Path]:
        return [each for top in self.cgroups.values() for each in top.iterdir() if each.is_dir()]

    def await_processes(self) -> None:
        if not comes_true(_is_childless):
            raise Fault(f"processes are left: {_end_survivors()}")

    def require_clean(self) -> None:
        self.await_processes()
        mounts = Path("/proc/self/mountinfo").read_text().splitlines()
        for kind, left in (("mounts", [line for line in mounts if str(self.top) in line]),
                           ("cgroups", [str(each) for each in self.inner_cgroups()]),
                           ("temporary files", os.listdir(self.tmpdir)),
                           ("files in the home", os.listdir(self.top / "home"))):
            require(not left, f"{len(left)} {kind} are left: {left[:5]}")


def finish(process: "subprocess.Popen[str]", stdin: str = "") -> "subprocess.CompletedProcess[str]":
    """The streams end only when every process that inherited them has closed them."""
    try:
        out, err = process.communicate(stdin, PATIENCE)
    except subprocess.TimeoutExpired:
        what = "it hangs" if process.poll() is None else "its streams stay open after its end"
        process.kill()
        process.wait()
        raise Fault(f"{what}: {process.args!r}") from None
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


@contextlib.contextmanager
def new_fixture() -> Iterator[Fixture]:
    """Fails if the block leaves anything, and removes that in any case."""
    if LIBC.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")
    with contextlib.ExitStack() as stack:
        top = stack.enter_context(tempfile.TemporaryDirectory(prefix="pinfold-stress."))
        cgroups = {name: cgroup for name in ("memory", "pids")
                   if (cgroup := stack.enter_context(_own_cgroup(name)))}
        stack.callback(_end_survivors)
        fixture = Fixture(Path(top).resolve(), cgroups)
        fixture.tmpdir.mkdir()
        (fixture.top / "home").mkdir()
        yield fixture
        fixture.require_clean()
