"""--verify: the bytes that were hashed are the bytes that the command sees."""

import hashlib
import os
import subprocess

import pytest

from support.harness import PATIENCE, PYTHON, put, read_line, sh, unenforced

WAIT_THEN_READ = 'echo ready; read line; cat "$1"'


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def pin(path):
    return "--verify", f"{path}={digest(path)}"


def overwrite(path):
    path.write_text("new")


def replace(path):
    put(path.with_name("next"), "new").rename(path)


def replace_parent(path):
    path.parent.rename(path.parent.with_name("old"))
    put(path, "new")


def seen_after(box, change, path, *flags):
    """What the command reads once the host has changed the file, and pinfold's exit status."""
    process = box.start(*flags, *sh(WAIT_THEN_READ, path), stdin=subprocess.PIPE)
    assert read_line(process.stdout) == "ready\n"
    change(path)
    return process.communicate(b"\n", timeout=PATIENCE)[0].decode(), process.returncode


def test_wrong_hash_is_refused(box):
    path = put(box.work / "tool")
    error = box.refusal("--verify", f"{path}={'0' * 64}")
    assert error["code"] == "definition_mismatch"
    assert digest(path) in error["message"]


@pytest.mark.parametrize("text", ["tool", "tool=", "tool=abc", "=" + "0" * 64, "tool=" + "g" * 64])
def test_malformed_pin_is_refused(box, text):
    assert box.refusal("--verify", text)["code"] == "usage"


def test_what_is_no_file_is_refused(box):
    os.mkfifo(box.work / "pipe")
    for name, code in [("pipe", "definition_mismatch"), (".", "definition_mismatch"),
                       ("missing", "path_not_found")]:
        assert box.refusal("--verify", f"{name}={'0' * 64}")["code"] == code


def test_too_large_a_file_is_refused_unread(box):
    with open(box.work / "large", "w") as large:
        large.truncate((256 << 20) + 1)
    assert box.refusal("--verify", f"large={'0' * 64}")["code"] == "policy_too_large"


def test_policy_takes_an_object_or_a_list(box):
    path = put(box.work / "a=b")
    for pins in ({"a=b": digest(path).upper()}, [f"a=b={digest(path)}"]):
        assert "verify" in box.result(*box.policy(verify=pins), "true")["enforced"]
    assert box.refusal(*box.policy(verify={"a=b": "0" * 64}))["code"] == "definition_mismatch"


def test_verified_program_runs_and_cannot_be_changed(box):
    path = put(box.work / "bin/tool", "#!/bin/sh\necho ran; exit\n\0")
    path.chmod(0o755)
    script = "bin/tool; cmp bin/tool bin/copy; echo x > bin/tool || rm bin/tool || mv bin moved"
    put(box.work / "bin/copy", path.read_text())
    done = box.run(*pin(path), *sh(script))
    assert (done.out, done.returncode) == ("ran\n", 1)
    assert path.read_text() == (box.work / "bin/copy").read_text()


def test_verifying_grants_nothing(box):
    path = put(box.outside / "tool")
    assert box.run(*pin(path), "test", "-e", path).returncode == 1


@pytest.mark.parametrize("change", [overwrite, replace, replace_parent])
@pytest.mark.parametrize("granted", ["a/b/tool", "a/b", "."])
def test_host_cannot_change_a_verified_file_in_a_read_grant(any_box, change, granted):
    path = put(any_box.outside / "a/b/tool", "old")
    flags = ("--read", any_box.outside / granted, *pin(path))
    assert seen_after(any_box, change, path, *flags) == ("old", 0)


@pytest.mark.parametrize("change", [overwrite, replace, replace_parent])
def test_host_can_change_a_file_that_is_not_verified(box, change):
    path = put(box.outside / "a/b/tool", "old")
    assert seen_after(box, change, path, "--read", box.outside) == ("new", 0)


def test_host_cannot_redirect_a_link_to_a_verified_file(box):
    def redirect(link):
        link.unlink()
        link.symlink_to(put(box.outside / "other", "new"))

    link = box.outside / "link"
    link.symlink_to(put(box.outside / "a/tool", "old"))
    assert seen_after(box, redirect, link, "--read", box.outside, *pin(link)) == ("old", 0)


def test_neighbours_of_a_verified_file_stay_as_they_were(any_box):
    outside = any_box.outside
    path, secret = put(outside / "a/tool"), put(outside / "a/secret")
    put(outside / "a/sub/file", "here")
    (outside / "link").symlink_to("a/sub")
    script = "cat link/file; cat a/secret || touch new || touch a/new || touch a/sub/new"
    done = any_box.run("--read", outside, "--deny", secret, "--cwd", outside, *pin(path),
                       *sh(script))
    assert (done.out, done.returncode) == ("here", 1)


def test_verifying_inside_a_masked_directory_shows_no_more_of_it(box):
    config, _ = put(box.home / ".ssh/config"), put(box.home / ".ssh/key")
    flags = ("--read-host", "--read", config, *pin(config))
    assert box.output(*flags, "ls", config.parent) == "config\n"


def test_in_a_writable_grant_a_change_is_kept_out_and_a_replacement_is_an_error(box):
    path = put(box.work / "tool", "old")
    assert "verify_replacement" in unenforced(box.result(*pin(path), "true"))
    assert seen_after(box, overwrite, path, *pin(path)) == ("old", 0)
    assert seen_after(box, replace, path, *pin(path))[1] == 125


def test_neighbours_that_come_and_go_do_not_stop_the_run(box):
    path = put(box.outside / "tool")
    noise = "import itertools, os, time\nend = time.time() + 60\nfor n in itertools.count():\n" \
            "  open(str(n), 'w').close(); n > 9 and os.unlink(str(n - 10))\n" \
            "  time.sleep(0.0002); assert time.time() < end"
    box.spawn(*PYTHON, "-c", noise, cwd=box.outside)
    for _ in range(20):
        assert box.output("--read", box.outside, *pin(path), "cat", path) == path.read_text()
