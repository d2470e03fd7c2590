"""Real repositories for the tests of git's work."""

from support.harness import put, sh

COMMIT = "git add -A && git commit -q --allow-empty -m"


def host(box, script, *arguments, **options):
    """The output of a script that must succeed outside the sandbox."""
    done = box.host(*sh(f"set -e; {script}", *arguments), **options)
    assert done.returncode == 0, done.err
    return done.out


def inside(box, script, *flags, **options):
    """The result of a script that must succeed in the sandbox."""
    result = box.result(*flags, *sh(f"set -e; {script}"), **options)
    assert result["status"] == "ok", result
    return result


def make_repository(box, directory=None, init=""):
    directory = directory or box.work
    if not (box.home / ".gitconfig").exists():
        put(box.home / ".gitconfig", "[user]\nname = Ada\nemail = ada@example.test\n")
    put(directory / "file", "first\n")
    host(box, f"git init -qb main {init}; {COMMIT} first", cwd=directory)
    return directory


def settings(box, directory=None):
    """The lines of the repository's own configuration, as the host's git reads it."""
    return sorted(host(box, "git config --local --list", cwd=directory or box.work).splitlines())


def warns(result, *texts):
    return any(all(text in warning for text in texts) for warning in result["warnings"])
