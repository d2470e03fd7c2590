"""What programs that start pinfold rely on: descriptors in place of files, and a lifeline."""

import json
import os
import socket

from support.harness import FOREVER, PATIENCE, put, read_line, sh


def test_run_is_killed_when_its_lifeline_ends(box):
    lifeline, held = os.pipe()
    process = box.start("--lifeline", lifeline, "--report", box.outside / "report", "--grace", "1h",
                        *sh(f"trap '' TERM; ls /proc/self/fd | wc -l; sleep {FOREVER}"),
                        pass_fds=[lifeline])
    os.close(lifeline)
    assert read_line(process.stdout) == "4\n"
    os.close(held)
    process.communicate(timeout=PATIENCE)
    assert json.loads((box.outside / "report").read_text())["status"] == "cancelled"


def test_lifeline_that_is_not_open_is_refused(box):
    assert box.refusal("--lifeline", "3")["code"] == "descriptor_invalid"


def test_policy_can_come_over_a_socket_with_paths_from_the_callers_directory(box):
    put(box.work / "file", "seen")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b'{"version": 1, "read": ["file"]}')
        ours.shutdown(socket.SHUT_WR)
        assert box.output("--policy", f"/dev/fd/{theirs.fileno()}", "--default-scratch", "cat",
                          box.work / "file", pass_fds=[theirs.fileno()]) == "seen"


def test_default_scratch_yields_to_a_named_workspace(box):
    assert box.plan("--default-scratch")["workspace"] == box.plan("--scratch")["workspace"]
    named = box.policy(workspace=box.outside)
    assert box.plan("--default-scratch", *named)["workspace"] == str(box.outside)


def test_quiet_leaves_errors_to_the_report_if_there_is_one(box):
    flags = ("--quiet", "--read", "missing")
    assert box.run(*flags, "--report", box.outside / "report", "true").err == ""
    assert "path_not_found" in (box.outside / "report").read_text()
    assert "path_not_found" in box.run(*flags, "true").err
