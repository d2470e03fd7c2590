"""The readers of git's configuration and index, against real git, on seeded random files."""

import random
import struct

import pytest

from support.harness import put, sh, unenforced

pytestmark = pytest.mark.tools

HOOKS = ["plain", "two words", "ha#sh", 'quo"te', "back\\slash", "semi;colon", "trailing ", "t\tab"]
NOISE = [b"", b"# [core]", b"; hooksPath = plain", b"# continued? \\", b"[a.b]", b'[a.B "c\\"]"]',
         b"[alias] long = " + b"v" * 5000, b'[x "' + b"s" * 2000 + b'"] k = v', b"flag",
         b"[" + b"s" * 100 + b"]", b"k" * 100 + b" = v", b"[x]\nk = a\\\nhooksPath = plain",
         b'[x] k = "#" # "', b"[x] k = \\\\", b"\r", b"[x][y] k\t=\xff"]
PRINT_READ_ONLY = 'for path; do test -w "$path" || printf "%s\\0" "$path"; done'


def git(box, *words, **options):
    done = box.host("git", *words, **options)
    assert done.returncode == 0, done.err
    return done.out


def observe(box, paths):
    """Those of the paths that are protected, and whether the result vouches for that."""
    result = box.result(*sh(PRINT_READ_ONLY, *paths))
    assert result["status"] == "ok", result
    return set(result["stdout"].split("\0")[:-1]), "protected_paths" not in unenforced(result)


def spell(rng, value):
    """One of the many ways to write a value."""
    text = ""
    for character in value:
        escaped = {'"': '\\"', "\\": "\\\\", "\t": "\\t"}.get(character, character)
        text += f'"{escaped}"' if character in " #;" or rng.random() < 0.2 else escaped
        text += rng.choice([""] * 8 + ["\\\n", "\\\r\n", '""'])
    return text


def random_config(rng):
    lines = [b"[x]"]
    for _ in range(rng.randrange(1, 5)):
        lines += rng.sample(NOISE, 3)
        parts = (["[core]\n", "[CoRe]", " [core] # x\n\t"], ["hooksPath", "HOOKSPATH"],
                 ["=", " = ", "\t=\t", '= "" '], [spell(rng, rng.choice(HOOKS))],
                 ["", " \t", " # x", ";x"])
        lines.append("".join(map(rng.choice, parts)).encode())
    return rng.choice([b"", b"\xef\xbb\xbf"]) + rng.choice([b"\n", b"\r\n"]).join(lines)


def hooks_paths(box):
    """Those that git finds; None if it refuses the file."""
    done = box.host("git", "config", "-z", "-f", box.work / ".git/config", "--get-all",
                    "core.hookspath", cwd=box.outside)
    return set(done.out.split("\0")) & set(HOOKS) if done.returncode in (0, 1) else None


@pytest.fixture
def config(box):
    git(box, "init", "-q")
    for name in HOOKS:
        (box.work / name).mkdir()
    return box.work / ".git/config"


@pytest.mark.parametrize("seed", range(4))
def test_configuration_is_read_as_git_reads_it(box, config, seed):
    rng = random.Random(seed)
    for _ in range(15):
        config.write_bytes(random_config(rng))
        assert observe(box, HOOKS) == (hooks_paths(box), True), config.read_bytes()


@pytest.mark.parametrize("seed", range(4))
def test_damaged_configuration_hides_nothing_in_silence(box, config, seed):
    rng = random.Random(seed)
    compared = 0
    while compared < 15:
        text = bytearray(random_config(rng))
        starts = [i for i, byte in enumerate(text) if byte in b'\n[]"=\\#']
        for _ in range(2):
            text.insert(rng.choice(starts) + rng.randrange(2), rng.choice(b'\0\r\n"\\#[]. \t\v='))
        config.write_bytes(text)
        if expected := hooks_paths(box):
            protected, is_vouched_for = observe(box, HOOKS)
            assert expected <= protected or not is_vouched_for, text
            compared += 1


