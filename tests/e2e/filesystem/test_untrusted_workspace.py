"""What one run leaves in the workspace cannot widen, blind or stall the next."""

import os
import pty
import subprocess
import termios

import pytest

from support.harness import put, read_line, sh, unenforced

GIT = "git -c user.name=A -c user.email=a@b -c protocol.file.allow=always"


def can_write(box, path, *flags, **options):
    """The host's file, that is: git's configuration has a private copy."""
    script = '[ "$(readlink "$1" | cut -d/ -f2,3)" != run/pinfold ] && echo >> "$1"'
    return box.run(*flags, *sh(script, path), **options).returncode == 0


def created(box, script, *flags):
    result = box.result(*flags, *sh(script))
    assert result["status"] == "ok", result
    return {os.path.relpath(change["path"], box.work) for change in result["changes"]}


def prepare(box, script):
    done = box.host(*sh("set -e; " + script))
    assert done.returncode == 0, done.err


def test_link_does_not_widen_an_unprotect(box):
    hook = put(box.work / ".git/hooks/pre-commit")
    (box.work / ".vscode").symlink_to(".")
    assert not can_write(box, hook, "--unprotect", ".vscode")
    assert can_write(box, hook, "--unprotect", ".")
    assert "no pattern" in box.refusal("--unprotect", "**/hooks")["message"]


def test_forged_worktree_does_not_grant_an_ancestor(box):
    canary, tree = put(box.home / "canary"), box.home / "worktrees/feature"
    put(tree / "pkg/.git", f"gitdir: {tree}/.f\n")
    put(tree / ".f/gitdir", f"{tree}/pkg/.git\n")
    put(tree / ".f/commondir", "../../..\n")
    result = box.result("cat", canary, cwd=tree / "pkg")
    assert result["stdout"] == "" and "--write" in result["warnings"][0]


def test_looking_like_a_repository_does_not_end_the_search(box):
    old = put(box.work / "old/.envrc")
    assert created(box, "touch HEAD objects refs; mkdir new; touch new/.envrc") == {"new/.envrc"}
    assert not can_write(box, old)


def test_workspace_that_cannot_be_listed_is_reported(box):
    assert box.result("chmod", "311", ".")["warnings"]
    result = box.result("true")
    assert "cannot be listed" in result["warnings"][0] and "protected_paths" in unenforced(result)


def test_link_does_not_get_a_host_directory_listed(box):
    put(box.outside / "secret-name")
    put(box.work / ".git/config")
    result = box.result("ln", "-s", box.outside, ".git/worktrees")
    assert result["status"] == "ok" and "secret-name" not in str(result)


def test_loops_of_links_do_not_stall_the_search(box):
    created(box, "mkdir -p .git/worktrees; cd .git; touch HEAD objects refs; echo $PWD > gitdir;"
                 "ln -s . modules; for i in $(seq 15); do ln -s .. worktrees/$i; done")
    assert box.result("true")["status"] == "ok"


@pytest.mark.tools
class TestGit:
    @pytest.mark.parametrize("index", ["--index-version 2", "--index-version 4", "--split-index"])
    def test_submodule_is_found_wherever_the_index_puts_it(self, box, index):
        prepare(box, "git init -q; mkdir -p build/a; touch build/a/file; git add .")
        assert "build/a/b/.git/config" in created(
            box, f"git init -q build/a/b && {GIT} -C build/a/b commit -q --allow-empty -m x && "
                 f"git add build/a/b && git update-index {index}")
        assert not can_write(box, "build/a/b/.git/config")

    def test_many_directories_do_not_cost_a_submodule_its_protection(self, box):
        prepare(box, f"git init -q ../outside; {GIT} -C ../outside commit -q --allow-empty -m x;"
                     f"git init -q; {GIT} submodule -q add {box.outside} s; mkdir $(seq 1001)")
        assert "protected_paths" in unenforced(box.result("true"))
        assert not can_write(box, ".git/modules/s/config")

    def test_git_directory_inside_the_workspace_is_protected(self, box):
        prepare(box, "git init -q --bare .bare; echo 'gitdir: ./.bare' > .git")
        assert not can_write(box, ".bare/config") and can_write(box, ".bare/description")

    def test_relative_hooks_path_is_protected_in_a_linked_worktree(self, box):
        prepare(box, "cd ../outside; git init -q; mkdir hooks; touch hooks/h; git add .;"
                     f"{GIT} commit -qm x; git config core.hooksPath hooks;"
                     f"git worktree add -q {box.work}")
        assert not can_write(box, "hooks/h") and can_write(box, "other")


def test_toolchains_follow_links_only_to_programs_and_mask_nested_credentials(box):
    secret, nested = put(box.home / "secret"), put(box.home / ".asdf/installs/node/20/etc/npmrc")
    library = put(box.home / ".asdf/installs/node/20/lib/library")
    (box.home / ".asdf/shims").mkdir()
    (box.home / ".asdf/shims/planted").symlink_to(secret)
    done = box.run("--toolchains", "cat", secret, nested, library,
                   env={"PATH": f"{box.home}/.asdf/shims:/usr/bin"})
    assert done.out == library.read_text()


def test_command_cannot_move_the_callers_interrupt_key(box):
    master, slave = pty.openpty()
    box.cleanup.callback(os.close, master)
    box.cleanup.callback(os.close, slave)
    process = box.start(*sh("stty -echo intr R </dev/tty; echo set; exec cat"),
                        stdin=subprocess.PIPE, stdout=slave)
    assert "set" in read_line(open(master, "rb", buffering=0, closefd=False))
    settings = termios.tcgetattr(slave)
    assert not settings[3] & termios.ECHO and settings[6][termios.VINTR] == b"\0"
    process.stdin.close()
