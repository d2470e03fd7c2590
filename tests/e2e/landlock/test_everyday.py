"""The everyday-work tests on the Landlock backend, under a container's filter.

What does not work there is held to fail as docs/backends.md says. The tests of protected paths are
left out: test_selection.py holds that the result admits to their lack.
"""

import pytest

from everyday import test_git as git
from everyday import test_programs as everyday
from filesystem import test_toolchains as toolchains
from runtime import test_terminal as terminals
from support.harness import ATTEMPT, PINFOLD, bwrap, put, python, sh
from support.landlock import BACKEND, CONTAINER

pytestmark = pytest.mark.landlock_backend

repository, layout = git.repository, toolchains.layout


def fails(test, *arguments, saying):
    with pytest.raises(AssertionError, match=saying):
        test(*arguments)


@pytest.mark.scopes
class TestNativeCode(everyday.TestNativeCode):
    pass


@pytest.mark.scopes
class TestPython(everyday.TestPython):
    @pytest.mark.tools
    def test_default_certificates_are_the_hosts_and_private_keys_are_absent(self, box):
        fails(super().test_default_certificates_are_the_hosts_and_private_keys_are_absent, box,
              saying="'EACCES' == 'ENOENT'")

    @pytest.mark.parametrize("family, address, works", [
        ("AF_INET", ("localhost", 0), True), ("AF_UNIX", "/tmp/socket", False),
        ("AF_UNIX", "socket", True), ("AF_UNIX", "", True),
    ], ids=["tcp", "unix-in-tmp", "unix-in-workspace", "abstract"])
    def test_server_and_client(self, box, family, address, works):
        if works:
            super().test_server_and_client(box, family, address)
        else:
            fails(super().test_server_and_client, box, family, address, saying="PermissionError")


@pytest.mark.scopes
class TestPrograms:
    test_npm = staticmethod(everyday.test_npm_test_with_child_processes)
    test_shell_idiom = staticmethod(everyday.test_shell_idiom)
    test_system_table = staticmethod(everyday.test_system_table_reads_as_outside)
    test_tar = staticmethod(everyday.test_tar_with_foreign_owners_unpacks)

    @pytest.mark.tools
    def test_java_has_temporary_files_and_a_home(self, box):
        box.env["TMPDIR"] = box.tmp / "a b"
        box.env["TMPDIR"].mkdir()
        box.tmp = box.env["TMPDIR"]
        source = put(box.work / "Main.java", """
import java.nio.file.*;
class Main {
    public static void main(String[] arguments) throws Exception {
        var file = Files.writeString(Files.createTempFile("pinfold", null), "kept");
        System.out.println(Files.readString(
            Files.move(file, Path.of(System.getProperty("user.home"), "file"))));
    }
}
""")
        assert box.output("java", "-XX:TieredStopAtLevel=1", source) == "kept\n"

    def test_copies_keep_their_modes_and_times(self, box):
        put(box.outside / "tree/file").chmod(0o751)
        script = sh('cp -a "$1" . && stat -c "%a %y" tree tree/file "$1" "$1/file"',
                    box.outside / "tree")
        lines = box.output("--read", box.outside, *script).splitlines()
        assert lines[:2] == lines[2:]

    @pytest.mark.tools
    def test_parallel_make_where_a_sysctl_refuses_namespaces(self, box):
        box.host_prefix = bwrap("--disable-userns")
        everyday.TestNativeCode().test_parallel_make(box)


def test_one_process_needs_no_children(box):
    script = python("""
import asyncio, pathlib, shutil, tempfile
async def work():
    with tempfile.TemporaryDirectory() as directory:
        file = pathlib.Path(directory, "file")
        await asyncio.to_thread(file.write_text, "works")
        shutil.copy2(file, "copy")
asyncio.run(work())
""")
    box.output("--no-children", *script)
    assert (box.work / "copy").read_text() == "works"


@pytest.mark.tools
@pytest.mark.scopes
class TestGit(git.TestEverydayCommands, git.TestUsersConfiguration):
    checkout = git.TestOtherCheckouts.checkout

    def test_configuration_changes_only_once_unprotected(self, box, repository):
        fails(super().test_configuration_changes_only_once_unprotected, box, repository,
              saying="--unprotect .*/.git/config")

    def test_commit_works_in_another_checkout_and_the_main_one_stays_closed(self, box, checkout):
        done = box.run(*sh(git.COMMIT), cwd=checkout)
        assert (done.returncode, done.err) == (0, "")
        assert git.last_commit(box, checkout) == f"inside: {git.AUTHOR}"
        assert box.attempt("read", box.outside / "tracked", cwd=checkout) == "EACCES"


@pytest.mark.scopes
def test_toolchain_runs_without_its_credentials(box, layout):
    toolchains.test_credentials_and_the_rest_of_the_home_stay_unreadable(box, layout)
    assert box.attempt("write", box.home / layout.data, flags=["--toolchains"]) == "EACCES"


@pytest.mark.tools
@pytest.mark.scopes
class TestTerminal:
    JOBS = terminals.TestJobControl
    test_interrupt = JOBS.test_interrupt_ends_a_command_that_does_not_catch_it
    test_shell_inside_controls_its_own_jobs = JOBS.test_shell_inside_controls_its_own_jobs
    test_resize_is_signalled = JOBS.test_resize_is_signalled
    test_suspend_and_resume = JOBS.test_suspend_and_resume

    @pytest.fixture
    def pipeline(self):
        return ""

    @pytest.fixture
    def terminal(self, box):
        terminal = terminals.Terminal(box)
        (box.outside / "pinfold").unlink()
        words = " ".join(map(str, (*CONTAINER, PINFOLD, "run", *BACKEND)))
        put(box.outside / "pinfold", f'#!/bin/sh\nshift; exec {words} "$@"\n').chmod(0o755)
        return terminal

    def test_one_line_says_what_is_missing(self, terminal):
        assert terminal.run("pinfold run --quiet true; pinfold run false") == 1
        line, advice = (line for line in terminal.screen().splitlines()
                        if line.startswith("pinfold:"))
        assert "Landlock" in line and "git hooks" in line and "--trace" in advice

    def test_callers_terminal_is_closed(self, box, terminal):
        attempt = f"{ATTEMPT} read {terminal.device} >> seen"
        assert terminal.run(f"pinfold run --read {ATTEMPT} {attempt}; {attempt}") == 0
        assert (box.work / "seen").read_text().split() == ["EACCES", "ok"]
