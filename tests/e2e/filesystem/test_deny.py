"""Paths that stay unreadable and unwritable although a grant covers them."""

import pytest

from support.harness import put, sh, snapshot, unenforced

REFUSED = {"EACCES", "EROFS", "EBUSY", "EPERM", "EXDEV"}


@pytest.mark.parametrize("denied, path", [("file", "file"), ("dir", "dir"), ("dir", "dir/file")])
@pytest.mark.parametrize("grant", ["--read", "--write"])
def test_denied_path_is_unreadable_and_its_neighbour_is_not(any_box, grant, denied, path):
    tree = any_box.outside
    for name in ("file", "dir/file", "public"):
        put(tree / name)
    flags = [grant, tree, "--deny", tree / denied]
    assert any_box.attempt("read", tree / path, flags=flags) == "EACCES"
    assert any_box.attempt("read", tree / "public", flags=flags) == "ok"
    assert any_box.attempt("read", tree / path, flags=[grant, tree]) == "ok"


@pytest.mark.parametrize("change", [
    "write file", "truncate file", "remove file", "rename file moved", "rename public file",
    "link file twin", "chmod file 0644", "write dir/new", "write dir/file", "remove dir/file",
    "rename dir moved", "chmod dir 0755",
])
def test_denied_path_cannot_be_changed(box, change):
    for name in ("file", "dir/file", "public"):
        put(box.work / name)
    before = snapshot(box.work)
    assert box.attempt(*change.split(), flags=["--deny", "file", "--deny", "dir"]) in REFUSED
    assert snapshot(box.work) == before
    assert box.attempt(*change.split()) == "ok"


def test_mask_cannot_be_unmounted(box):
    put(box.work / "file")
    assert box.attempt("unmount", "file", flags=["--deny", "file"]) == "EPERM"


@pytest.mark.parametrize("ancestor", ["a", "a/b"])
def test_denied_path_cannot_be_freed_by_renaming_an_ancestor(box, ancestor, landlock):
    secret = put(box.work / "a/b/secret")
    outcome = box.attempt("rename", ancestor, "moved", flags=["--deny", secret], via=landlock)
    assert outcome in REFUSED and secret.exists()
    assert box.attempt("rename", ancestor, "moved") == "ok"


def test_pinned_ancestors_stay_writable(box):
    secret = put(box.work / "a/b/secret")
    box.output("--deny", secret, *sh(": > a/new && mkdir a/b/dir && mv a/new a/b/dir"))
    assert (box.work / "a/b/dir/new").exists()


def test_pinning_does_not_make_a_read_grant_writable(box):
    secret = put(box.outside / "a/b/secret")
    flags = ["--read", box.outside, "--deny", secret]
    assert box.attempt("write", secret.parent / "new", flags=flags) == "EROFS"


@pytest.mark.parametrize("route", ["link", "dir/../secret", "/proc/self/cwd/secret"])
def test_denied_file_is_masked_by_every_route(box, route):
    put(box.work / "secret")
    (box.work / "dir").mkdir()
    (box.work / "link").symlink_to("secret")
    assert box.attempt("read", route, flags=["--deny", "secret"]) == "EACCES"
    assert box.attempt("read", route) == "ok"


def test_denying_a_link_masks_its_target_and_pins_the_link(box):
    put(box.work / "target")
    (box.work / "link").symlink_to("target")
    flags = ["--deny", "link"]
    assert box.attempt("read", "link", flags=flags) == "EACCES"
    assert box.attempt("read", "target", flags=flags) == "EACCES"
    assert box.attempt("remove", "link", flags=flags) in REFUSED
    assert box.attempt("remove", "link") == "ok"


def test_nested_and_repeated_denies_work(box):
    put(box.work / "dir/file")
    flags = ["--deny", "dir/file", "--deny", "dir", "--deny", "./dir/"]
    assert box.attempt("read", "dir/file", flags=flags) == "EACCES"


def test_deny_applies_to_the_baseline(box):
    assert box.attempt("read", "/usr/bin/env", flags=["--deny", "/usr/bin/env"]) == "EACCES"
    assert box.attempt("read", "/usr/bin/env") == "ok"


def test_deny_outside_every_grant_does_not_make_the_path_appear(box):
    secret = put(box.outside / "secret")
    assert box.attempt("read", box.outside, flags=["--deny", secret]) == "ENOENT"


def test_missing_deny_gets_no_placeholder_and_is_reported(box):
    before = snapshot(box.work)
    result = box.result("--deny", "missing/.env", "ls", "-A")
    assert (result["status"], result["stdout"]) == ("ok", "")
    assert "deny" in unenforced(result)
    assert snapshot(box.work) == before


def test_missing_deny_is_reported_only_where_the_host_could_make_it_appear(box):
    deny = ["--deny", box.outside / "missing"]
    granted, absent = box.result("--read", box.outside, *deny, "true"), box.result(*deny, "true")
    assert granted["status"] == "ok" and "deny" in unenforced(granted)
    assert absent["status"] == "ok" and "deny" not in unenforced(absent)


def test_deny_holds_behind_a_directory_that_an_earlier_run_locked(box):
    put(box.work / "dir/secret", "secret")
    box.output("chmod", "0", "dir")
    unlock = sh("chmod 700 dir; cat dir/secret; echo .")
    lifted = ["--unprotect", "dir"]  # what cannot be searched is read-only by default
    assert box.output(*unlock) == ".\n"
    assert box.output(*lifted, "--deny", "dir/secret", *unlock) == ".\n"
    assert box.output(*lifted, *unlock) == "secret.\n"


@pytest.mark.parametrize("flags", [
    "--deny .", "--deny ..", "--deny /", "--deny ../outside --read ../outside",
    "--read ../outside/file --deny ../outside", "--deny dir --write dir/file",
])
def test_deny_that_contains_the_workspace_or_a_grant_is_refused(box, flags):
    put(box.outside / "file")
    put(box.work / "dir/file")
    assert box.refusal(*flags.split())["code"] == "deny_hides_grant"


def test_cwd_inside_a_deny_is_refused(box):
    put(box.work / "dir/file")
    error = box.refusal("--deny", "dir", "--cwd", "dir")
    assert error["code"] in ("cwd_outside_grants", "deny_hides_grant")
