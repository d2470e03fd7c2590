"""What large and deep stages cost."""

import json
import re
import subprocess

import pytest

from support.fault_injection import NO_LEAK_CHECK
from support.harness import PINFOLD, python
from support.stage import stage_fixture  # noqa: F401

DEEP = """
import os, sys
for _ in range(int(sys.argv[1])):
    os.mkdir("d")
    os.mknod("f")
    os.chdir("d")
"""
# Hard links are the quickest names to make.
MANY = """
import os, sys
for directory in sys.argv[2:]:
    os.makedirs(directory, exist_ok=True)
    os.mknod(f"{directory}/0")
    for number in range(1, int(sys.argv[1])):
        os.link(f"{directory}/0", f"{directory}/{number}")
"""


def test_new_files_do_not_grow_the_manifest(stage):
    stage.python(MANY, 1000, ".", "new/deep")
    assert (stage.path / "manifest").read_bytes().count(b"\0base ") == 2
    assert len(stage.changes()) == 2002


@pytest.mark.exhaustive
def test_result_counts_the_changes_that_it_does_not_list(box, stage):
    result = box.result("--stage", stage.path, *python(MANY, 50_010, "a", "b"))
    assert (len(result["changes"]), result["changes_omitted"]) == (100_000, 22)


def test_diff_that_fails_half_way_still_prints_json(stage):
    result = stage.box.result("--stage", stage.path, *python(DEEP.replace('"d"', '"d" * 200'), 30))
    assert (result["status"], result["error"]["code"]) == ("error", "stage_unsupported")
    outcome = json.loads(stage.call("diff", "--json", status=125).out)
    stage.call("discard")
    assert outcome["changes"] and outcome["error"]["code"] == "stage_unsupported"


@pytest.mark.tools
def test_apply_resolves_each_directory_a_few_times_however_deep(box, stage):
    box.cleanup.callback(subprocess.run, ["rm", "-rf", box.work], check=True)
    stage.python(DEEP, 300)
    trace = box.root / "trace"
    via = "strace", "-o", trace, "-s", "4096", "-e", "trace=openat,openat2"
    assert box.host(PINFOLD, "apply", stage.path, via=via, env=NO_LEAK_CHECK).returncode == 0
    assert 300 < len(re.findall(r'(?<=["/])d(?=["/])', trace.read_text())) < 30 * 300
