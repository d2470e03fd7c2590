"""Masks and protections while the host changes the same tree."""

import os
import shutil
import signal

import pytest

from support.harness import failing, put, sh, token, unenforced
from support.live import Live, admits, lapses, repository, save
from support.processes import children, wait_until
from support.serve import Server, shell


@pytest.fixture(params=[("--deny", "deny", "cat"), ("--protect", "protect", "echo x >>")],
                ids=["mask", "protection"])
def kind(request):
    """The flag, the control that a lapse is listed under, and what the flag forbids."""
    return request.param


class TestReplacedFile:
    def test_is_covered_again_each_time_and_an_unused_gap_is_only_told(self, box, kind, mode):
        flag, control, use = kind
        path = put(box.work / "a/file")
        live = Live(box, *mode, flag, path)
        for _ in range(3):
            save(path, "new")
            live.await_mount(path)
            assert not live.can(f"{use} {path}")
        result = live.finish()
        assert (path.read_text(), lapses(result, control)) == ("new", [])
        assert "protected_paths" in result["enforced"]
        assert any(f"replaced or removed {path}" in each for each in result["warnings"])

    def test_use_while_the_supervisor_is_stopped_is_admitted(self, box, kind):
        flag, control, use = kind
        path = put(box.work / "file")
        live = Live(box, flag, path)
        live.pause()
        save(path)
        assert live.can(f"{use} {path}")
        live.resume()
        live.await_mount(path)
        assert not live.can(f"{use} {path}")
        result = live.finish()
        assert admits(result, control, path)
        assert ("protected_paths" in result["enforced"]) == (control == "deny")

    @pytest.mark.parametrize("line", ["rm file", "echo x >mine && mv mine file", "ln file link"])
    def test_other_ways_to_use_a_gap_are_admitted(self, box, kind, line):
        flag, control, _ = kind
        path = put(box.work / "file")
        live = Live(box, flag, path)
        live.pause()
        save(path)
        assert live.can(line)
        live.resume()
        wait_until(live.is_idle)
        assert admits(live.finish(), control, path)

    def test_use_of_the_hosts_temporary_file_is_admitted(self, box, kind):
        flag, control, use = kind
        path = put(box.work / "file")
        live = Live(box, flag, path)
        temporary = put(box.work / "file.lock")
        assert live.can(f"{use} {temporary}")
        temporary.rename(path)
        assert admits(live.finish(), control, path)

    @pytest.mark.parametrize("line", [
        "echo x >mine; mv mine file.lock", "rm file.lock; echo x >file.lock",
        "mv file.lock away; echo x >file.lock", "echo x >file.lock; touch $(seq 2000)",
    ])
    def test_a_swap_of_the_hosts_temporary_file_is_admitted(self, box, line):
        path = put(box.work / "file")
        live = Live(box, "--protect", path)
        temporary = put(box.work / "file.lock")
        assert live.can(line)
        temporary.rename(path)
        assert admits(live.finish(), "protect", path) and path.read_text() == "x\n"

    def test_a_file_from_where_nothing_is_watched_is_admitted(self, box):
        path = put(box.work / "file")
        live = Live(box, "--protect", path)
        temporary = put(box.work / "other/new")
        assert live.can(f"echo x >{temporary}")
        temporary.rename(path)
        assert admits(live.finish(), "protect", path)

    def test_removed_and_made_again_as_a_directory(self, box, kind):
        flag, control, use = kind
        path = put(box.work / "file")
        live = Live(box, flag, path)
        path.unlink()
        inner = put(path / "inner")
        live.await_mount(path)
        assert not live.can(f"{use} {inner}")
        assert admits(live.finish(), control, path)

    def test_below_a_replaced_directory_which_is_pinned_again(self, box, kind):
        flag, control, use = kind
        path = put(box.work / "a/b/file")
        live = Live(box, flag, path)
        shutil.rmtree(box.work / "a")
        put(box.work / "new/b/file").parent.parent.rename(box.work / "a")
        live.await_mount(path)
        assert not live.can(f"{use} {path}") and not live.can("mv a moved")
        assert live.can("touch a/b/other")
        assert admits(live.finish(), control, path)

    def test_in_a_read_grant(self, box):
        path = put(box.outside / "tree/a/file")
        live = Live(box, "--read", box.outside / "tree", "--deny", path)
        path.parent.rename(box.outside / "old")
        put(path)
        live.await_mount(path)
        assert not live.can(f"cat {path}")
        assert admits(live.finish(), "deny", path)

    def test_a_file_of_pinfolds_own_comes_back_too(self, box):
        path = put(box.work / "tool", "checked")
        digest = box.host("sha256sum", path).out.split()[0]
        live = Live(box, "--verify", f"{path}={digest}")
        save(path, "other")
        live.await_mount(path)
        assert live.can("grep checked tool") and not live.can("echo x >>tool")

    @pytest.mark.root
    def test_for_another_user(self, box, kind):
        flag, _, use = kind
        path = put(box.work / "file")
        box.root.chmod(0o755)
        os.chown(box.work, 54321, 54321)
        live = Live(box, "--user", "54321:54321", flag, path)
        live.pause()
        save(path)
        path.chmod(0o666)
        assert live.can(f"{use} {path}")
        live.resume()
        live.await_mount(path)
        assert not live.can(f"{use} {path}")

    def test_in_a_pool(self, box):
        path = put(box.work / ".env")
        server = Server(box, "--pool", 1, "--workspace", box.work, "--deny", path)
        assert server.output(["echo"]) == "\n"
        server.built()
        for _ in range(2):  # which may give the file its first inode number again
            save(path)
        assert server.ask(["cat", str(path)])["status"] == "nonzero"
        server.built()
        server.send(id=1, argv=shell(
            ": >up; until [ -e go ]; do sleep 0.01; done; while cat .env; do sleep 0.01; done"))
        wait_until((box.work / "up").exists)
        save(path)
        put(box.work / "go")
        assert any(str(path) in each for each in server.receive()["warnings"])

    def test_a_mount_that_cannot_be_put_back_is_admitted(self, box, kind):
        flag, control, use = kind
        path = put(box.work / "file")
        live = Live(box, "--unrestricted-network", flag, path, via=failing("setns", 1))
        save(path)
        wait_until(live.is_idle)
        assert live.can(f"{use} {path}")
        assert "could not be put back" in lapses(live.finish(), control)[0]

    def test_a_process_that_is_born_stopped_goes_on(self, box):
        """The kernel does that to the child of a fork that outlasts the guard's stop."""
        path = put(box.work / "file")
        live = Live(box, "--deny", path)
        command = children(children(live.process.pid)[0])[0]
        save(path)
        live.await_mount(path)
        os.kill(command, signal.SIGSTOP)
        assert live.can("true")

    def test_a_stage_keeps_its_mask(self, box):
        path = put(box.work / ".env")
        live = Live(box, "--dry-run", "--deny", path)
        save(path)
        assert not live.can("cat .env")
        assert lapses(live.finish(), "deny") == []


