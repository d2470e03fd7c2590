"""--home: a directory of the host that is the sandbox's home, run after run."""

import json
import os
import stat
import tarfile
import zipfile

import pytest

from support.harness import put, sh, snapshot
from support.live import repository
from support.serve import Server, shell

UID = 54400
LANDLOCK = pytest.param(("--backend", "landlock"), marks=pytest.mark.scopes, id="landlock")
backends = pytest.mark.parametrize("backend", [pytest.param((), id="namespace"), LANDLOCK])


@pytest.fixture
def kept(box):
    return box.home / ".cache/pinfold/project"


def names(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*")}


@backends
def test_it_is_made_lasts_and_gets_no_litter(box, kept, backend, mode):
    put(box.home / ".gitconfig", "[user]\nname = Someone\n")
    granted, private = put(box.home / ".tool/settings", "granted"), put(box.home / ".ssh/id_rsa")
    flags = (*backend, *mode, "--home", kept, "--read", granted.parent, "--toolchains")
    assert box.plan(*flags)["home"] == str(kept) and not kept.exists()
    assert box.output(*flags, *sh('echo $HOME; echo left >~/note'), umask=0o077) == f"{kept}\n"
    script = 'cat ~/note "$1"; echo; git config user.name; cat "$2"'
    assert box.run(*flags, *sh(script, granted, private)).out == "left\ngranted\nSomeone\n"
    assert stat.S_IMODE(kept.stat().st_mode) == 0o700 and names(kept) == {"note"}


def test_the_policy_key(box, kept):
    box.output(*box.policy(home="~/.cache/pinfold/project"), *sh(": >~/note"))
    assert names(kept) == {"note"}


@backends
def test_settings_in_it_are_the_commands_own(box, kept, backend):
    script = 'git config --global --add a.b c; echo x >>~/.bashrc; git init -q ~/clone'
    for _ in range(2):
        result = box.result(*backend, "--home", kept, "--quarantine", *sh(script))
        assert (result["status"], result["changes"], result["warnings"]) == ("ok", [], [])
    assert (kept / ".bashrc").read_text() == "x\nx\n"


@backends
@pytest.mark.parametrize("bits", ["0", "777"])
def test_what_a_run_leaves_neither_widens_nor_breaks_the_next(box, kept, backend, bits):
    canary = put(box.outside / "canary")
    flags = (*backend, "--home", kept, "--toolchains")
    box.output(*flags, *sh('cd; mkfifo .gitconfig .npmrc; ln -s "$1" .cache; ln -s "$1" .git;'
                           'ln -s .config .config; mkdir -m 0 locked; chmod $2 .',
                           box.outside, bits))
    before = snapshot(box.outside)
    done = box.run(*flags, *sh(": >~/note && echo wrote; cat ~/.cache/canary; : >~/.cache/new"))
    assert done.out == "wrote\n" and snapshot(box.outside) == before
    assert kept.stat().st_mode & 0o722 == 0o700
    for flag in ("--read", "--report", "--events"):
        error = box.refusal(*flags, flag, kept / ".cache" / canary.name)
        assert error["code"] == "grant_escapes_staging"


@pytest.mark.parametrize("how", ["--dry-run", "--stage=../stage"])
@pytest.mark.parametrize("place", [(), ("--scratch",)])
def test_it_is_not_staged(box, kept, how, place):
    repository(box)
    result = box.result(how, *place, "--home", kept, *sh(": >staged; : >~/note"))
    assert [change["path"] for change in result["changes"]] == (
        [] if place else [str(box.work / "staged")])
    assert names(kept) == {"note"} and not (box.work / "staged").exists()


def test_a_part_of_it_can_be_denied(box, kept):
    secret = put(kept / "secret")
    flags = ("--home", kept, "--dry-run", "--deny", secret)
    assert box.run(*flags, *sh("echo ran; cat ~/secret")).out == "ran\n"
    for flag in ("--deny", "--protect"):
        assert str(kept) in box.refusal("--home", kept, flag, kept)["message"]


def test_requests_to_a_server_share_it(box, kept):
    server = Server(box, "--home", kept)
    for count in range(1, 8):
        assert server.output(shell("echo >>~/note; wc -l <~/note")) == f"{count}\n"


def test_a_learned_policy_names_it(box, kept):
    done = box.pinfold("learn", "--home", kept, *sh(": >~/note"))
    assert json.loads(done.out)["home"] == str(kept)


def test_dangerous_places_are_refused(box):
    (box.outside / "link").symlink_to(box.home)
    (box.work / "planted").symlink_to(box.outside)
    put(box.outside / "file")
    before = snapshot(box.root)
    for home, flags, reason in [
        (box.home, (), "real home"),
        (box.outside / "link", (), "real home"),
        (box.root, (), "real home"),
        (box.home / ".config", (), "secrets"),
        (box.home / ".ssh/new", (), "secrets"),
        ("/var/tmp", (), "system directory"),
        (box.work, (), "overlaps the writable"),
        (box.work / "inner", (), "overlaps the writable"),
        (box.work / "planted/new", (), "through the link"),
        (box.outside, ("--write", box.outside / "file"), "overlaps the writable"),
        (box.outside, ("--stage", box.outside / "stage"), "overlap"),
        (box.outside / "stage/home", ("--stage", box.outside / "stage"), "overlap"),
        (box.outside / "file", (), "not a directory"),
        (box.outside / "file/below", (), "Not a directory"),
    ]:
        assert reason in box.refusal("--home", home, *flags)["message"]
    assert snapshot(box.root) == before


def test_toolchains_in_the_real_home_are_still_found(box, kept):
    put(box.home / ".rustup/default", "stable")
    put(box.home / ".cargo/bin/rustup", '#!/bin/sh\ncat "${RUSTUP_HOME:-$HOME/.rustup}/default"'
        ).chmod(0o755)
    path = f"{box.home}/.cargo/bin:/usr/bin:/bin"
    assert box.output("--home", kept, "--toolchains", "rustup", env={"PATH": path}) == "stable"


@pytest.mark.root
@backends
def test_another_user_gets_a_home_of_its_own(box, backend):
    for directory in (box.root, box.outside):
        directory.chmod(0o755)
    home = box.outside / "homes/one"
    flags = (*backend, "--scratch", "--user", f"{UID}:{UID}")
    for _ in range(2):
        box.output(*flags, "--home", home, *sh("echo >>~/note"), umask=0o077)
    assert (home.stat().st_uid, (home / "note").read_text()) == (UID, "\n\n")
    assert "belongs to uid 0" in box.refusal(*flags, "--home", box.outside)["message"]


@pytest.mark.tools
@backends
def test_npm_installs_from_the_cache_of_an_earlier_run(box, kept, backend):
    manifest = put(box.outside / "package.json", '{"name": "kept", "version": "1.0.0"}')
    with tarfile.open(box.work / "kept.tgz", "w:gz") as archive:
        archive.add(manifest, "package/package.json")
    put(box.work / "package.json", "{}")
    npm = ("npm", "--offline", "--no-audit", "--no-fund")
    box.output(*backend, "--home", kept, *npm, "install", "./kept.tgz")
    os.remove(box.work / "kept.tgz")
    assert box.run(*backend, *npm, "ci").returncode != 0
    box.output(*backend, "--home", kept, *npm, "ci")
    assert (box.work / "node_modules/kept/package.json").exists()


@pytest.mark.tools
@backends
def test_what_pip_installs_for_the_user_is_there_next_time(box, kept, backend):
    with zipfile.ZipFile(wheel := box.work / "kept-1-py3-none-any.whl", "w") as archive:
        archive.writestr("kept.py", "print('imported')")
        archive.writestr("kept-1.dist-info/METADATA",
                         "Metadata-Version: 2.1\nName: kept\nVersion: 1")
        archive.writestr("kept-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("kept-1.dist-info/RECORD", "")
    python = (*backend, "--home", kept, "/usr/bin/python3")
    box.output(*python, "-m", "pip", "install", "--user", "--no-index", wheel,
               "--break-system-packages")
    assert box.output(*python, "-c", "import kept") == "imported\n"
