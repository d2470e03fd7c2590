"""The sweep: one small job for each of many programs, with its status and output compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .inputs import INPUTS
from .runs import Host
from .suite import Outcome, Outcomes, Suite, matches

JOBS = Path(__file__).with_name("jobs")
SECONDS = 120

# Debian's programs, whatever /usr/local has by the same names.
PREAMBLE = "PATH=/usr/sbin:/usr/bin:/sbin:/bin; set -e -o pipefail; "


@dataclass(frozen=True)
class Job:
    package: str  # the program's, then with commas those of any data that the job needs
    program: str
    line: str


def read_jobs(directory: Path = JOBS) -> dict[str, Job]:
    """The jobs by name, which is SUBJECT/PROGRAM."""
    jobs = {}
    for path in sorted(directory.glob("*.txt")):
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if not line or line.startswith("#"):
                continue
            fields = line.split(maxsplit=2)
            if len(fields) != 3:
                raise ValueError(f"{path}:{number}: expected a package, a program and a shell line")
            name = f"{path.stem}/{fields[1]}"
            if name in jobs:
                raise ValueError(f"{path}:{number}: {fields[1]} has a job already")
            jobs[name] = Job(*fields)
    return jobs


class Sweep(Suite):
    name = "sweep"
    must_pass_outside = True

    def __init__(self) -> None:
        self.jobs = read_jobs()

    def packages(self, patterns: Sequence[str]) -> list[str]:
        # A job may use the programs of others, so any choice of jobs needs them all.
        if patterns and not any(matches(name, patterns) for name in self.jobs):
            return []
        return [package for job in self.jobs.values() for package in job.package.split(",")]

    def all_modules(self) -> list[str]:
        return list(self.jobs)

    def run(self, host: Host, configuration: str, module: str,
            cases: Sequence[str] = ()) -> Outcomes:
        command = ["bash", "-c", PREAMBLE + self.jobs[module].line]
        done = host.run(configuration, command, SECONDS, ["--quiet"], INPUTS)
        output = "".join(f"{stream}: {line}\n"
                         for stream, text in (("stdout", done.stdout), ("stderr", done.stderr))
                         if text for line in text.split("\n"))
        reason = f"{done.ending()}\n{done.stderr or done.stdout}" if done.status != 0 else ""
        return {module: Outcome(done.status == 0, output, reason)}
