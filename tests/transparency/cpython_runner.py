"""cpython_runner.py MODULE [CASE...]: run a module of CPython's suite, or those of its cases.

Prints a JSON line with the cases that it will run, then one as each case starts and ends, so that a
crash or a hang loses only that case. This file is copied to where the sandbox can read it.
"""

import faulthandler
import importlib
import json
import os
import sys
import unittest
from collections.abc import Iterator
from typing import Any, TextIO

CASE_SECONDS = 120

# No network namespace confines the vsock that this one connects to.
NEVER_RUN = ".ThreadedVSOCKSocketStreamTest."


class Reporter(unittest.TestResult):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self.stream = stream
        self.pid = os.getpid()

    def report(self, **record: Any) -> None:
        if os.getpid() == self.pid:  # not a test's forked child
            print(json.dumps(record), file=self.stream, flush=True)

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        faulthandler.dump_traceback_later(CASE_SECONDS, exit=True, file=2)
        self.report(started=test.id())

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        self.report(ended=test.id(), problems=self.take_problems())

    def take_problems(self) -> list[str]:
        """Since the last call. Those of subtests are among them."""
        problems = [text for _, text in self.errors + self.failures]
        problems += [f"skipped: {why}" for _, why in self.skipped]
        problems += ["unexpected success" for _ in self.unexpectedSuccesses]
        self.errors, self.failures, self.skipped, self.unexpectedSuccesses = [], [], [], []
        return problems

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        super().addError(test, err)
        self.report_fixture(test)

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        super().addSkip(test, reason)
        self.report_fixture(test)

    def report_fixture(self, test: object) -> None:
        """The set-up of a class or a module fails outside any case."""
        if not isinstance(test, unittest.TestCase):
            self.report(fixture=self.take_problems())


def cases_of(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from cases_of(test)
        else:
            yield test


def main(module: str, chosen: set[str]) -> None:
    reporter = Reporter(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)
    support: Any = importlib.import_module("test.support")
    support.use_resources = []
    support.verbose = 0
    try:
        loaded = unittest.TestLoader().loadTestsFromModule(
            importlib.import_module(f"test.{module}"))
    except unittest.SkipTest as why:
        reporter.report(planned=[], fixture=[f"skipped: {why}"])
        return
    cases = [case for case in cases_of(loaded)
             if NEVER_RUN not in case.id() and (not chosen or case.id() in chosen)]
    reporter.report(planned=[case.id() for case in cases])
    unittest.TestSuite(cases).run(reporter)


if __name__ == "__main__":
    arguments = sys.argv[1:]
    del sys.argv[1:]
    main(arguments[0], set(arguments[1:]))
