"""Git's work in a tree that has protected paths, and the hints for when it cannot be done."""

import stat

import pytest

from support.git import COMMIT, host, inside, make_repository, warns
from support.harness import put, python, sh, unenforced

pytestmark = pytest.mark.tools

STATE = "git status --porcelain --branch; git rev-parse HEAD; cat file; ls -A . .git/rebase-* || :"


@pytest.fixture
def repository(box):
    return make_repository(box)


class TestPinnedDirectories:
    @pytest.fixture(params=[(), ("--dry-run",)], ids=["direct", "staged"])
    def flags(self, box, repository, request):
        put(repository / "app/.envrc")
        put(repository / "lib/deep/secret")
        return (*request.param, "--deny", "lib/deep/secret")

    def test_files_move_in_and_out(self, box, flags):
        inside(box, "git mv file app/file; git mv app/file lib/deep; ln lib/deep/file x", *flags)
        script = "import os; open('a', 'w'); os.replace('a', 'app/a'); os.replace('app/a', 'lib/a')"
        box.output(*flags, *python(script))

    @pytest.mark.parametrize("directory", ["app", "lib", "lib/deep", ".git"])
    def test_directory_itself_stays(self, box, flags, directory):
        done = box.run(*flags, *python("import os, sys; os.rename(sys.argv[1], 'new')", directory))
        assert "Device or resource busy" in done.err

    def test_second_bind_shows_nothing(self, box, flags, landlock):
        script = "grep -c /pins/ /proc/self/mountinfo; chmod 700 $p; cat $p/*/secret $p/?/secret"
        done = box.run(*flags, *sh(f"p=/run/pinfold/pins; {script}; cd $p"), via=landlock)
        assert int(done.out) > 0 and done.returncode != 0


class TestTrackedProtectedFiles:
    @pytest.fixture
    def branches(self, box, repository):
        """On main. `edits` changes the protected file, and `plain` does not."""
        host(box, f"""echo 1 >.envrc; {COMMIT} protected; git branch base
            git switch -qc edits; echo 2 >.envrc; echo 2 >file; {COMMIT} edits
            git switch -qc plain main; echo 1 >plain; {COMMIT} plain
            git switch -q main; echo 1 >own; {COMMIT} own""")

    @pytest.mark.parametrize("start, command", [
        ("main", "git rebase edits"), ("edits", "git rebase main"),
        ("main", "git rebase main edits"), ("main", "git rebase --onto edits base"),
        ("main", "git rebase --onto=edits base"), ("main", "git rebase --apply edits"),
        ("main", "git pull --rebase . edits"), ("main", "git rebase -f --root"),
        ("base", "git merge edits"), ("main", "git merge edits"),
        ("base", "git pull --ff-only . edits"),
    ])
    def test_is_refused_whole_and_the_named_flag_lets_it_finish(self, box, branches, start,
                                                                command):
        before = host(box, f"git switch -q {start}; {STATE}")
        done = box.run(*sh(command))
        assert done.returncode != 0 and f"--unprotect {box.work}/.envrc" in done.err
        assert host(box, STATE) == before
        inside(box, command, "--unprotect", f"{box.work}/.envrc")

    @pytest.mark.parametrize("start, command", [
        ("main", "git rebase plain"), ("main", "git rebase -f --keep-base edits"),
        ("main", "git merge plain"), ("edits", "git merge main"),
        ("main", "git worktree add -q /tmp/w plain; cd /tmp/w; git rebase edits"),
    ])
    def test_what_leaves_the_file_alone_finishes(self, box, branches, start, command):
        host(box, f"git switch -q {start}")
        assert "pinfold" not in inside(box, command)["stderr"]
        assert host(box, "git status --porcelain") == ""

    def test_checkout_finishes_but_for_the_file_and_names_the_flag(self, box, branches):
        done = box.run("git", "switch", "edits")
        assert f"--unprotect {box.work}/.envrc" in done.err
        assert host(box, "git status -sb; cat file .envrc") == "## edits\n M .envrc\n2\n1\n"

    @pytest.mark.parametrize("command", ["git switch edits", "git cherry-pick edits"])
    def test_what_stops_half_way_can_be_restored(self, box, branches, command):
        before = host(box, f"""mkdir .zed; echo 1 >.zed/a; {COMMIT} zed
            git switch -qC edits; mkdir .zed/new; echo 1 >.zed/new/a; rm file; {COMMIT} new
            git switch -q main; {STATE}""")
        assert warns(box.result(*sh(command)), f"--unprotect {box.work}/.zed")
        inside(box, "git restore file")
        assert host(box, STATE) == before

    @pytest.mark.parametrize("directory", [".git/hooks", "checks"])
    def test_own_hooks_still_run_with_their_input(self, box, branches, directory):
        host(box, f"echo checks >.git/info/exclude; git config core.hooksPath {directory}")
        for name in "pre-rebase", "pre-commit", "reference-transaction":
            script = '#!/bin/sh\necho "$0 $1 $(cat)" >&2\n'
            put(box.work / directory / name, script).chmod(0o755)
        said = inside(box, f"git rebase plain; {COMMIT} more")["stderr"]
        for text in "pre-rebase plain", "pre-commit", "reference-transaction prepared ":
            assert f"{box.work}/{directory}/{text}" in said
        assert "refs/heads/main\n" in said

    def test_git_that_may_start_no_process_needs_no_hook(self, box, branches):
        box.output("--no-children", "git", "branch", "new")


