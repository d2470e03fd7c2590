"""Fixtures, and the markers that fit the suite to its caller. No test skips."""

import errno
import os
import platform
import signal

import pytest

pytest.register_assert_rewrite("support")

from support import cgroups, harness  # noqa: E402
from support.egress import accepted, net, route, shared_network  # noqa: E402, F401
from support.landlock import ABIS, LandlockBox  # noqa: E402

# Marker: what it means, and whether this caller can run such a test.
MARKERS = {
    "root": ("needs a root caller", os.geteuid() == 0),
    "unprivileged": ("needs a caller other than root", os.geteuid() != 0),
    "x86_64": ("uses calls that only x86-64 has", platform.machine() == "x86_64"),
    "cgroup_v1": ("makes cgroups of its own on v1", cgroups.can_nest_v1()),
    "landlock_backend": ("its `box` runs on the Landlock backend", harness.LANDLOCK_ABI >= 1),
    "scopes": ("needs Landlock ABI 6, to start children", harness.LANDLOCK_ABI >= 6),
    "tools": ("needs programs beyond sh, coreutils and python3", True),
    "exhaustive": ("makes hundreds of runs, too many for an emulated machine", True),
}


def pytest_configure(config):
    # A shell starts a background job with these ignored, and all that we start would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    for name, (meaning, _) in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    for program in (harness.PINFOLD, harness.ATTEMPT):
        if not os.access(program, os.X_OK):
            raise pytest.UsageError(f"{program} is missing: run ./dev build")


def pytest_collection_modifyitems(config, items):
    unfit = {name for name, (_, fits) in MARKERS.items() if not fits}
    dropped = [item for item in items if unfit & {mark.name for mark in item.iter_markers()}]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


def box_under(parent, kind=harness.Box, **options):
    box = kind(parent, **options)
    with box.cleanup:
        yield box


@pytest.fixture
def box(request):
    """Outside /tmp, whose private copy would hide a canary whether or not a control works."""
    uses_landlock = request.node.get_closest_marker("landlock_backend")
    yield from box_under("/var/tmp", LandlockBox if uses_landlock else harness.Box)


@pytest.fixture(params=ABIS, ids="abi-{}".format)
def abi_box(request):
    """A box on the Landlock backend, for each ABI."""
    yield from box_under("/var/tmp", LandlockBox, abi=request.param)


@pytest.fixture
def tmp_box():
    """Under /tmp, where grants are mounted into the private /tmp."""
    yield from box_under("/tmp")


@pytest.fixture(params=["/var/tmp", "/tmp"])
def any_box(request):
    yield from box_under(request.param)


@pytest.fixture(params=[(), ("--read-host",)], ids=["empty-root", "read-host"])
def mode(request):
    """The flags for each way to build the root."""
    return request.param


@pytest.fixture(params=[(), ("--as-pid-1",)], ids=["under-init", "as-pid-1"])
def pid_mode(request):
    """The flags for each place of the command in its PID namespace."""
    return request.param


@pytest.fixture(params=[(), harness.failing("landlock_create_ruleset", errno.ENOSYS)],
                ids=["as-is", "without-landlock"])
def landlock(request):
    """A `via` prefix. Landlock is a second layer, and would cover for a broken first one."""
    return request.param
