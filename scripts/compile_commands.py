"""Copy a compilation database from stdin to stdout, keeping one command for each file.

clang-tidy checks a file once for each of its commands, and some files are in several targets.
"""

import json
import sys

first: dict[str, object] = {}
for entry in json.load(sys.stdin):
    first.setdefault(entry["file"], entry)
json.dump(list(first.values()), sys.stdout)
