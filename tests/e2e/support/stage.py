"""A stage beside a box's workspace, and a way to compare trees."""

import json
import os
import stat
from pathlib import Path

import pytest

from support.harness import PYTHON, sh


def contents(root):
    """Each path's mode and bytes or target, by its relative name."""
    def describe(path):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return "link", os.readlink(path)
        return stat.filemode(mode), path.read_bytes() if stat.S_ISREG(mode) else None

    paths = (Path(top, name) for top, dirs, files in os.walk(root) for name in dirs + files)
    return {str(path.relative_to(root)): describe(path) for path in paths}


def as_git_sees(tree):
    """Without directories, FIFOs, or any mode bit but the owner's x."""
    return {name: (mode if mode == "link" else mode[3], data)
            for name, (mode, data) in tree.items() if data is not None}


class Stage:
    def __init__(self, box, name="stage", work=None):
        self.box, self.path, self.work = box, box.root / name, work or box.work

    def on_host(self, script, *arguments):
        done = self.box.host(*sh("set -e\n" + script, *arguments), cwd=self.work)
        assert done.returncode == 0, done.err
        return done.out

    def output(self, *words, **options):
        return self.box.output("--stage", self.path, *words, cwd=self.work, **options)

    def run(self, script, *arguments, flags=()):
        return self.output(*flags, *sh("set -e\n" + script, *arguments))

    def python(self, script, *arguments):
        return self.output("--", *PYTHON, "-c", script, *arguments)

    def call(self, subcommand, *words, status=0, **options):
        done = self.box.pinfold(subcommand, self.path, *words, cwd=self.work, **options)
        assert status in (None, done.returncode), done.out + done.err
        return done

    def names(self, entries):
        return {os.path.relpath(entry["path"], self.work) for entry in entries}

    def diff(self):
        return json.loads(self.call("diff", "--json").out)["changes"]

    def changes(self):
        return {os.path.relpath(e["path"], self.work): e["change"] for e in self.diff()}

    def apply(self, *words, **options):
        return json.loads(self.call("apply", "--json", *words, **options).out)

    def conflicts(self, *words):
        outcome = self.apply(*words, status=125)
        assert outcome["error"]["code"] == "stage_conflict"
        return self.names(outcome["conflicts"])


@pytest.fixture(name="stage")
def stage_fixture(box):
    return Stage(box)
