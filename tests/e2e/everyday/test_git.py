"""Git in the sandbox: everyday commands, other checkouts, and the user's configuration."""

import pytest

from support.harness import put, sh, token

pytestmark = pytest.mark.tools

IDENTITY = "[user]\nname = Ada Example\nemail = ada@example.test\n"
AUTHOR = "Ada Example <ada@example.test>"
COMMIT = "echo more >> tracked && git commit -qam inside"


def outside(box, script, *arguments, **options):
    done = box.host(*sh(script, *arguments), **options)
    assert done.returncode == 0, done.err
    return done.out


def last_commit(box, directory):
    return outside(box, "git log -1 --format='%s: %an <%ae>'", cwd=directory).strip()


def make_repository(box, directory):
    put(box.home / ".gitconfig", IDENTITY)
    put(directory / "tracked")
    outside(box, "git init -q && git add . && git commit -qm first", cwd=directory)
    return directory


@pytest.fixture
def repository(box):
    return make_repository(box, box.work)


class TestEverydayCommands:
    @pytest.mark.parametrize("ignore_file", [".config/git/ignore", "named"])
    def test_status_is_the_same_as_outside(self, box, repository, mode, ignore_file):
        put(box.home / ignore_file, "*.ignored\n")
        if ignore_file == "named":
            put(box.home / ".gitconfig", "[core]\nexcludesFile = ~/named\n")
        for name in "tracked", "untracked", "x.ignored", ".envrc", ".vscode/settings.json":
            put(repository / name)
        status = outside(box, "git status")
        assert "untracked" in status and "x.ignored" not in status
        done = box.run(*mode, "git", "status")
        assert (done.out, done.err) == (status, "")

    def test_add_commit_branch_and_stash(self, box, repository, mode):
        done = box.run(*mode, *sh("""set -e
            git switch -qc topic; echo new > new; git add new; git commit -qm inside
            echo changed > new; git stash -q; cat new; git stash pop -q; cat new
            git branch other; git gc -q"""))
        assert (done.returncode, done.out, done.err) == (0, "new\nchanged\n", "")
        assert last_commit(box, repository) == f"inside: {AUTHOR}"
        assert outside(box, "git branch --list other topic") == "  other\n* topic\n"

    def test_init_in_an_empty_workspace(self, box):
        put(box.home / ".gitconfig", IDENTITY)
        result = box.result(*sh("git init -q && git commit -q --allow-empty -m inside"))
        assert last_commit(box, box.work) == f"inside: {AUTHOR}"
        created = {change["path"] for change in result["changes"]}
        assert created == {f"{box.work}/.git/config", f"{box.work}/.git/hooks"}

    def test_configuration_changes_only_once_unprotected(self, box, repository):
        command = ("git", "config", "test.key", "set")
        assert f"--unprotect {repository}/.git/config" in box.run(*command).err
        assert box.host("git", "config", "test.key").out == ""
        box.output("--unprotect", ".git/config", *command)
        assert box.host("git", "config", "test.key").out == "set\n"


class TestOtherCheckouts:
    @pytest.fixture(params=["worktree", "submodule"])
    def checkout(self, box, request):
        """One whose git directory lies in the repository `outside`."""
        make_repository(box, box.outside)
        if request.param == "worktree":
            outside(box, 'git worktree add -q "$1"', box.root / "linked", cwd=box.outside)
            return box.root / "linked"
        outside(box, 'git -c protocol.file.allow=always submodule add -q "$1" module',
                make_repository(box, box.root / "upstream"), cwd=box.outside)
        return box.outside / "module"

    def test_commit_works_and_the_main_checkout_stays_hidden(self, box, checkout):
        done = box.run(*sh(COMMIT), cwd=checkout)
        assert (done.returncode, done.err) == (0, "")
        assert last_commit(box, checkout) == f"inside: {AUTHOR}"
        assert box.attempt("read", box.outside / "tracked", cwd=checkout) == "ENOENT"

    @pytest.mark.parametrize("script", [
        'touch "$(git rev-parse --git-path hooks)/pre-commit"', "touch .git",
    ], ids=["hooks", "pointer"])
    def test_is_protected_like_any_repository(self, box, checkout, script):
        assert box.run(*sh(script), cwd=checkout).returncode not in (0, 125)
        outside(box, script, cwd=checkout)

    def test_only_harmless_settings_reach_the_host(self, box, checkout):
        box.output(*sh("git config test.key set && git config pull.ff only"), cwd=checkout)
        settings = outside(box, "git config --list", cwd=checkout)
        assert "pull.ff=only" in settings and "test.key" not in settings

    def test_forged_pointer_grants_nothing_and_the_warning_names_the_flag(self, box, checkout):
        directory = outside(box, "git rev-parse --absolute-git-dir", cwd=checkout).strip()
        for target in directory, f"{box.outside}/.git":
            put(box.work / ".git", f"gitdir: {target}\n")
            assert box.attempt("read", f"{target}/HEAD") == "ENOENT"
            assert f"--write {target}" in box.run("true").err
            assert box.attempt("read", f"{target}/HEAD", flags=["--write", target]) == "ok"

    def test_pruning_from_the_main_checkout_keeps_a_worktree_that_is_not_granted(self, box,
                                                                                 repository):
        outside(box, 'git worktree add -q "$1"', box.root / "linked")
        assert box.output(*sh("git worktree prune; echo ran")) == "ran\n"
        assert last_commit(box, box.root / "linked") == f"first: {AUTHOR}"


