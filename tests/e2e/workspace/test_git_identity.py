"""The user's global configuration: the identity that git would choose, and what is left out."""

import pytest

from support.git import COMMIT, host, inside, make_repository, warns
from support.harness import put, sh

pytestmark = pytest.mark.tools

EMAIL = "git config user.email"
USUAL, OTHER = "ada@example.test\n", "other@example.test\n"


def configure(box, text):
    with open(box.home / ".gitconfig", "a") as file:
        file.write(text)


def include_if(box, condition):
    put(box.home / "other", f"[user]\nemail = {OTHER}[http]\nextraHeader = secret\n")
    configure(box, f'[includeIf "{condition}"]\npath = other\n')


@pytest.fixture
def project(box):
    path = make_repository(box, box.home / "team/project")
    host(box, "git remote add origin https://example.test/team/project", cwd=path)
    return path


@pytest.mark.parametrize("condition, holds", [
    ("gitdir:~/team/", True), ("gitdir:./team/", True), ("gitdir:team/*/.git", True),
    ("gitdir:~/*/.git", False), ("gitdir:~/**/.git", True), ("gitdir:~/team", False),
    ("gitdir:~/TEAM/", False), ("gitdir/i:~/TEAM/", True), ("gitdir:~/t[a-e]a?/", True),
    ("onbranch:main", True), ("onbranch:ma*", True), ("onbranch:main/", False),
    ("hasconfig:remote.*.url:https://example.test/team/**", True),
    ("hasconfig:remote.*.url:https://example.test/*", False), ("unknown:x", False),
])
def test_identity_is_the_one_outside(box, project, mode, condition, holds):
    include_if(box, condition)
    assert host(box, EMAIL, cwd=project) == (OTHER if holds else USUAL)
    assert box.output(*mode, *sh(EMAIL), cwd=project) == (OTHER if holds else USUAL)
    assert "secret" not in box.output(*mode, "git", "config", "--list", cwd=project)


def test_identity_follows_a_switch_of_branches(box, project, mode):
    include_if(box, "onbranch:work/")
    script = f"{EMAIL}; git switch -qc work/x; {EMAIL}; git switch -q main; {EMAIL}"
    assert box.output(*mode, *sh(script), cwd=project) == USUAL + OTHER + USUAL


@pytest.mark.parametrize("condition", ["gitdir:project/", "hasconfig:remote.*.url:**/project"])
def test_each_repository_in_the_workspace_has_its_own(box, project, condition):
    make_repository(box, project.with_name("second"))
    include_if(box, condition)
    script = f"cd project; {EMAIL}; cd ../second; {EMAIL}"
    assert inside(box, script, cwd=project.parent)["stdout"] == OTHER + USUAL


def test_linked_worktree_goes_by_its_git_directory(box, project):
    host(box, 'git worktree add -q "$1"', box.root / "linked", cwd=project)
    include_if(box, "gitdir:~/team/")
    assert inside(box, EMAIL, cwd=box.root / "linked")["stdout"] == OTHER


def test_identity_for_other_projects_stays_hidden(box, project):
    include_if(box, "gitdir:~/elsewhere/")
    shown = box.output(*sh("cat /etc/gitconfig /run/pinfold/gitconfig*; true"), cwd=project)
    assert USUAL.strip() in shown and OTHER.strip() not in shown


def test_repository_s_include_that_is_not_visible_is_told(box, project):
    identity = put(box.home / "identity", f"[user]\nemail = {OTHER}")
    host(box, 'git config include.path "$1"', identity, cwd=project)
    assert warns(inside(box, EMAIL, cwd=project), f"--read {identity}")
    assert inside(box, EMAIL, "--read", identity, cwd=project)["stdout"] == OTHER


def test_global_hooks_are_told_of_and_run_once_granted(box, project):
    put(box.home / "hooks/pre-commit", "#!/bin/sh\necho checked; exit 1\n").chmod(0o755)
    configure(box, "[core]\nhooksPath = ~/hooks\n")
    assert warns(inside(box, f"{COMMIT} x", cwd=project), "hookspath", f"--read {box.home}/hooks")
    for _ in "without a protected file", "with one":
        result = box.result("--read", box.home / "hooks", *sh(f"{COMMIT} x"), cwd=project)
        assert (result["exit_code"], result["stderr"], result["warnings"]) == (1, "checked\n", [])
        put(project / ".envrc")


@pytest.mark.parametrize("key", ["commit.gpgsign", "tag.gpgsign", "filter.crypt.required"])
def test_setting_that_is_left_out_is_told_while_it_is_on(box, project, key):
    host(box, f"git config --global {key} true")
    assert warns(inside(box, f"{COMMIT} x", cwd=project), key)
    assert inside(box, "true")["warnings"] == []
    assert warns(inside(box, "git init -q"), key)
    host(box, f"git config {key} false", cwd=project)
    assert inside(box, "true", cwd=project)["warnings"] == []


@pytest.mark.landlock_backend
@pytest.mark.scopes
def test_landlock_backend_finds_the_repository_and_the_identity(box, project):
    include_if(box, "onbranch:work")
    below = put(project / "app/file").parent
    inside(box, f"git switch -qc work; {COMMIT} x", "--repository", cwd=below)
    assert host(box, "git log -1 --format=%ae", cwd=project) == OTHER
