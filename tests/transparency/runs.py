"""Running one command as an ordinary user, outside the sandbox or inside it.

Each run has namespaces of its own, so runs can share a path and a port and still go side by side,
and a run outside the sandbox reaches no network, daemon or process of the host.
"""

import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

USER = "tester"
HOME = f"/home/{USER}"
WORKSPACE = f"{HOME}/work"
TOOLS = "/home/tools"  # pinfold, and the files that a suite shares between its runs

OUTSIDE = "outside"
CONFIGURATIONS: dict[str, list[str]] = {
    "default": [],
    "landlock": ["--backend", "landlock"],
    "stage": ["--stage", f"{HOME}/stage"],
}

# What pinfold sets or passes on, so that the command gets the same without any flag.
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": HOME, "USER": USER, "LOGNAME": USER, "LANG": "C.UTF-8", "TERM": "xterm",
}

UNSHARE = ["setpriv", "--pdeathsig=KILL",
           "unshare", "--mount", "--net", "--ipc", "--uts", "--pid", "--mount-proc", "--kill-child"]
INPUT_TIME = 1_600_000_000


class HarnessError(Exception):
    """Nothing can be concluded about pinfold from this run."""


@dataclass(frozen=True)
class Finished:
    status: int | None  # None after a timeout
    stdout: str
    stderr: str

    def ending(self) -> str:
        return "timed out" if self.status is None else f"status {self.status}"


class Host:
    """What all runs share, in `directory`: pinfold, the suites' files and the user's account."""

    def __init__(self, directory: Path, pinfold: Path, user_id: int) -> None:
        self.directory = directory
        self.user_id = user_id
        self.running: set[subprocess.Popen[bytes]] = set()
        self.stopped = False
        self.lock = threading.Lock()  # of those two
        self.tools = directory / "tools"
        self.tools.mkdir()
        shutil.copyfile(pinfold, self.tools / "pinfold")
        (self.tools / "pinfold").chmod(0o755)
        for name, entry in (("passwd", f"{USER}:x:{user_id}:{user_id}::{HOME}:/bin/bash\n"),
                            ("group", f"{USER}:x:{user_id}:\n")):
            (directory / name).write_text(Path("/etc", name).read_text() + entry)

    def run(self, configuration: str, command: Sequence[str], seconds: float,
            flags: Sequence[str] = (), inputs: Mapping[str, str] | None = None) -> Finished:
        """Run `command` in a new workspace that holds `inputs`. `flags` are for pinfold."""
        if configuration != OUTSIDE:
            command = [f"{TOOLS}/pinfold", "run", *CONFIGURATIONS[configuration], *flags, "--",
                       *command]
        directory = Path(tempfile.mkdtemp(dir=self.directory))
        try:
            self._make_directories(directory, inputs or {})
            return self._run_isolated(directory, command, seconds)
        finally:
            # Some tests leave trees that are too deep for shutil.rmtree.
            subprocess.run(["rm", "-rf", "--one-file-system", directory], check=True)

    def stop(self) -> None:
        """End the runs under way, and refuse further ones."""
        with self.lock:
            self.stopped = True
            for process in self.running:
                process.kill()

    def _make_directories(self, directory: Path, inputs: Mapping[str, str]) -> None:
        workspace = directory / WORKSPACE.lstrip("/")
        workspace.mkdir(parents=True)
        (directory / TOOLS.lstrip("/")).mkdir()
        for name, text in inputs.items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_text(text, encoding="utf-8")
        for path in (workspace.parent, *workspace.parent.rglob("*")):
            os.chown(path, self.user_id, self.user_id)
            os.utime(path, (INPUT_TIME, INPUT_TIME))
        for name in ("tmp", "var-tmp"):
            (directory / name).mkdir()
            (directory / name).chmod(0o1777)
        binds = {
            "/etc/passwd": self.directory / "passwd", "/etc/group": self.directory / "group",
            "/home": directory / "home", TOOLS: self.tools,
            "/tmp": directory / "tmp", "/var/tmp": directory / "var-tmp",
        }
        (directory / "fstab").write_text(
            "run /run tmpfs mode=755\nshm /dev/shm tmpfs mode=1777\n"
            + "".join(f"{source} {target} none bind\n" for target, source in binds.items()))

    def _start(self, directory: Path, command: Sequence[str]) -> subprocess.Popen[bytes]:
        script = Path(__file__).resolve().with_name("isolate.sh")
        with self.lock:
            if self.stopped:
                raise HarnessError("stopped")
            process = subprocess.Popen(
                [*UNSHARE, "sh", script, str(self.user_id), *command],
                cwd=directory, env=ENVIRONMENT, start_new_session=True,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            self.running.add(process)
        return process

    def _run_isolated(self, directory: Path, command: Sequence[str], seconds: float) -> Finished:
        process = self._start(directory, command)
        for pipe in (process.stdin, process.stdout, process.stderr):
            assert pipe is not None
            os.fchown(pipe.fileno(), self.user_id, self.user_id)  # or /dev/stdout would not open
        status: int | None = None
        try:
            stdout, stderr = process.communicate(timeout=seconds)
            status = process.returncode
        except subprocess.TimeoutExpired:
            process.kill()
            stdout, stderr = process.communicate()
        with self.lock:
            self.running.remove(process)
            if self.stopped:
                raise HarnessError("stopped")
        return Finished(status, stdout.decode(errors="backslashreplace"),
                        stderr.decode(errors="backslashreplace"))
