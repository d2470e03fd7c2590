"""As namespace/test_fault_injection.py, for the Landlock backend."""

import os
import re

import pytest

from namespace.test_fault_injection import choose, faults
from support.fault_injection import NO_LEAK_CHECK, SUPERVISOR, SYSTEM, Scenario
from support.harness import ATTEMPT, PINFOLD, put, snapshot, token
from support.landlock import BACKEND

pytestmark = pytest.mark.landlock_backend

SHARES = 2
# Planning is shared with the other backend, whose test fails all of its calls.
SUPERVISORS_STRIDE = 8

# Beyond those of the other backend, and likewise only if the command is confined as ever.
MONITOR, CHILD = "1.1", "1.1.1"
HARMLESS = {
    (SUPERVISOR, "readlink"): "a TMPDIR that does not resolve gives way to /tmp",
    (SUPERVISOR, "access"): "a /proc that does not answer counts as listing no children",
    (SUPERVISOR, "prctl"): "pinfold then cannot stand in for a monitor that is killed",
    (SUPERVISOR, "read"): "nor if it cannot count its children",
    (MONITOR, "ioctl"): "older kernels cannot tune a listener either",
    (CHILD, "set_robust_list"): "the C library's, after a fork",
}
IGNORED = "the failure was ignored"


class LandlockScenario(Scenario):
    def __init__(self, box):
        self.box = box
        files = [put(box.outside / name) for name in (
            "read/file", "read/secret", "read/private/file", "write/file", "ungranted")]
        put(box.home / ".gitconfig", "[user]\nname = Ada Example\n")
        self.kept = box.cleanup.enter_context(put(box.outside / "kept").open()).fileno()
        self.env = {"SECRET": token(), "UNPASSED": token(), **NO_LEAK_CHECK}
        self.words = (
            PINFOLD, "run", "--json", *BACKEND, *SYSTEM, "--read", ATTEMPT,
            "--read", files[0].parent,
            "--deny", files[1], "--deny", files[2].parent, "--write", files[3].parent,
            "--credential", "SECRET", "--keep-fd", self.kept, "--timeout", "1h", "--no-children",
            "--", ATTEMPT, "--describe", "/", "/etc/passwd", *files, f"/proc/self/fd/{self.kept}",
            *(f"/proc/self/{name}" for name in ("status", "environ", "limits", "cwd", "fd")),
        )

    def _run(self, *injection):
        outcome = super()._run(*injection)
        if outcome.result:
            varying = r"[\w/-]*/pinfold-[0-9a-f]{16}|line: NS.*"
            outcome.result["stdout"] = re.sub(varying, "line: -", outcome.result["stdout"])
        return outcome

    def host_state(self):
        return [*map(snapshot, (self.box.work, self.box.outside)), os.listdir(self.box.tmp)]


def sample(calls):
    return [call for call in calls
            if call.process != SUPERVISOR or call.nth <= 2 or call.nth % SUPERVISORS_STRIDE == 0]


@pytest.mark.exhaustive
@pytest.mark.parametrize("share", range(SHARES))
def test_each_call_of_set_up_fails_in_turn(box, share):
    scenario = LandlockScenario(box)
    before = scenario.host_state()
    undisturbed, calls = scenario.run_undisturbed()
    expected = undisturbed.confinement()
    assert f"{box.outside}/read/secret read: EACCES" in expected
    assert {call.process for call in calls} == {SUPERVISOR, MONITOR, CHILD}

    found = []
    for call in choose(sample(calls))[share::SHARES]:
        found += (f"{call}: {text}" for text in faults(call, scenario.run_failing(call), expected)
                  if text != IGNORED or (call.process, call.name) not in HARMLESS)
        assert scenario.host_state() == before, str(call)
    if found:
        pytest.fail("\n".join(found), pytrace=False)
