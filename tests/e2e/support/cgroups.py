"""The caller's cgroups, and those of a run, as seen from the host.

PINFOLD_TEST_CGROUPS  1 or 0: whether this caller can get a cgroup (default: found out)
"""

import functools
import os
import subprocess
from pathlib import Path

from support.harness import PATIENCE, PINFOLD, token

MOUNT = Path("/sys/fs/cgroup")
FLAGS = {"memory": ("--memory", "1G"), "pids": ("--pids", "100"), "cpu": ("--cpus", "1")}


def directory_of(pid, controller):
    lines = [line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()]
    paths = {name: path[1:] for _, names, path in lines for name in names.split(",")}
    return MOUNT / controller / paths[controller] if controller in paths else MOUNT / paths[""]


def can_nest_v1():
    return all(os.access(directory_of("self", name) / "tasks", os.W_OK) for name in FLAGS)


def parent_cgroup(box, controller, settings):
    """A `preexec_fn` that moves to a new v1 cgroup with these settings, beneath the caller's."""
    cgroup = directory_of("self", controller) / f"test-{token()}"
    cgroup.mkdir()
    box.cleanup.callback(cgroup.rmdir)
    for name, value in settings.items():
        (cgroup / name).write_text(value)
    return lambda: (cgroup / "tasks").write_text("0")


@functools.cache
def can_limit(controller):
    """On v2 the answer depends on systemd, so pinfold is asked unless the caller knows."""
    if controller == "pids" and os.geteuid() != 0:
        return True
    if "PINFOLD_TEST_CGROUPS" in os.environ:
        return os.environ["PINFOLD_TEST_CGROUPS"] == "1"
    own = directory_of("self", controller)
    if (own / "tasks").exists():
        return os.access(own, os.W_OK)
    trial = [PINFOLD, "run", "--scratch", *FLAGS[controller], "true"]
    return subprocess.run(trial, capture_output=True, timeout=PATIENCE).returncode == 0
