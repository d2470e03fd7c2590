"""What the harness needs of a suite."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .runs import Host


@dataclass(frozen=True)
class Outcome:
    """Of one case. Inside, it must have passed, with the same `output` as outside."""

    passed: bool
    output: str = ""
    reason: str = ""  # why it did not pass


Outcomes = dict[str, Outcome]


class Suite(ABC):
    """A suite is a list of modules. A module is run by one command, and has one or more cases."""

    name: str
    must_pass_outside = False

    @abstractmethod
    def packages(self, patterns: Sequence[str]) -> list[str]:
        """The Debian packages that the modules which match `patterns` need."""

    def prepare(self, host: Host) -> None:
        """Put what the runs share in `host.tools`."""

    @abstractmethod
    def all_modules(self) -> list[str]:
        """Called only after `prepare`."""

    def default_modules(self) -> list[str]:
        return self.all_modules()

    @abstractmethod
    def run(self, host: Host, configuration: str, module: str,
            cases: Sequence[str] = ()) -> Outcomes:
        """Run the module: at least its `cases`, or all of it if there are none."""


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
