"""What a command sets in a repository's configuration, and what of it reaches the host."""

import json
import shutil

import pytest

from support.git import host, inside, make_repository, settings, warns
from support.harness import put, sh, token, unenforced
from support.live import Live
from support.serve import Server

pytestmark = pytest.mark.tools

URL = "https://example.test/project"


@pytest.fixture
def config(box):
    """Of a repository whose main tracks origin, a bare repository in the workspace."""
    make_repository(box)
    host(box, "git init -q --bare origin.git; echo '*.git' >.git/info/exclude;"
              "git remote add origin ./origin.git; git push -qu origin main;"
              "git push -q origin main:other")
    return box.work / ".git/config"


class TestHarmless:
    @pytest.mark.parametrize("script", [
        f"git remote add fork {URL}",
        "git remote add -t main --no-tags fork git@example.test:team/project.git",
        "git remote add second ./origin.git; git switch -qc topic; git push -qu second topic",
        "git switch -qc topic/one; git push -qu origin HEAD",
        "git checkout -q --track origin/other",
        "git branch -m main trunk",
        "git branch --unset-upstream",
        "git branch -u origin/other",
        "git switch -q other; git branch -qD main",
        "git config user.name 'Zoë \"Z\" O; #\\'; git config pull.rebase true",
        "git config core.filemode false; git config core.autocrlf input",
        "git config branch.main.description \"$(printf 'one\\n[core]\\npager = two')\"",
    ])
    def test_ends_as_it_does_outside(self, box, config, script):
        twin = shutil.copytree(box.work, box.outside / "twin")
        before = settings(box)
        host(box, script, cwd=twin)
        result = inside(box, script)
        assert settings(box) == settings(box, twin) != before
        assert not warns(result, "not kept") and not result["changes"]
        assert "protected_paths" not in unenforced(result)

    def test_comments_and_mode_stay_and_a_new_remote_is_told(self, box, config):
        text = "# mine\n" + config.read_text()
        put(config, text).chmod(0o600)
        assert warns(inside(box, f"git remote add fork {URL}"), "remote.fork.url", URL)
        assert config.read_text().startswith(text) and config.stat().st_mode & 0o777 == 0o600
        assert not list(config.parent.glob("*.lock"))

    def test_is_kept_after_a_timeout(self, box, config):
        result = box.result("--timeout", "2s", *sh("git config pull.ff only; sleep 60"))
        assert result["status"] == "timeout" and "pull.ff=only" in settings(box)

    def test_stage_keeps_it_for_review(self, box, config):
        before = settings(box)
        stage = ("--stage", box.outside / "stage")
        result = inside(box, "git config pull.ff only; git config core.pager evil", *stage)
        assert [change["path"] for change in result["changes"]] == [str(config)]
        assert settings(box) == before
        shown = inside(box, "git config --list", *stage)["stdout"]
        assert "pull.ff=only" in shown and "evil" not in shown

    @pytest.mark.root
    def test_is_merged_with_the_rights_of_the_command_s_user(self, box, config):
        box.root.chmod(0o755)
        host(box, "chown -R 54321:54321 .")
        inside(box, "git config pull.ff only", "--user", "54321:54321")
        assert "ff = only" in config.read_text() and config.stat().st_uid == 54321
        host(box, "chown 0:0 .git/config")
        assert warns(inside(box, "git config gc.auto 0", "--user", "54321:54321"), "not kept")

    def test_protect_makes_the_file_read_only(self, box, config):
        assert box.run("--protect", config, "git", "config", "pull.ff", "only").returncode != 0
        assert "pull.ff=only" not in settings(box)


