"""Random file operations in the current directory, the same for a seed. Arguments: SEED COUNT."""

import os
import random
import shutil
import sys

NAMES = ["a", "b", "cc", "d e", "f\n", "é", '"g\\', "-h"]
SEED, COUNT = map(int, sys.argv[1:])
pick = random.Random(SEED)


def listing():
    return sorted(os.path.join(top, name) for top, dirs, files in os.walk(".")
                  for name in dirs + files)


def is_directory(path):
    return os.path.isdir(path) and not os.path.islink(path)


def is_file(path):
    return os.path.isfile(path) and not os.path.islink(path)


def remove(path):
    if is_directory(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def lines(count):
    return [b"line %d%s\n" % (pick.randrange(12), pick.choice([b""] * 20 + [b"\r", b" "]))
            for _ in range(count)]


def write(path):
    remove(path)
    text = b"".join(lines(pick.randrange(60)))
    with open(path, "wb") as file:
        file.write(pick.choice([text, text, text, text[:-1], b"", pick.randbytes(300)]))


def edit(path):
    with open(path, "r+b") as file:
        text = file.readlines()
        for _ in range(pick.randrange(4)):
            at = pick.randrange(len(text) + 1)
            text[at:at + pick.randrange(3)] = lines(pick.randrange(3))
        file.seek(0)
        file.writelines(text)
        file.truncate()


def move(source, target):
    if not (target + "/").startswith(source + "/") and not source.startswith(target + "/"):
        remove(target)
        rename(source, target)


def rename(source, target):
    """As mv does it: a directory that cannot be renamed is moved piece by piece."""
    try:
        os.rename(source, target)
    except OSError:
        os.mkdir(target)
        for name in os.listdir(source):
            rename(os.path.join(source, name), os.path.join(target, name))
        shutil.copymode(source, target)
        os.rmdir(source)


def step():
    paths = listing()
    place = os.path.join(pick.choice([".", *filter(is_directory, paths)]), pick.choice(NAMES))
    old = pick.choice(paths or [place])
    files = list(filter(is_file, paths))
    action = pick.choice("write write write edit edit mkdir mkdir remove move chmod symlink "
                         "fifo".split())
    if action == "write" or not files:
        write(place)
    elif action == "edit":
        edit(pick.choice(files))
    elif action == "remove":
        remove(old)
    elif action == "move":
        move(old, place)
    elif action == "chmod" and not os.path.islink(old):
        os.chmod(old, pick.choice([0o700, 0o755, 0o775] + [0o600, 0o664] * is_file(old)))
    elif action != "chmod":
        remove(place)
        if action == "mkdir":
            os.mkdir(place)
        elif action == "fifo" and SEED % 2:
            os.mkfifo(place)
        else:
            os.symlink(pick.choice([*NAMES, "/missing", "\x1b"]), place)


for _ in range(COUNT):
    step()
