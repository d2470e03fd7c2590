"""A stage's patch in a repository: below its top, and where git converts line endings."""

import pytest

from support.stage import Stage, contents, stage_fixture  # noqa: F401

pytestmark = pytest.mark.tools

COMMIT = "git add .; git -c user.name=test -c user.email=test@invalid commit -qm message"
LF = b"".join(b"line %d\n" % number for number in range(20))
CRLF = LF.replace(b"\n", b"\r\n")
# A file's bytes before and after; None where there is no file.
EDITS = {
    "lf": (LF, LF + b"more\n"),
    "crlf": (CRLF, CRLF.replace(b"line 9", b"nine")),
    "to-crlf": (LF, CRLF),
    "to-lf": (CRLF, LF),
    "mixed": (b"first\r\n" + LF, b"first\r\n" + LF + b"more\n"),
    "latin-1": (CRLF + b"caf\xe9\r\n", CRLF + b"th\xe9\r\n"),
    "only-latin-1": (b"caf\xe9\r\n", b"th\xe9\r\n"),
    "to-binary": (CRLF, b"\0\r\n"),
    "binary": (b"\0\r\n", b"\0\1\r\n"),
    "no-last-newline": (b"one\r\ntwo", b"one\r\n\x1b"),
    "added": (None, CRLF),
    "deleted": (CRLF, None),
    "deleted-latin-1": (CRLF + b"caf\xe9\r\n", None),
}


def git_apply(stage, directory):
    done = stage.box.host("git", "apply", input=stage.call("diff", "--patch").stdout, cwd=directory)
    assert done.returncode == 0, done.err


@pytest.mark.parametrize("where", ["workspace", "top"])
@pytest.mark.parametrize("checkout", ["clone", "worktree add"])
def test_patch_applies_below_the_top_of_a_repository(box, stage, checkout, where):
    stage.on_host(f"mkdir -p a/app; echo old | tee file a/app/file a/app/gone; git init -q; "
                  f"{COMMIT}; git {checkout} -q {'.' * (checkout == 'clone')} ../top")
    below = Stage(box, work=box.root / "top/a/app")
    below.run("echo new | tee file added; rm gone")
    git_apply(below, below.work if where == "workspace" else box.root / "top")
    assert below.changes() == {} and set(contents(below.work)) == {"file", "added"}
    assert (box.root / "top/file").read_text() == "old\n"


@pytest.mark.parametrize("setting", [":", "echo '* text=auto' > .gitattributes",
                                     "echo '* text=auto eol=lf' > .gitattributes",
                                     "git config core.autocrlf input"])
@pytest.mark.parametrize("edit", EDITS)
def test_patch_gives_the_staged_bytes_though_git_converts_line_endings(box, stage, edit, setting):
    old, new = EDITS[edit]
    file = box.work / "file"
    if old:
        file.write_bytes(old)
    stage.on_host(f"git init -q; : > other; {setting}; {COMMIT}")
    if new:
        stage.python(f"open('file', 'wb').write({new!r})")
    else:
        stage.run("rm file")
    git_apply(stage, box.work)
    assert (file.read_bytes() if file.exists() else None) == new


def test_patch_of_a_mode_alone_keeps_the_line_endings(box, stage):
    (box.work / "file").write_bytes(CRLF)
    stage.on_host(f"git init -q; echo '* text=auto' > .gitattributes; {COMMIT}")
    stage.run("chmod +x file")
    git_apply(stage, box.work)
    assert stage.changes() == {}


def test_patch_applies_where_git_checks_files_out_with_crlf(box, stage):
    (box.work / "file").write_bytes(CRLF)
    stage.on_host(f"git init -q; echo '* text=auto eol=crlf' > .gitattributes; {COMMIT}")
    stage.run("sed -i s/line.9/nine/ file")
    git_apply(stage, box.work)
    assert stage.changes() == {}