class TestHiddenAndExcepted:
    @pytest.mark.parametrize("rule, exists", [(".env", True), (".env", False), ("**/.e*", False)])
    def test_a_hidden_file_reads_as_empty_again(self, box, rule, exists):
        path = put(box.work / ".env") if exists else box.work / ".env"
        live = Live(box, "--hide", rule)
        save(path)
        live.await_mount(path)
        assert live.can("cat .env") and not live.can("grep . .env")

    def test_a_later_path_that_is_denied_too_is_denied(self, box):
        live = Live(box, "--hide", ".e*", "--deny", "*nv")
        live.await_mount(put(box.work / ".env"))
        assert not live.can("cat .env")

    def test_an_exception_that_appears_is_not_masked(self, box):
        live = Live(box, "--deny", ".env*", "--except", ".env.example")
        put(box.work / ".env.example")
        live.await_mount(put(box.work / ".env"))
        assert live.can("cat .env.example") and not live.can("cat .env")

    def test_an_excepted_file_follows_the_host(self, box):
        path, other = put(box.work / "keys/public"), put(box.work / "keys/private")
        live = Live(box, "--deny", "keys", "--except", path)
        save(path, content := token())
        wait_until(lambda: live.can(f"grep {content} {path}"))
        assert not live.can(f"cat {other}")


class TestGrantedFile:
    @pytest.mark.parametrize("flag", ["--read", "--write"])
    def test_follows_the_host_with_the_same_access(self, any_box, flag):
        path = put(any_box.root / "granted/file")
        neighbour = put(path.with_name("neighbour"))
        live = Live(any_box, flag, path)
        for keeps_backup in (False, True, False):
            if keeps_backup:
                path.rename(path.with_name("backup"))
            save(path, content := token())
            wait_until(lambda: live.can(f"grep {content} {path}"))
            assert live.can(f"echo x >>{path}") == (flag == "--write")
            assert path.read_text().endswith("x\n") == (flag == "--write")
        assert not live.can(f"cat {neighbour}") and not live.can(f"touch {path}2")

    def test_does_not_follow_a_link(self, box):
        path, secret = put(box.outside / "file", "first"), put(box.home / "secret", "hidden")
        live = Live(box, "--read", path)
        path.unlink()
        path.symlink_to(secret)
        wait_until(live.is_idle)
        assert live.can(f"grep first {path}")


