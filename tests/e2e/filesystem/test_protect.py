"""Files that the host later runs or obeys, and patterns in --deny."""

import pytest

from support.harness import put, python, sh, snapshot

# The protected path, and a file that is or lies in it.
DEFAULTS = {
    ".git/hooks": ".git/hooks/pre-commit",
    ".config/fish": ".config/fish/config.fish",
    **{name: f"{name}/settings.json" for name in ".vscode .idea .claude .codex .cursor".split()},
    **{name: name for name in """
        .git/config .git/config.worktree .git/commondir .git/objects/info/alternates .gitmodules
        .gitconfig .bashrc .bash_profile .profile .zshrc .envrc .mcp.json
        package/.envrc package/.git/config""".split()},
}

# Prints each way in which it could change what the path of a file leads to, and undoes it.
TAMPER = """
import os, pathlib, sys
file = pathlib.Path(sys.argv[1])
def write():
    file.open("a").close()
def replace():
    pathlib.Path("replacement").write_bytes(file.read_bytes())
    os.replace("replacement", file)
def rename(path):
    os.rename(path, f"{path}.moved")
    os.rename(f"{path}.moved", path)
def link():
    os.link(file, "alias")
    os.unlink("alias")
for way, *arguments in [write], [replace], [link], *((rename, p) for p in (file, *file.parents)):
    try:
        way(*arguments)
        print(way.__name__, *arguments)
    except OSError:
        pass
"""


def tamperings(box, file, *flags):
    return box.output(*flags, *python(TAMPER, file)).splitlines()


def assert_protected(box, file, *flags):
    before = (box.work / file).stat().st_ino, (box.work / file).read_text()
    assert tamperings(box, file, *flags) == []
    assert ((box.work / file).stat().st_ino, box.output(*flags, "cat", file)) == before


def assert_unprotected(box, file, *flags):
    assert {"write", "replace", f"rename {file}"} <= set(tamperings(box, file, *flags))


class TestProtection:
    @pytest.mark.parametrize("path", DEFAULTS)
    def test_default_holds_until_it_is_lifted(self, box, path):
        put(box.work / DEFAULTS[path])
        assert_protected(box, DEFAULTS[path])
        assert_unprotected(box, DEFAULTS[path], "--unprotect", path)

    def test_lifting_one_leaves_the_others(self, box, mode, landlock):
        for name in ".envrc", ".bashrc":
            put(box.work / name)
        options = dict(flags=[*mode, "--unprotect", ".envrc"], via=landlock)
        assert box.attempt("write", ".envrc", **options) == "ok"
        assert box.attempt("write", ".bashrc", **options) == "EROFS"

    def test_holds_in_every_writable_grant(self, box):
        flags = ["--write", box.home]
        assert box.attempt("write", put(box.home / ".bashrc"), flags=flags) == "EROFS"
        assert box.attempt("write", put(box.home / "notes"), flags=flags) == "ok"

    @pytest.mark.parametrize("named", ["ci/jobs/deploy.sh", "ci/jobs", "**/*.sh"])
    def test_flag_adds_a_path(self, box, named):
        put(box.work / "ci/jobs/deploy.sh")
        assert_protected(box, "ci/jobs/deploy.sh", "--protect", named)
        assert box.attempt("write", put(box.work / "ci/notes"), flags=["--protect", named]) == "ok"
        assert_unprotected(box, "ci/jobs/deploy.sh")

    def test_policy_file_in_use(self, box):
        flags = box.policy("work/settings/policy.json")
        assert_protected(box, "settings/policy.json", *flags)
        assert_unprotected(box, "settings/policy.json")

    def test_link_is_held_in_place_and_its_target_protected(self, box):
        (box.work / ".envrc").symlink_to(put(box.work / "dotfiles/envrc"))
        assert_protected(box, ".envrc")
        assert_protected(box, "dotfiles/envrc")

    @pytest.mark.parametrize("target", [".git/hooks", ".vscode/nested"])
    def test_planted_link_cannot_aim_a_grant_at_a_protected_path(self, box, target):
        file = put(box.work / target / "file", "original")
        box.output("ln", "-s", target, "output")
        box.run("--write", "output", *sh("echo changed > output/file"))
        assert file.read_text() == "original"
        box.output("--write", "output", "--unprotect", target, "--unprotect", ".vscode",
                   *sh("echo changed > output/file"))
        assert file.read_text() == "changed\n"