class TestRefused:
    @pytest.mark.parametrize("key, value", [
        ("core.fsmonitor", "./run"), ("core.hooksPath", "hooks"), ("core.sshCommand", "run"),
        ("core.worktree", "/"), ("alias.st", "!run"), ("include.path", "../more"),
        ("filter.x.clean", "run"), ("credential.helper", "run"), ("http.proxy", URL),
        (f"url.{URL}.insteadOf", "./"), ("submodule.x.url", URL), ("unheard.of", "1"),
        ("remote.origin.url", URL), ("remote.origin.pushurl", URL),
        ("remote.origin.uploadpack", "run"), ("remote.pushDefault", "origin"),
        ("remote.origin.fetch", "+refs/heads/*:refs/heads/*"),
        ("remote.new.url", "ext::sh -c run"), ("remote.new.url", "helper::x"),
        ("remote.new.url", "helper://x"), ("remote.new.url", "ssh://-oProxyCommand=run/x"),
        ("remote.new.url", "~/x"), ("branch.main.remote", "./planted"),
        ("branch.new.remote", URL), ("branch.main.merge", "--upload-pack=run"),
        ("pull.rebase", "interactive"), ("gc.auto", "many"), ("user.name", "\x1b[2J"),
    ])
    def test_setting_stays_inside_and_is_told(self, box, config, key, value):
        before = settings(box)
        result = box.result(*sh('git config pull.ff only && git config "$@"', key, value))
        assert result["status"] == "ok"
        assert settings(box) == sorted([*before, "pull.ff=only"])
        assert warns(result, key.rpartition(".")[2].lower(), "not kept", f"--unprotect {config}")

    @pytest.mark.parametrize("script", [
        "git remote remove origin",
        f"git remote remove origin; git remote add origin {URL}",
        f"git remote set-url --add origin {URL}",
        f"git remote add new {URL}; git config branch.main.remote new",
    ])
    def test_next_push_goes_where_it_did(self, box, config, script):
        assert warns(inside(box, script), "not kept")
        assert host(box, "git remote get-url --push --all origin") == "./origin.git\n"
        assert "branch.main.remote=new" not in settings(box)

    @pytest.mark.parametrize("planted", ["sub", "sub.git"])
    def test_remote_cannot_fall_back_from_a_damaged_repository(self, box, config, planted):
        host(box, "git init -q sub")
        result = inside(box, f"echo junk >sub/.git/HEAD; git init -q --bare {planted};"
                             "git remote add new $PWD/sub")
        assert warns(result, "remote.new.url", "not kept") and "new" not in host(box, "git remote")

    @pytest.mark.parametrize("url", [
        "a/b/c/planted.git", "a/b/c/planted", "file://$PWD/a/b/c/planted.git", "link",
        "/proc/self/cwd/a/b/c/planted.git", "deep/../origin.git",
    ])
    def test_remote_cannot_be_a_repository_that_the_command_made(self, box, config, url):
        result = inside(box, "git init -q --bare a/b/c/planted.git; ln -s a/b/c/planted.git link;"
                             f"ln -s link deep; git remote add new {url}")
        assert warns(result, "remote.new.url", "not kept")
        assert host(box, "git remote") == "origin\n"

    def test_remote_can_be_a_repository_out_of_the_command_s_reach(self, box, config):
        inside(box, f"git remote add new {make_repository(box, box.outside)}")
        assert host(box, "git ls-remote new main")

    @pytest.mark.parametrize("script", [
        'echo "[broken" >>"$copy"',
        'printf "[a]\\nb = %5000s.\\n" x | tr " " x | sed s/x=x/=/ >>"$copy"',
        'head -c 1100000 /dev/zero >>"$copy" || true',
        'seq -f "[a]k%g" 11000 >>"$copy"',
        'rm "$copy"', 'rm "$copy"; mkfifo "$copy"', 'rm "$copy"; ln -s "$bait" "$copy"',
        ": >.git/config.lock",
    ], ids=["malformed", "long", "large", "many", "gone", "pipe", "link", "locked"])
    def test_copy_that_cannot_be_merged_changes_nothing(self, box, config, script):
        before = config.read_text()
        bait = put(box.outside / "bait", before + "[user]\nname = Bait\n")
        result = inside(box, f"bait={bait} copy=$(readlink .git/config); git config pull.ff only;"
                             + script)
        assert warns(result, f"changes to {config} were not kept")
        assert config.read_text() == before

    @pytest.mark.parametrize("script", [
        "rm .git/config", "mv file .git/config", "mv .git/config moved", "mv .git moved",
    ])
    def test_file_cannot_be_removed_or_replaced(self, box, config, script):
        before = config.read_text()
        assert box.run(*sh(script)).returncode == 1
        assert config.read_text() == before

    def test_credential_in_a_key_is_not_told(self, box, config):
        secret = token()
        result = inside(box, 'git config "a.$KEY.b" c', "--credential", "KEY", env={"KEY": secret})
        assert warns(result, "not kept") and secret not in json.dumps(result)


class TestBesideTheHost:
    def test_edits_of_both_are_kept_and_the_host_wins_a_conflict(self, box, config):
        live = Live(box)
        assert live.can("git config pull.ff only && git config user.name Command")
        host(box, "git config user.name Host; git config alias.mine status;"
                  "git config --unset branch.main.merge")
        expected = sorted([*settings(box), "pull.ff=only"])
        assert warns(live.finish(), "user.name", "the host's value was kept")
        assert settings(box) == expected

    def test_copy_is_put_back_after_the_host_has_saved(self, box, config):
        live = Live(box)
        assert live.can("git config pull.ff only")
        for value in "one", "two":
            host(box, f"git config alias.mine {value}")
            live.await_mount(config)
        assert live.can("git config core.pager evil && git config fetch.prune true")
        result = live.finish()
        assert {"pull.ff=only", "fetch.prune=true", "alias.mine=two"} <= set(settings(box))
        assert "evil" not in config.read_text() and warns(result, "core.pager", "not kept")
        assert "protected_paths" not in unenforced(result)

    @pytest.mark.parametrize("line", ["git config core.pager evil", "echo '#evil' >>.git/config"])
    def test_write_before_it_is_back_is_admitted(self, box, config, line):
        live = Live(box)
        live.pause()
        host(box, "git config alias.mine status")
        assert live.can(line)
        live.resume()
        assert "protected_paths" in unenforced(live.finish()) and "evil" in config.read_text()

    def test_two_runs_lose_nothing_of_each_other(self, box, config):
        live = Live(box)
        assert live.can("git config pull.ff only")
        inside(box, "git config fetch.prune true")
        assert "protected_paths" not in unenforced(live.finish())
        assert {"pull.ff=only", "fetch.prune=true"} <= set(settings(box))

    def test_sandbox_that_was_built_ahead_sees_what_the_last_one_set(self, box, config):
        server = Server(box, "--pool", "2", "--workspace", box.work)
        for name in "One", "Two", "Three":
            server.built()
            server.output(["git", "config", "user.name", name])
            assert server.output(["git", "config", "user.name"]) == f"{name}\n"
