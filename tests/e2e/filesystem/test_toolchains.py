"""--toolchains, on imitations of the layouts that installers leave in a home directory."""

from pathlib import Path
from typing import NamedTuple

import pytest

from support.harness import put, sh, token


class Layout(NamedTuple):
    """Paths are relative to the home. The first of `chain` is on PATH, and each runs the next."""

    chain: list
    data: str  # what the last of the chain prints
    credentials: list
    others: list = []


LAYOUTS = {
    "pyenv": Layout([".pyenv/shims/tool", ".pyenv/libexec/pyenv", ".pyenv/versions/3/bin/python"],
                    ".pyenv/versions/3/lib/os.py", [".pypirc", ".config/pip/pip.conf"]),
    "rustup": Layout([".cargo/bin/tool", ".rustup/toolchains/stable/bin/cargo"],
                     ".rustup/settings.toml", [".cargo/credentials.toml", ".cargo/credentials"],
                     [".cargo/bin/rustup"]),
    "nvm": Layout([".nvm/versions/node/v22/bin/tool"], ".nvm/versions/node/v22/lib/npm.js",
                  [".npmrc", ".nvm/versions/node/v22/etc/npmrc"],
                  [".nvm/versions/node/v22/include/node/node.h"]),
    "conda": Layout(["miniconda3/bin/tool"], "miniconda3/share/data",
                    [".condarc", "miniconda3/.condarc"], ["miniconda3/conda-meta/history"]),
    "go": Layout(["sdk/go/bin/tool", "sdk/go/pkg/tool/compile"], "sdk/go/src/fmt/print.go",
                 [".netrc", ".config/go/env"]),
    "pipx": Layout([".local/pipx/venvs/tool/bin/tool"], ".local/pipx/venvs/tool/lib/tool.py",
                   [".local/share/keyrings/login", ".local/pipx/venvs/tool/pip.conf"],
                   [".local/pipx/venvs/tool/pyvenv.cfg"]),
}


def install(box, name):
    layout = LAYOUTS[name]
    programs = [box.home / path for path in layout.chain]
    for program, line in zip(programs, [*programs[1:], f"cat {box.home / layout.data}"]):
        put(program, f"#!/bin/sh\nexec {line}\n").chmod(0o755)
    for path in layout.data, *layout.others:
        put(box.home / path)
    directory = programs[0].parent
    if name == "pipx":
        directory = box.home / ".local/bin"
        directory.mkdir()
        (directory / "tool").symlink_to(programs[0])
    box.env["PATH"] = f"{directory}:{box.env['PATH']}"
    return layout


@pytest.fixture(params=LAYOUTS)
def layout(box, request):
    return install(box, request.param)


def test_program_runs_and_is_read_only(box, layout):
    data = box.home / layout.data
    assert box.output("--toolchains", "tool") == data.read_text()
    assert box.output("--toolchains", *sh("tool")) == data.read_text()
    for path in data, box.home / layout.chain[0]:
        assert box.attempt("write", path, flags=["--toolchains"]) == "EROFS"


def test_credentials_and_the_rest_of_the_home_stay_unreadable(box, layout):
    secret = token()
    paths = [put(box.home / path, secret) for path in (*layout.credentials, "notes")]
    script = sh('cat "$@"; tool', *paths)
    assert box.host(*script).out.count(secret) == len(paths)
    assert box.output("--toolchains", *script) == (box.home / layout.data).read_text()


def test_without_the_flag_the_error_names_it(box, layout):
    done = box.run("tool")
    assert done.returncode == 127
    assert "--toolchains" in done.err and f"{box.env['PATH'].split(':')[0]}/tool" in done.err


def test_command_that_the_host_lacks_too_is_not_blamed_on_the_flag(box):
    done = box.run(token())
    assert done.returncode == 127 and "--toolchains" not in done.err


def test_variable_that_names_an_installation_goes_with_it(box):
    install(box, "go")
    box.env.update(GOROOT=box.home / "sdk/go", JAVA_HOME=box.outside)
    script = sh('echo "$GOROOT,$JAVA_HOME"')
    assert box.output("--toolchains", *script) == f"{box.home}/sdk/go,\n"
    assert box.output(*script) == ",\n"


