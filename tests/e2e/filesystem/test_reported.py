"""What a protected path leads to, the paths that are only reported, and --quarantine."""

import json

import pytest

from support.harness import put, sh, unenforced

REPORTED = """.ripgreprc lefthook.yml .yarnrc.yml .cargo/config.toml mise.toml .nvim.lua
    app.code-workspace a/b/.cargo/config.toml .config/mise.toml""".split()
TODO = ".git/rebase-merge/git-rebase-todo"


def repository(box, config=""):
    put(box.work / ".git/HEAD", "ref: refs/heads/main\n")
    put(box.work / ".git/config", config)
    for name in "objects", "refs", "hooks":
        (box.work / ".git" / name).mkdir()


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def changes(box, *words):
    result = box.result(*words)
    assert result["status"] == "ok", result
    return {change["path"].removeprefix(f"{box.work}/"): change["change"]
            for change in result["changes"] if change["protected"]}


def is_protected(box, path, *flags):
    return {"EROFS": True, "ok": False}[box.attempt("write", path, flags=flags)]


class TestWhatIsLedTo:
    @pytest.mark.parametrize("place, lifted", [
        ("hooks/pre-commit", "hooks"), (".git/hooks/pre-commit.d/check", ".git/hooks"),
        (".claude/skills/one/scripts/run", ".claude"), ("a/.vscode/tasks.json", "a/.vscode"),
    ])
    def test_target_of_a_link(self, box, place, lifted):
        repository(box, "[core]\nhooksPath = hooks\n")
        link(box.work / place, put(box.work / "scripts/check"))
        assert is_protected(box, "scripts/check")
        assert not is_protected(box, put(box.work / "scripts/other"))
        assert not is_protected(box, "scripts/check", "--unprotect", lifted)

    def test_links_in_a_linked_directory_and_loops(self, box):
        link(box.work / ".claude/hooks", "../shared")
        link(box.work / "shared/start", put(box.work / "scripts/start"))
        link(box.work / "shared/again", "../.claude")
        link(box.work / "shared/top", "..")
        assert is_protected(box, "scripts/start")
        assert not is_protected(box, put(box.work / "plain"))
        assert "protected_paths" not in unenforced(box.result("true"))

    def test_missing_target_is_reported(self, box):
        link(box.work / ".claude/settings.json", "../later")
        assert changes(box, "touch", "later") == {"later": "added"}

    @pytest.mark.parametrize("section, key, command", [
        ("core", "fsmonitor", "./tools/x"),
        ('filter "a"', "clean", "python3 -u tools/x %f 2>>tools/log"),
        ("filter.a", "process", "sh -c 'true && tools/x --flag'"),
        ('diff "a"', "textconv", '"$(git rev-parse --show-toplevel)/tools/x"'),
        ('merge "a"', "driver", "merge --config=$PWD/tools/x %A"),
        ("core", "sshCommand", "{work}/tools/x"),
        ("credential", "helper", "!tools/x"),
        ("alias", "check", "!f() { sh tools/x; git add tools/log; }; f"),
    ])
    def test_script_that_the_configuration_names(self, box, section, key, command):
        value = json.dumps(command.replace("{work}", str(box.work)))
        repository(box, f"[{section}]\n{key} = {value}\n[user]\nname = tools/log\n")
        assert is_protected(box, put(box.work / "tools/x"))
        assert not is_protected(box, put(box.work / "tools/log"))
        assert not is_protected(box, "tools/x", "--unprotect", "tools/x")

    def test_script_with_a_space_in_its_name(self, box):
        repository(box, "[gpg]\nprogram = my tools/a\n[core]\neditor = 'my tools/b' -w\n")
        assert is_protected(box, put(box.work / "my tools/a"))
        assert is_protected(box, put(box.work / "my tools/b"))

    def test_missing_script_is_reported(self, box):
        repository(box, "[core]\nfsmonitor = ./watch\n")
        assert changes(box, "touch", "watch") == {"watch": "added"}

    def test_script_in_a_linked_worktree(self, box):
        repository(box, "[core]\nfsmonitor = ./watch\n")
        put(box.work / ".git/worktrees/w/HEAD")
        put(box.work / ".git/worktrees/w/commondir", "../..\n")
        put(box.work / ".git/worktrees/w/gitdir", f"{box.work}/w/.git\n")
        put(box.work / "w/.git", f"gitdir: {box.work}/.git/worktrees/w\n")
        assert is_protected(box, put(box.work / "w/watch"))


