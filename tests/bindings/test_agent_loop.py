"""The recipe of an agent's loop in a session, on a real npm project."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

PRINTED = """\
at first: the tests are nonzero, and the page says "Total: 13"
item.price + item.count: the tests are nonzero, and the page says "Total: 17"
item.price * item.count: the tests are ok, and the page says "Total: 21"
modified cart.js
applied 1
"""


@pytest.fixture
def place():
    """On a file system that can hold a stage."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path:
        yield Path(path)


def files_of(directory):
    return {each.name: each.read_text() for each in directory.iterdir()}


def test_the_loop_repairs_the_project_and_changes_nothing_else(root, place):
    shop = shutil.copytree(root / "examples/shop", place / "shop")
    (place / "node_modules").mkdir()
    (place / "node_modules/pinfold").symlink_to(root / "bindings/node")
    (place / "tmp").mkdir()
    expected = files_of(shop)
    expected["cart.js"] = expected["cart.js"].replace("item.price", "item.price * item.count")

    done = subprocess.run(["node", shutil.copy(root / "examples/agent-loop.mjs", place)], cwd=shop,
                          env={**os.environ, "TMPDIR": str(place / "tmp")}, capture_output=True,
                          text=True, timeout=120)

    assert (done.returncode, done.stderr, done.stdout) == (0, "", PRINTED)
    assert files_of(shop) == expected
    assert list((place / "tmp").iterdir()) == []


def test_the_manual_shows_the_program_and_what_it_prints(root):
    program = (root / "examples/agent-loop.mjs").read_text().split("\n", 1)[1]
    page = (root / "docs/recipes.md").read_text()
    assert program in page and PRINTED in page