class TestUsersConfiguration:
    @pytest.mark.parametrize("files", [
        {".gitconfig": IDENTITY},
        {".config/git/config": IDENTITY},
        {".gitconfig": "[include]\npath = identity\n", "identity": IDENTITY},
        {".gitconfig": '[includeIf "gitdir:work/"]\npath = ~/identity\n'
                       '[includeIf "gitdir:elsewhere/"]\npath = ~/other\n',
         "identity": IDENTITY, "other": "[user]\nname = Other\n"},
    ], ids=["home", "xdg", "include", "conditional-include"])
    def test_identity_reaches_git_and_credentials_do_not(self, box, repository, mode, files):
        secret = token()
        (box.home / ".gitconfig").unlink()
        credentials = (f'[http]\nextraHeader = {secret}\n[credential]\nhelper = !echo {secret}\n'
                       f'[url "https://{secret}@example.test/"]\ninsteadOf = x:\n')
        paths = [put(box.home / name, text + credentials) for name, text in files.items()
                 if name != "other"]
        paths += [put(box.home / name, secret)
                  for name in (".git-credentials", ".config/git/credentials")]
        put(box.home / "other", files.get("other", ""))
        box.output(*mode, *sh(COMMIT))
        assert last_commit(box, repository) == f"inside: {AUTHOR}"
        look = sh('git config --list; cat /etc/gitconfig "$@"; true', *paths)
        assert secret in box.host(*look).out
        assert secret not in box.output(*mode, *look)


class TestHooks:
    def test_hook_runs_and_the_script_it_links_to_is_protected(self, box, repository):
        put(repository / "scripts/check", "#!/bin/sh\necho checked\n").chmod(0o755)
        (repository / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
        assert box.run(*sh(COMMIT)).err == "checked\n"
        assert box.attempt("write", "scripts/check") == "EROFS"
        assert box.run("mv", "scripts", "moved").returncode == 1
        box.output("touch", "scripts/other")

    @pytest.mark.parametrize("key, value, file", [
        ("core.hooksPath", "tools/hooks", "tools/hooks/pre-commit"),
        ("include.path", "../shared.ini", "shared.ini"),
    ])
    def test_what_the_configuration_names_is_protected(self, box, repository, key, value, file):
        put(repository / file, "")
        assert box.attempt("write", file) == "ok"
        put(repository / file, "")
        outside(box, 'git config "$@"', key, value)
        assert box.attempt("write", file) == "EROFS"

    @pytest.mark.parametrize("script, checkout", [
        ("git config --global core.hooksPath checks", "work"),
        ("git config -f shared.ini core.hooksPath checks && git config include.path ../shared.ini",
         "work"),
        ("git config core.hooksPath checks && git worktree add -q ../linked", "linked"),
    ], ids=["global", "included", "linked-worktree"])
    def test_hooks_path_is_protected_wherever_git_finds_it(self, box, repository, script, checkout):
        outside(box, script)
        checkout = box.root / checkout
        hook = put(checkout / "checks/pre-commit")
        assert outside(box, "git rev-parse --git-path hooks", cwd=checkout) == "checks\n"
        assert box.attempt("write", hook, cwd=checkout) == "EROFS"

    def test_creating_the_named_hooks_directory_is_reported(self, box, repository):
        outside(box, "git config core.hooksPath checks")
        changes = box.result("mkdir", "checks")["changes"]
        assert [change["path"] for change in changes] == [f"{repository}/checks"]