@pytest.mark.parametrize("entry", ["home", "home/bin", "work/planted"])
def test_path_entry_does_not_expose_the_home_or_follow_a_planted_link(box, entry):
    (box.home / "bin").mkdir()
    (box.work / "planted").symlink_to(box.outside)
    box.env["PATH"] += f":{box.root / entry}"
    for directory in box.home, box.outside:
        assert box.attempt("read", put(directory / "notes"), flags=["--toolchains"]) == "ENOENT"


def install_package(modules):
    """A program that needs the rest of its node_modules. Returns what it prints."""
    data = put(modules / "dependency/index.js")
    put(modules / "tool/cli.js", f"#!/bin/sh\nexec cat {data}\n").chmod(0o755)
    (modules / ".bin").mkdir()
    (modules / ".bin/tool").symlink_to("../tool/cli.js")
    return data.read_text()


@pytest.mark.parametrize("entry", ["{}/node_modules/.bin", "node_modules/.bin"])
def test_programs_of_the_workspace_are_found_and_stay_writable(box, entry):
    text = install_package(box.work / "node_modules")
    box.env["PATH"] = f"{entry.format(box.work)}:{box.env['PATH']}"
    assert box.output("--toolchains", *sh("tool && : > node_modules/.bin/new")) == text
    assert box.run("tool").returncode == 127


def test_directory_that_the_command_makes_is_on_the_path(box):
    box.env["PATH"] = f"{box.work}/node_modules/.bin:{box.env['PATH']}"
    script = "mkdir -p node_modules/.bin; ln -s /bin/pwd node_modules/.bin/made; made"
    assert box.output("--toolchains", *sh(script)) == f"{box.work}\n"


def test_node_modules_above_the_workspace_is_granted_whole_and_alone(box):
    text = install_package(box.root / "node_modules")
    box.env["PATH"] = f"{box.root}/node_modules/.bin:{box.env['PATH']}"
    assert box.output("--toolchains", "tool") == text
    assert box.attempt("read", put(box.root / "notes"), flags=["--toolchains"]) == "ENOENT"


@pytest.mark.parametrize("link", ["{bin}/planted", "{bin}", "{top}", "{top}/lib"])
@pytest.mark.parametrize("directory, flags", [
    ("work/node_modules/.bin", ()), ("work/.venv/bin", ()), ("node_modules/.bin", ()),
    ("work/.venv/bin", ("--scratch", "--read", ".")),
])
def test_link_that_an_earlier_command_planted_grants_nothing(box, directory, flags, link):
    canaries = [put(box.outside / name / "program") for name in (".", "bin", ".bin")]
    canaries[0].chmod(0o755)
    on_path = box.root / directory
    planted = Path(link.format(bin=on_path, top=on_path.parent))
    (planted.parent if on_path.is_relative_to(planted) else on_path).mkdir(parents=True,
                                                                           exist_ok=True)
    planted.symlink_to(canaries[0] if planted.name == "planted" else box.outside)
    box.env["PATH"] = f"{on_path}:{box.env['PATH']}"
    script = sh('cat "$@" 2>/dev/null; true', *canaries)
    done = box.run("--toolchains", *flags, *script)
    assert (done.returncode, done.out) == (0, "")
    assert (f"{planted} leads to" in done.err) == (planted.name == "planted")
    assert box.host(*script).out


def test_venv_finds_the_python_that_uv_installed(box):
    put(box.home / ".local/bin/uv")
    python = put(box.home / ".local/share/uv/python/3/bin/python", "#!/bin/sh\necho uv\n")
    python.chmod(0o755)
    (box.work / ".venv/bin").mkdir(parents=True)
    (box.work / ".venv/bin/python").symlink_to(python)
    box.env["PATH"] = f"{box.work}/.venv/bin:{box.home}/.local/bin:{box.env['PATH']}"
    done = box.run("--toolchains", "python")
    assert (done.out, done.err) == ("uv\n", "")
