"""The host's `git status` runs nothing through a repository that the command has made."""

import os
import shlex

import pytest

from support.harness import put, sh, unenforced
from support.live import Live, repository
from support.processes import wait_until

pytestmark = pytest.mark.tools

PRELUDE = """set -e; git() { command git -c user.name=A -c user.email=a@b "$@"; }
nest() { git init -q "$1"; (cd "$1"; echo 1 >f; git add f; git commit -qm f); git add "$1"; }
link() { git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),$1"; }
monitor() { git config -f "$1" core.fsmonitor "touch $CANARY; false"; }
"""
BARE = """mkdir objects refs; echo 'ref: refs/heads/main' >HEAD; monitor config
git config -f config core.repositoryformatversion 0; git config -f config core.worktree "$PWD"
cp -r .git/index .; """

# Each script, and the name that leads git to what it has planted.
PLANTS = {
    "monitor": ("nest sub; monitor sub/.git/config", "sub/.git"),
    "deep and hidden": ("nest .a/b/c/d; monitor .a/b/c/d/.git/config", ".a/b/c/d/.git"),
    "included": ("nest sub; monitor sub/more; git -C sub config include.path ../more", "sub/.git"),
    "hook": ("""nest sub; hook=sub/.git/hooks/post-index-change; mkdir -p sub/.git/hooks
             printf '#!/bin/sh\\ntouch %s' "$CANARY" >$hook; chmod +x $hook
             touch -d 2001-01-01 sub/f""", "sub/.git"),
    "pointer": ("""nest sub; mkdir .git/modules; mv sub/.git .git/modules/x
                echo 'gitdir: ../.git/modules/x' >sub/.git; monitor .git/modules/x/config
                """, "sub/.git"),
    "second level": ("nest sub; cd sub; nest inner; monitor inner/.git/config", "sub/inner/.git"),
    "other worktree": ("""nest sub; (cd sub; nest inner); mkdir other; mv sub/inner other
                       monitor other/inner/.git/config; git -C sub config core.worktree ../../other
                       """, "sub/.git"),
    "link through /proc": ("""nest sub; cp -r sub/.git g; mv sub/.git sub/g; monitor sub/g/config
                           ln -s /proc/self/cwd/g sub/.git""", "sub/.git"),
    "pointer through /proc": ("""nest sub; cp -r sub/.git g; mv sub/.git sub/g; monitor sub/g/config
                              echo 'gitdir: /proc/self/cwd/g' >sub/.git""", "sub/.git"),
    "hook through /proc": ("""nest sub; rm -rf sub/.git/hooks; hook=sub/h/post-index-change
                           mkdir sub/h; ln -s /proc/self/cwd/h sub/.git/hooks
                           printf '#!/bin/sh\\ntouch %s' "$CANARY" >$hook; chmod +x $hook
                           touch -d 2001-01-01 sub/f""", "sub/.git"),
    "broken HEAD": (BARE + "echo junk >.git/HEAD", "HEAD"),
    "no refs": (BARE + "mv .git/refs .git/lost-found", "HEAD"),
}


def plant(box, script, *flags, before=":"):
    """The result, and whether the host's `git status` then runs the canary."""
    repository(box)
    assert box.host("sh", "-c", PRELUDE + before).returncode == 0
    canary = box.outside / "ran"
    result = box.result(*flags, "--env", f"CANARY={canary}", *sh(PRELUDE + script))
    assert result["status"] == "ok", result
    box.work.chmod(0o755)
    box.host("git", "status")
    return result, canary.exists()


@pytest.mark.parametrize("script, name", PLANTS.values(), ids=PLANTS)
class TestPlanted:
    def test_is_moved_aside_and_reported(self, box, script, name):
        result, has_run = plant(box, script)
        assert not has_run and os.path.lexists(box.work / f"{name}.quarantined")
        assert str(box.work / name) in [each["path"] for each in result["changes"]]

    def test_runs_where_that_is_lifted(self, box, script, name):
        assert plant(box, script, "--unprotect", name)[1]


def test_it_is_moved_while_the_command_runs(box):
    repository(box)
    live = Live(box)
    assert live.can("eval " + shlex.quote(PRELUDE.replace("\n", ";") + "nest sub"))
    assert live.can("git -C sub config core.fsmonitor ./mine")
    wait_until((box.work / "sub/.git.quarantined").exists)


@pytest.mark.parametrize("script", [
    "nest sub; git -C sub remote add origin https://example.org/x; git -C sub config user.name B",
    "git init -q sub; monitor sub/.git/config",
    "git worktree add -q side; git add side",
    BARE,
], ids=["plain submodule", "not a submodule", "worktree", "intact repository"])
def test_what_status_would_not_run_stays(box, script):
    _, has_run = plant(box, script)
    assert not has_run and not list(box.work.rglob("*.quarantined*"))


def test_a_submodule_that_was_there_keeps_its_settings(box):
    repository(box)
    script = PRELUDE + "nest sub; git -C sub config core.pager x"
    assert box.host("sh", "-c", script).returncode == 0
    put(box.work / "new")
    assert box.result("git", "add", "new")["changes"] == []


@pytest.mark.parametrize("before, place", [
    ("mkdir sub; echo 'gitdir: ../gone' >sub/.git", "gone"),
    ("""mkdir sub; git init -q --bare .git/modules/sub
     git config -f .git/modules/sub/config core.worktree ../../../sub""", "sub/.git"),
], ids=["pointer to nothing", "checkout that has gone"])
def test_what_is_left_of_a_submodule_does_not_vouch_for_a_new_one(box, before, place):
    script = f"git init -q x; monitor x/.git/config; mv x/.git {place}; link sub"
    _, has_run = plant(box, script, before=before)
    assert not has_run and (box.work / "sub/.git.quarantined").exists()


def test_a_program_for_git_lfs_is_not_inert(box):
    plant(box, "nest sub; git -C sub config lfs.extension.x.clean ./mine")
    assert (box.work / "sub/.git.quarantined").exists()


@pytest.mark.parametrize("flag", ["--deny", "--protect"])
def test_nothing_is_moved_where_the_command_cannot_write(box, flag):
    before = "git init -q own/a/b/c; git -C own/a/b/c config core.pager less"
    plant(box, "link own/a/b/c", flag, "own", "--quarantine", before=before)
    assert not list(box.work.rglob("*.quarantined*"))


@pytest.mark.parametrize("directory", [".", "sub"])
def test_a_repository_that_was_there_stays_if_its_checkout_is_closed(box, directory):
    plant(box, f"chmod 0 {directory}", before="nest sub")
    (box.work / directory).chmod(0o755)
    assert not list(box.work.rglob("*.quarantined*"))


def test_an_index_that_cannot_be_followed_is_admitted(box):
    result, _ = plant(box, "printf 'DIRC\\0\\0\\0\\11' >.git/index")
    assert "protected_paths" in unenforced(result)