class TestLaterPath:
    @pytest.mark.parametrize("rule, name", [
        ("**/.env", "old/.env"), ("**/.env", "new/deep/er/.env"), ("*/conf/*.key", "x/conf/a.key"),
        ("absent/*.key", "absent/a.key"), ("plain", "plain"), ("a/b/plain", "a/b/plain"),
    ])
    def test_is_masked_and_admitted(self, box, rule, name):
        (box.work / "old").mkdir()
        live = Live(box, "--deny", rule)
        path = box.work / name
        other = put(path.with_name("other"))
        put(path)
        live.await_mount(path)
        assert live.can(f"cat {other}") and not live.can(f"cat {path}")
        assert admits(live.finish(), "deny", path)

    @pytest.mark.parametrize("rule", ["app/.env", "**/.env"])
    @pytest.mark.parametrize("before", ["true", "ls app", "! cat app/.env"])
    def test_in_a_stage(self, box, rule, before):
        put(box.work / "app/other")
        live = Live(box, "--dry-run", "--deny", rule)
        assert live.can(before)
        put(box.work / "app/.env")
        wait_until(live.is_idle)
        wait_until(lambda: not live.can("cat app/.env"))
        assert admits(live.finish(), "deny", box.work / "app/.env")

    def test_in_a_tree_that_is_moved_in(self, box):
        live = Live(box, "--deny", "**/.env")
        put(box.outside / "tree/a/b/.env")
        (box.outside / "tree").rename(box.work / "tree")
        live.await_mount(box.work / "tree/a/b/.env")
        assert not live.can("cat tree/a/b/.env")

    def test_long_paths_do_not_take_the_supervisors_memory(self, box):
        live = Live(box, "--deny", "**/.env")
        deep = box.work.joinpath(*["d" * 250] * 15)
        (deep / "0").mkdir(parents=True)
        for number in range(36000):
            if number % 2000 == 0:
                wait_until(live.is_idle)
            os.rename(f"{deep}/{number}", f"{deep}/{number + 1}")
        assert "memory" in lapses(live.finish(), "deny")[0]

    def test_what_does_not_match_is_left_alone(self, box):
        put(box.work / "a.key")
        result = box.result("--deny", "*.key", *sh("mkdir d; echo 1 >d/b.key; sleep 0.1; cat d/*"))
        assert (result["stdout"], result["warnings"], lapses(result, "deny")) == ("1\n", [], [])


@pytest.mark.tools
class TestWithoutInotify:
    @pytest.mark.parametrize("call, error, setting", [
        ("inotify_init1", 24, "max_user_instances"), ("inotify_add_watch", 28, "max_user_watches")])
    def test_it_is_said_and_the_guard_looks_for_itself(self, box, call, error, setting):
        path = put(box.work / ".env")
        git = repository(box)
        live = Live(box, "--deny", "**/.env", via=failing(call, error))
        save(path)
        live.await_mount(path)
        live.await_mount(put(box.work / "a/b/.env"))
        assert live.can("touch .git/commondir")
        result = live.finish()
        assert {"deny", "protected_paths"} <= unenforced(result)
        assert setting in lapses(result, "deny")[0] and not (git / "commondir").exists()


@pytest.mark.tools
class TestGitDirectory:
    def test_a_name_that_git_obeys_is_moved_while_the_command_runs(self, box):
        git = repository(box)
        live = Live(box)
        assert live.can("echo ../other >.git/commondir")
        wait_until((git / "commondir.quarantined").exists)
        result = live.finish()
        assert (git / "commondir.quarantined").read_text() == "../other\n"
        assert [each["path"] for each in result["changes"]] == [f"{git}/commondir"]

    @pytest.mark.parametrize("name", ["commondir", "config.worktree", "unheard-of"])
    @pytest.mark.parametrize("script", [
        ': >"$1"', 'ln -s x "$1"', 'mkdir x; mv x "$1"', ': >"$1"; chmod 111 .git; kill -9 $$'])
    def test_none_is_left_when_the_run_ends(self, box, name, script):
        git = repository(box)
        result = box.result(*sh(script, git / name))
        assert not os.path.lexists(git / name) and os.path.lexists(git / f"{name}.quarantined")
        assert any(f"{git}/{name}.quarantined" in each for each in result["warnings"])

    def test_unprotect_lets_a_name_stay(self, box):
        git = repository(box)
        assert box.result("--unprotect", ".git/own", "touch", ".git/own")["warnings"] == []
        assert (git / "own").exists()

    def test_what_was_there_and_a_passing_file_of_the_hosts_stay(self, box):
        git = repository(box)
        put(git / "tool-state")
        live = Live(box)
        save(git / "tool-state", "new")
        assert box.host("sed", "-i", "s/false/no/", git / "config").returncode == 0
        assert live.finish()["changes"] == [] and (git / "tool-state").read_text() == "new"

    def test_everyday_git_makes_no_name_that_is_moved(self, box):
        git = repository(box)
        result = box.result(*sh("""set -e
            git() { command git -c user.name=A -c user.email=a@b "$@"; }
            git checkout -qb side; echo side >file; git commit -qam side; git checkout -q main
            echo main >file; git commit -qam main; git merge side || git merge --abort
            git rebase side || git rebase --abort; git cherry-pick side || git cherry-pick --abort
            echo x >>file; git stash; git tag -am t t; git notes add -m n; git fetch . side
            git update-index --split-index; git gc -q; git bisect start main main~
            GIT_EDITOR='sed -i s/main/other/' git replace --edit main; git merge side ||:
            """))
        assert (result["status"], result["warnings"]) == ("ok", []), result
        assert not list(git.glob("*.quarantined*"))