class TestReportedNames:
    @pytest.mark.parametrize("path", REPORTED)
    def test_created_or_changed(self, box, path):
        write = 'mkdir -p "$(dirname "$1")" && echo "$2" > "$1"'
        assert changes(box, *sh(write, path, "one")) == {path: "added"}
        assert changes(box, *sh(write, path, "two")) == {path: "modified"}
        assert changes(box, *sh(write, path, "two")) == {}
        assert changes(box, "--unprotect", path, *sh(write, path, "three")) == {}

    def test_large_file_whose_time_is_put_back(self, box):
        put(box.work / "mise.toml", "#" * 300000)
        assert changes(box, "cat", "mise.toml") == {}
        script = "touch -r mise.toml t; printf x 1<>mise.toml; touch -r t mise.toml"
        assert changes(box, *sh(script)) == {"mise.toml": "modified"}

    def test_change_through_a_link(self, box):
        link(box.work / "mise.toml", put(box.work / "settings/mise"))
        script = sh("echo changed > settings/mise")
        assert changes(box, "--dry-run", *script) == {"settings/mise": "modified"}
        assert changes(box, *script) == {"mise.toml": "modified"}

    def test_file_in_a_reported_directory(self, box):
        put(box.work / ".yarn/plugins/a/old.cjs")
        script = "cd .yarn; echo | tee plugins/a/old.cjs plugins/new.cjs state"
        assert changes(box, *sh(script)) == {
            ".yarn/plugins/a/old.cjs": "modified", ".yarn/plugins/new.cjs": "added"}

    def test_apply_holds_them_back(self, box):
        stage = box.outside / "stage"
        put(box.work / "mise.toml", "")
        box.output("--stage", stage, *sh(
            'for p; do mkdir -p "$(dirname "$p")"; echo new > "$p"; done', *REPORTED, ".cargo/x"))

        def applied():
            return {p for p in (*REPORTED, ".cargo/x")
                    if (box.work / p).exists() and (box.work / p).read_text()}
        box.pinfold("apply", stage)
        assert applied() == {".cargo/x"}
        box.pinfold("apply", "--allow-protected", stage)
        assert applied() == {*REPORTED, ".cargo/x"}


class TestUnfinishedOperations:
    @pytest.mark.parametrize("flags", [(), ("--dry-run",)], ids=["direct", "staged"])
    @pytest.mark.parametrize("path, content, runs", [
        (TODO, "pick 1 exec\n# exec true\nedit 2", False),
        (TODO, "pick 1\nexec true", True),
        (TODO, " \tx\ttrue", True),
        (".git/rebase-merge/strategy", "ort", False),
        (".git/rebase-merge/strategy", "a/script", True),
    ])
    def test_is_reported_if_it_runs_a_command(self, box, flags, path, content, runs):
        repository(box)
        script = sh('mkdir .git/rebase-merge && echo "$2" > "$1"', path, content)
        assert changes(box, *flags, *script) == ({path: "added"} if runs else {})

    def test_users_own_exec_is_reported_only_once_changed(self, box):
        repository(box)
        put(box.work / TODO, "exec make\n")
        assert changes(box, "true") == {}
        assert changes(box, *sh(f"echo exec true >> {TODO}")) == {TODO: "modified"}


class TestQuarantine:
    def test_moves_what_is_reported_and_loses_nothing(self, box):
        repository(box)
        put(box.work / "mise.toml", "old\n")
        put(box.work / ".envrc.quarantined", "earlier\n")
        result = box.result("--quarantine", *sh(
            f"mkdir .vscode .git/rebase-merge; echo exec x | tee -a mise.toml .envrc plain {TODO}"
            " .vscode/tasks.json; chmod 500 .git/rebase-merge"))
        assert {change["path"]: change["quarantined"] for change in result["changes"]} == {
            f"{box.work}/{path}": f"{box.work}/{path}.quarantined" + "-2" * (path == ".envrc")
            for path in ("mise.toml", ".envrc", ".vscode", TODO)}
        assert {str(path.relative_to(box.work)): path.read_text() for path in box.work.rglob("*")
                if path.is_file() and path.parent.name != ".git"} == {
            "mise.toml.quarantined": "old\nexec x\n", ".envrc.quarantined": "earlier\n",
            **dict.fromkeys([".envrc.quarantined-2", "plain", ".vscode.quarantined/tasks.json",
                             f"{TODO}.quarantined"], "exec x\n")}
        assert (box.work / TODO).parent.stat().st_mode & 0o777 == 0o500

    @pytest.mark.parametrize("script", [
        "mkdir -p new/.git; printf '[core]\\nhooksPath = ../keep' > new/.git/config",
        "mkdir new; ln -s ../keep new/.git",
        'ln -s "$1" .cargo',
    ], ids=["named", "linked", "outside"])
    def test_cannot_be_aimed_at_what_the_command_could_not_move(self, box, script):
        kept = put(box.work / "keep/config"), put(box.outside / "config")
        result = box.result("--quarantine", "--deny", "keep/config", *sh(script, box.outside))
        assert any("could not be moved aside" in warning for warning in result["warnings"])
        assert all(path.exists() for path in kept)


@pytest.mark.landlock_backend
class TestLandlock:
    def test_new_and_changed_hooks_are_reported(self, box):
        repository(box)
        put(box.work / ".git/hooks/pre-push")
        link(box.work / ".git/hooks/post-merge", put(box.work / "script"))
        assert changes(box, "touch", "plain") == {}
        script = "echo '#' | tee -a script .git/config .git/hooks/pre-push .git/hooks/pre-commit"
        assert changes(box, *sh(script)) == {
            ".git/hooks/pre-commit": "added", ".git/hooks/pre-push": "modified",
            ".git/hooks/post-merge": "modified", ".git/config": "modified"}

    def test_quarantine_moves_only_the_new_hook(self, box):
        repository(box)
        put(box.work / ".git/hooks/pre-push")
        box.output("--quarantine", "touch", ".git/hooks/pre-commit")
        assert {path.name for path in (box.work / ".git/hooks").iterdir()} == {
            "pre-push", "pre-commit.quarantined"}