@pytest.mark.parametrize("text", [
    b'[core "hookspath\0"]\nx = plain\n',
    b"[core]\nhooksPath = " + b"./" * 2100 + b"plain\n",
    b"#" * (5 << 20) + b"\n[core]\nhooksPath = plain\n",
], ids=["nul-in-header", "long-path", "huge-file"])
def test_configuration_that_is_not_understood_is_admitted(box, config, text):
    assert observe(box, HOOKS) == (set(), True)
    config.write_bytes(text)
    assert observe(box, HOOKS) == (set(), False)


# Deeper than the search goes, so that only the index leads there.
NESTED = [f"a/b/c/{number:03}" for number in range(0, 300, 23)]
CONFIGS = [f"{path}/.git/config" for path in NESTED]


def make_repository(box, hash_name="sha1"):
    git(box, "init", "-q", f"--object-format={hash_name}")
    git(box, "config", "splitIndex.maxPercentChange", "100")
    for path in CONFIGS:
        put(box.work / path, "")
    return "1" * (64 if hash_name == "sha256" else 40)


def set_entries(box, name, modes):
    lines = "".join(f"{mode} {name}\t{path}\n" for path, mode in modes.items())
    git(box, "update-index", "--index-info", input=lines.encode())


def submodule_configs(box):
    """Those that git finds; none if it refuses the index."""
    entries = box.host("git", "ls-files", "-sz").out.split("\0")
    return {e.partition("\t")[2] + "/.git/config" for e in entries if e[:2] == "16"} & set(CONFIGS)


def randomize_index(box, rng, name):
    for step in range(3):
        files = range(300) if step == 0 else range(rng.randrange(100), rng.randrange(300))
        modes = {f"a/b/c/{number:03}": ["100644", "100755"][step % 2] for number in files}
        modes.update((path, rng.choice(["160000", "100644"])) for path in rng.sample(NESTED, 6))
        set_entries(box, name, modes)
        git(box, "update-index", "--skip-worktree", rng.choice(list(modes)))
        if step == 0:
            git(box, "update-index", "--index-version", rng.choice([3, 4]),
                rng.choice(["--split-index", "--split-index", "--no-split-index"]))
        yield


@pytest.mark.parametrize("seed", range(16))
def test_index_is_read_as_git_reads_it(box, seed):
    rng = random.Random(seed)
    name = make_repository(box, ["sha1", "sha256"][seed % 2])
    git(box, "config", "index.threads", [1, 3][seed // 2 % 2])
    for _ in randomize_index(box, rng, name):
        assert observe(box, CONFIGS) == (submodule_configs(box), True)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_index_hides_nothing_in_silence(box, seed):
    rng = random.Random(seed)
    name = make_repository(box)
    set_entries(box, name, dict.fromkeys(NESTED, "100644"))
    git(box, "update-index", "--index-version", [2, 4][seed % 2], "--split-index")
    set_entries(box, name, dict.fromkeys(NESTED[::5], "160000"))
    index = box.work / ".git/index"
    whole = index.read_bytes()
    compared = 0
    while compared < 15:
        data = bytearray(whole)
        data[rng.choice([rng.randrange(len(data)), -rng.randrange(60)])] ^= 1 << rng.randrange(8)
        index.write_bytes(data)
        if expected := submodule_configs(box):
            protected, is_vouched_for = observe(box, CONFIGS)
            assert expected <= protected or not is_vouched_for, data
            compared += 1


def test_name_that_is_longer_than_its_stated_length_is_admitted(box):
    make_repository(box)
    path = NESTED[0].encode()
    entry = struct.pack(">24xI32xH", 0o160000, len(path) - 1) + path
    index = b"DIRC" + struct.pack(">II", 2, 1) + entry + bytes(8 - len(entry) % 8) + bytes(20)
    (box.work / ".git/index").write_bytes(index)
    assert not observe(box, CONFIGS)[1]


def test_sparse_directory_that_exists_is_admitted(box):
    git(box, "init", "-q")
    put(box.work / "kept/file")
    put(box.work / "left/file")
    git(box, "add", ".")
    git(box, "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", "first")
    git(box, "sparse-checkout", "set", "--cone", "--sparse-index", "kept")
    assert observe(box, [])[1]
    (box.work / "left").mkdir()
    assert not observe(box, [])[1]
