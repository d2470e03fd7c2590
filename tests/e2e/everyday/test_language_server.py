"""The recipe for language servers, with pylsp, which exits if it cannot see its client."""

import json
import os
import re
import shlex
from subprocess import PIPE

import pytest

from support.harness import FOREVER, PATIENCE, PINFOLD, PROJECT, put, read_line, readable

pytestmark = pytest.mark.tools

RECIPE = shlex.split(re.search(r"^lsp-sandbox\.py (.*)", (PROJECT / "docs/recipes.md").read_text(),
                               re.M)[1])
WRAPPER = PROJECT / "examples/lsp-sandbox.py"


def send(server, method, id, **params):
    body = json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).encode()
    server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


def receive(server):
    headers = "".join(iter(lambda: read_line(server.stdout).strip(), ""))
    length, body = int(re.search(r"Content-Length: (\d+)", headers)[1]), b""
    while len(body) < length:
        body += readable(server.stdout).read(length - len(body))
    return json.loads(body)


def start(box, editor, *words):
    """The editor's number is one that no process has in a new sandbox."""
    (box.outside / "pinfold").symlink_to(PINFOLD)
    server = box.spawn(*words, stdin=PIPE, env={"PATH": f"{box.outside}:{box.env['PATH']}"})
    send(server, "initialize", 1, processId=editor, rootUri=box.work.as_uri(), capabilities={})
    return server


def test_without_the_recipe_the_server_misses_its_client(box):
    server = start(box, os.getpid(), PINFOLD, "run", *RECIPE, "-v")
    while "is not alive" not in (line := read_line(server.stderr)):
        assert line


def test_server_answers_and_ends_with_the_editor(box):
    editor = box.spawn("sleep", FOREVER)
    server = start(box, editor.pid, WRAPPER, *RECIPE, "-v", f"--clientProcessId={editor.pid}")
    assert "capabilities" in receive(server)["result"]
    source = put(box.work / "source.py", "def function():\n    pass\n")
    send(server, "textDocument/foldingRange", 2, textDocument={"uri": source.as_uri()})
    assert receive(server)["result"][0]["startLine"] == 0
    editor.kill()
    assert server.wait(PATIENCE) == 137
    log = server.stderr.read()
    assert b"Starting" in log and b"is not alive" not in log
