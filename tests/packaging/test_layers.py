"""The check that includes point one way."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / "scripts/check_layers.py"


@pytest.mark.parametrize("source, header, is_allowed", [
    ("runtime/a.c", "sandbox/linux/seccomp.h", True),
    ("sandbox/landlock/a.c", "sandbox/channel.h", True),
    ("base/a.h", "policy/policy.h", False),
    ("sandbox/linux/a.c", "policy/policy.h", False),
    ("helpers/egress/a.c", "plan/plan.h", False),
    ("runtime/a.c", "sandbox/landlock/monitor.h", False),
    ("sandbox/namespace/a.c", "sandbox/landlock/rules.h", False),
    ("frontend/cli/a.c", "sandbox/backend.h", False),
    ("base/a.c", "../plan/plan.h", False),
    ("stray/a.c", "base/io.h", False),
])
def test_an_include_passes_only_if_it_points_down(tmp_path, source, header, is_allowed):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    done = subprocess.run([sys.executable, CHECK, tmp_path], capture_output=True, text=True)
    assert (done.returncode == 0, source in done.stderr) == (is_allowed, not is_allowed)