class TestSharedRepository:
    @pytest.mark.parametrize("setup, mode", [
        ("git init -q --shared=group", 0o775), ("git init -q --shared=0640", 0o750),
        ("git init -q --shared=all; chmod g+s .", 0o775),
        ("git init -q; git config core.sharedRepository group", 0o775),
    ])
    def test_commit_leaves_directories_that_the_group_can_use(self, box, setup, mode):
        make_repository(box, box.outside)
        host(box, setup)
        inside(box, f"echo 1 >file; git switch -qc a/b; {COMMIT} first; git gc -q; {COMMIT} second")
        made = [*box.work.glob(".git/objects/??"), box.work / ".git/refs/heads/a"]
        assert len(made) > 1 and {path.stat().st_mode & 0o777 for path in made} == {mode}

    def test_setgid_bit_is_inherited_and_still_cannot_be_set(self, box):
        make_repository(box, init="--shared=group")
        result = inside(box, f"git branch a/b; {COMMIT} more; ! chmod g+s file")
        assert (box.work / ".git/refs/heads/a").stat().st_mode & stat.S_ISGID
        assert "setid_files" not in unenforced(result)

    def test_other_repositories_keep_the_umask(self, box, repository):
        assert box.output(*sh("umask")) == host(box, "umask")


class TestRepositoryFlag:
    @pytest.fixture
    def below(self, box, repository):
        return put(repository / "a/b/c/.envrc").parent

    def test_git_works_and_the_protections_hold(self, box, below):
        inside(box, f"echo 2 >new; {COMMIT} below; git config pull.ff only", "--repository",
               cwd=below)
        assert host(box, "git log -1 --format=%s; git config pull.ff") == "below\nonly\n"
        for path in box.work / ".git/hooks/pre-push.sample", below / ".envrc":
            assert box.attempt("write", path, flags=["--repository"], cwd=below) == "EROFS"

    def test_works_below_the_top_of_a_linked_worktree(self, box, repository):
        host(box, "git worktree add -q ../linked; mkdir ../linked/app")
        inside(box, f"{COMMIT} linked", "--repository", cwd=box.root / "linked/app")
        assert host(box, "git log -1 --format=%s linked") == "linked\n"

    def test_is_named_only_when_git_fails_without_it(self, box, below):
        for command in ("git", "log"), sh("cd . && git log || exit 1"):
            assert "add --repository" in box.run(*command, cwd=below).err
        assert box.run("false", cwd=below).err == ""
        assert "add --repository" not in box.run("--repository", "git", "nonsense", cwd=below).err
        assert box.attempt("read", box.work / "file", cwd=below) == "ENOENT"

    def test_never_grants_the_home_or_what_anybody_can_write(self, box):
        make_repository(box, box.home)
        make_repository(box, box.outside).chmod(0o1777)
        for top in box.home, box.outside:
            error = box.refusal("--repository", cwd=put(top / "project/file").parent)
            assert error["code"] == "workspace_refused" and f"--write {top}" in error["hint"]

    def test_outside_any_repository_it_warns(self, box):
        assert warns(inside(box, "true", "--repository"), "--repository grants nothing")


class TestHints:
    @pytest.mark.parametrize("command", [
        ("rm", "-rf", "clone"), sh("true && rm -rf ./clone/"), ("mv", "clone", "moved"),
        sh("find clone -delete"),
    ], ids=["rm", "script", "mv", "find"])
    def test_removing_a_nested_clone_names_the_flag_that_allows_it(self, box, command):
        clone = make_repository(box, box.work / "clone")
        assert f"add --unprotect {clone}\n" in box.run(*command).err
        box.output("--unprotect", clone, *command)
        assert not clone.exists()

    def test_captured_message_names_the_path(self, box):
        path = put(box.work / "app/.envrc")
        assert warns(box.result(*python("open('app/.envrc', 'w')")), f"--unprotect {path}")

    def test_other_failures_get_none(self, box):
        make_repository(box, box.work / "clone")
        for command in ("rm", "missing"), sh("ls clone; false"):
            assert box.result(*command)["warnings"] == []
