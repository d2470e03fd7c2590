"""Node's own suite, the examples, and what must agree between the packages and pinfold."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pinfold

SCHEMA = Path(os.environ["PINFOLD_BIN"]).parent / "packaging/policy.schema.json"


def stale_types(root, schema):
    done = subprocess.run([sys.executable, "-B", root / "scripts/option_types.py", "--check",
                           schema], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (int(bool(done.stdout)), "")
    return [line.split()[0] for line in done.stdout.splitlines()]


def test_node_suite_passes(root):
    files = sorted((root / "bindings/node/test").glob("*.test.js"))
    assert files
    subprocess.run(["node", "--test", *files], check=True, timeout=120)


def test_examples_run(root, tmp_path):
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/pinfold").symlink_to(root / "bindings/node")
    for interpreter, name in ((["node"], "run.mjs"), ([sys.executable, "-B"], "run.py")):
        example = shutil.copy(root / "examples" / name, tmp_path)
        assert subprocess.check_output([*interpreter, example]) == b"HELLO FROM THE SANDBOX\n"


def test_option_types_are_current(root):
    assert stale_types(root, SCHEMA) == [], "run ./dev generate"


def test_a_new_option_makes_both_packages_types_stale(root, tmp_path):
    schema = json.loads(SCHEMA.read_text())
    limits = schema["properties"]["limits"]["properties"]
    limits["new"] = limits["memory"]
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    assert stale_types(root, tmp_path / "schema.json") == [
        "bindings/python/pinfold/_options.py", "bindings/node/index.d.ts"]


def test_both_packages_type_every_documented_policy_key(root):
    table = (root / "docs/policy.md").read_text()
    documented = set(re.findall(r"^\| `--[^`]*` \| `([a-z_0-9.]+)", table, re.MULTILINE))
    assert "limits.timeout" in documented
    declarations = (root / "bindings/node/index.d.ts").read_text()
    typed = set()
    for prefix, kind in (("", pinfold.Policy), ("network.", pinfold.Network),
                         ("limits.", pinfold.Limits)):
        body = re.search(rf"interface {kind.__name__} {{\n(.*?)\n}}", declarations, re.DOTALL)[1]
        keys = [name.removesuffix("_") for name in kind.__annotations__]  # `except` is a keyword
        assert re.findall(r"^  (\w+)\?:", body, re.MULTILINE) == keys
        typed |= {prefix + key for key in keys}
    assert documented <= typed


def test_packages_have_the_version_of_pinfold(root):
    version = subprocess.check_output([os.environ["PINFOLD_BIN"], "--version"], text=True).split()
    assert f'"version": "{version[1]}"' in (root / "bindings/node/package.json").read_text()
    assert f'version = "{version[1]}"' in (root / "bindings/python/pyproject.toml").read_text()
