"""The npm tarball, the wheel, and the Python package from a git URL."""

import json

import pytest

from installing import PINFOLD, PYTHON, path_with, run

NODE_PROGRAM = """
import { run } from "pinfold";
const { status, stdout } = await run(["sh", "-c", "echo $$"]);
console.log(status, stdout.trim());
"""

PYTHON_PROGRAM = """
import pinfold
result = pinfold.run(["sh", "-c", "echo $$"])
print(result.status, result.stdout.strip())
"""

# The command is the second process of its own PID namespace.
CONFINED = "ok 2\n"


def test_npm_tarball_runs_a_command(package, place):
    (place / "package.json").write_text('{"private": true}')
    run("npm", "install", "--offline", "--no-audit", "--cache", place / "cache", package("npm"),
        cwd=place)
    assert run("node", "--input-type=module", "--eval", NODE_PROGRAM, cwd=place,
               PATH=path_with(PINFOLD.parent)) == CONFINED
    installed = place / "node_modules/pinfold"
    assert (installed / json.loads((installed / "package.json").read_text())["types"]).exists()
    assert (installed / "session.d.ts").exists()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_python_package_runs_a_command(package, git_url, place, source):
    # The system's pip and setuptools do the work, so that no registry is needed.
    run(PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", place)
    python = place / "bin/python"
    wanted = package("wheel") if source == "wheel" else (
        f"git+{git_url}#subdirectory=bindings/python")
    run(python, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir",
        wanted)
    assert run(python, "-I", "-c", PYTHON_PROGRAM, PATH=path_with(PINFOLD.parent)) == CONFINED
    assert len(list(place.glob("lib/*/site-packages/pinfold/py.typed"))) == 1


@pytest.mark.parametrize("kind", ["npm", "wheel"])
def test_package_has_the_programs_version(package, kind):
    version = run(PINFOLD, "--version").split()[1]
    assert package(kind).name.removesuffix(".tgz").split("-")[1] == version
