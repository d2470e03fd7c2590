"""Finding the system calls of a run's set-up, and making one fail. See helpers/inject.c."""

import collections
import functools
import json
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from support.harness import ATTEMPT, PINFOLD, put, snapshot, token

SUPERVISOR = "1"
# LeakSanitizer traces the process at exit, and a process can have only one tracer.
NO_LEAK_CHECK = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"}

SEEN_FROM_INSIDE = [
    "/", "/dev", "/proc", "/etc/passwd", "/etc/group", "/proc/keys", "/proc/sys/kernel/hostname",
    "/proc/net/if_inet6", "/proc/1/status",
    *(f"/proc/self/{name}" for name in (
        "status", "mountinfo", "environ", "limits", "cgroup", "uid_map", "gid_map", "cwd", "fd")),
]
# In place of the baseline, whose cache makes the calls differ from run to run.
SYSTEM = ["--no-baseline", *(f"--read-optional={path}" for path in (
    "/usr", "/lib", "/lib64", "/bin", "/etc/passwd", "/etc/group"))]
STABLE_STATUS = re.compile(r"Umask|[UG]id|Groups|NS|Sig(Ign|Cgt)|Cap|NoNewPrivs|Seccomp")


class Call(NamedTuple):
    process: str
    number: int
    name: str
    nth: int  # among the calls with this number in this process

    def __str__(self):
        return f"process {self.process}, call {self.number} ({self.name}) #{self.nth}"


@functools.cache
def is_sanitized():
    return b"__asan_init" in PINFOLD.read_bytes()


def starts_event_loop(name, second_argument):
    return name.startswith(("wait", "epoll")) or (name == "poll" and second_argument > 1)


def stable(lines):
    """A description without what differs from run to run: counters, mount and device numbers."""
    for line in lines:
        path, kind, text = line.split(" ", 2)
        if kind == "line:" and path.endswith("/mountinfo"):
            yield f"{path} {text.split(' ', 3)[3]}"
        elif kind != "line:" or not path.endswith("/status") or STABLE_STATUS.match(text):
            yield line


class Outcome:
    """One traced run."""

    def __init__(self, done):
        self.status = done.returncode
        self.reports = collections.defaultdict(list)
        for kind, words in re.findall(r"^inject: (\w+) (.*)$", done.err, re.MULTILINE):
            self.reports[kind].append(words)
        self.err = re.sub(r"(?m)^inject: .*\n", "", done.err)
        self.result = json.loads(done.out) if done.out else None

    def error(self):
        """Code and message. A failure before the flags have been read cannot know of --json."""
        if self.result is None:
            found = re.search(r"\[(\w+)\]", self.err)
            return found and found[1], self.err
        error = self.result["error"] or {}
        return error.get("code"), error.get("message", "")

    def confinement(self):
        """What the command saw, and what the result says of the run."""
        said = (f"{key}: {value}" for key, value in self.result.items()
                if key not in ("stdout", "usage"))
        return collections.Counter((*stable(self.result["stdout"].splitlines()), *said))


class Scenario:
    """A run with every kind of entry, whose command describes its own confinement."""

    def __init__(self, box, flags):
        self.box = box
        granted = [put(box.outside / name / "file") for name in ("read", "write", "ungranted")]
        denied = [put(box.work / "pinned/twice/secret"), put(box.work / "private/file")]
        # Opening this for writing through /proc/self/fd is stopped by Landlock alone.
        self.kept = box.cleanup.enter_context(put(box.outside / "kept").open()).fileno()
        # The guard mounts a file again if it changed in the clock tick in which planning began.
        time.sleep(0.02)
        self.env = {"SECRET": token(), "UNPASSED": token(), **NO_LEAK_CHECK}
        self.words = (
            PINFOLD, "run", "--json", *flags, *SYSTEM, "--read", ATTEMPT,
            "--read", granted[0].parent, "--write", granted[1].parent,
            "--deny", denied[0], "--deny", "private",
            "--credential", "SECRET", "--keep-fd", self.kept, "--timeout", "1h", "--no-children",
            "--", ATTEMPT, "--describe", *SEEN_FROM_INSIDE, *granted, *denied,
            f"/proc/self/fd/{self.kept}",
        )

    def _run(self, *injection):
        return Outcome(self.box.host(ATTEMPT, "--inject", *injection, *self.words, env=self.env,
                                     pass_fds=[self.kept]))

    def run_failing(self, call):
        return self._run(call.process, call.number, call.nth)

    def run_undisturbed(self):
        """The outcome, and the calls of set-up.

        Set-up begins at the first fcntl, with which main checks its streams; what comes before is
        the C library's. It ends, for each process, with an execve or where its event loop starts.
        """
        outcome = self._run("list", 0, 0)
        assert outcome.status == 0, (outcome.result, outcome.err)
        calls, counts, finished, in_main = [], collections.Counter(), set(), False
        for process, number, name, second_argument in map(str.split, outcome.reports["call"]):
            counts[process, number] += 1
            in_main |= name == "fcntl"
            if starts_event_loop(name, int(second_argument)):
                finished.add(process)
            if in_main and process not in finished:
                calls.append(Call(process, int(number), name, counts[process, number]))
            if name == "execve":
                finished.add(process)
        # Processes interleave differently each time, but each keeps its own order.
        return outcome, sorted(calls, key=lambda call: call.process)

    def host_state(self):
        """The test's files, and the mounts that set-up could leak: on them, or on the root."""
        table = Path("/proc/self/mountinfo").read_text().splitlines()
        mounts = [line for line in table if str(self.box.root) in line or line.split()[4] == "/"]
        return snapshot(self.box.root), mounts