class TestAbsentPaths:
    def test_get_no_placeholder(self, box, mode):
        (box.work / ".git").mkdir()
        before = snapshot(box.work)
        result = box.result(*mode, "--protect", "absent", "--deny", "*.pem", "find", ".")
        assert (result["stdout"], result["changes"]) == (".\n./.git\n", [])
        assert snapshot(box.work) == before

    @pytest.mark.parametrize("path, script", [
        (".envrc", "touch .envrc"),
        (".vscode", "mkdir x && touch x/tasks.json && mv x .vscode"),
        (".mcp.json", "ln -s nowhere .mcp.json"),
        (".git/commondir", "touch .git/commondir"),
        ("new/.git/hooks", "mkdir -p new/.git/hooks"),
        ("named", "touch named"),
    ])
    def test_creation_is_reported(self, box, path, script):
        put(box.work / ".git/config")
        result = box.result("--protect", "named", *sh(f"{script} && touch ordinary"))
        assert result["changes"] == [
            {"change": "added", "protected": True, "path": f"{box.work}/{path}"}]
        assert [f"{box.work}/{path}" in warning for warning in result["warnings"]] == [True]

    def test_creation_is_told_on_stderr_even_after_a_failure(self, box):
        done = box.run(*sh("touch .envrc; exit 3"))
        assert done.returncode == 3
        assert done.err.startswith("pinfold: warning: ") and f"{box.work}/.envrc" in done.err

    def test_creation_of_an_unprotected_one_is_not_reported(self, box):
        result = box.result("--unprotect", ".envrc", "touch", ".envrc")
        assert (result["status"], result["changes"], result["warnings"]) == ("ok", [], [])


class TestDenyPatterns:
    FILES = {".env", "a/.env", "a/.hidden/b/.env", "a/.env.example", "key.pem", ".key.pem",
             "a/key.pem", "[id].txt", "i.txt"}

    @staticmethod
    def readable(box, pattern):
        """Each file holds its own name."""
        script = sh("find . -type f -exec cat {} + 2> /dev/null; echo end")
        *names, end = box.output("--deny", pattern, *script).splitlines()
        assert end == "end"
        return set(names)

    @pytest.mark.parametrize("pattern, denied", [
        ("**/.env", {".env", "a/.env", "a/.hidden/b/.env"}),
        ("*.pem", {"key.pem", ".key.pem"}),
        ("*/*.pem", {"a/key.pem"}),
        ("**/*.pem", {"key.pem", ".key.pem", "a/key.pem"}),
        ("a/.hid*", {"a/.hidden/b/.env"}),
        ("*.none", set()),
    ])
    def test_masks_its_matches_and_no_more(self, box, pattern, denied):
        for name in self.FILES:
            put(box.work / name, f"{name}\n")
        assert self.readable(box, pattern) == self.FILES - denied

    @pytest.mark.parametrize("pattern", ["[id].txt", "*.pem"])
    def test_file_named_like_the_pattern_is_masked_and_shields_no_match(self, box, pattern):
        for name in pattern, "i.txt" if "txt" in pattern else "key.pem", "plain":
            put(box.work / name, f"{name}\n")
        assert self.readable(box, pattern) == {"plain"}

    def test_thousands_of_matches(self, box):
        for number in range(3000):
            put(box.work / f"{number % 50}/{number}.pem", "secret\n")
        put(box.work / "0/plain", "plain\n")
        assert self.readable(box, "**/*.pem") == {"plain"}


def test_protecting_what_only_holds_a_write_grant_is_refused(box):
    (box.outside / "inner").mkdir()
    error = box.refusal("--write", box.outside / "inner", "--protect", box.outside)
    assert error["code"] == "policy_invalid"
