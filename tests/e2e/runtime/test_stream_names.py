"""/dev/stdin, /dev/stdout and /dev/stderr, for streams that Linux would not open by name."""

import os
import signal
import socket
import threading

import pytest

from support.harness import PATIENCE, put, python, sh
from support.session import BACKENDS

BY_NAME = sh("cat /dev/stdin > /dev/stdout && echo error > /dev/stderr")
OTHER = ("--scratch", "--user", "54400")


def pair(box):
    ends = [box.cleanup.enter_context(end) for end in socket.socketpair()]
    ends[0].settimeout(PATIENCE)
    return ends


def holding(box, kind, data):
    """A descriptor from which the data can be read, and then the end."""
    if kind == "file":
        path = put(box.outside / "input", data.decode())
        path.chmod(0o600)
        return box.cleanup.enter_context(path.open("rb", buffering=0))
    if kind == "fifo":
        os.mkfifo(path := box.outside / "fifo", 0o600)
        reader, writer = os.open(path, os.O_RDONLY | os.O_NONBLOCK), os.open(path, os.O_WRONLY)
    else:
        reader, writer = os.pipe() if kind == "pipe" else (e.detach() for e in socket.socketpair())
    with open(writer, "wb") as sink:
        sink.write(data)
    return box.cleanup.enter_context(open(reader, "rb", buffering=0))


def rest_of(ours, theirs):
    theirs.close()
    return b"".join(iter(lambda: ours.recv(1 << 20), b""))


@pytest.mark.parametrize("backend", BACKENDS)
def test_sockets_can_be_opened(box, backend):
    out, err = pair(box), pair(box)
    streams = dict(stdin=holding(box, "socket", b"text"), stdout=out[1], stderr=err[1])
    assert box.host(*BY_NAME, **{**streams, "stderr": None}).returncode != 0
    assert box.run(*backend, *BY_NAME, **streams).returncode == 0
    assert (rest_of(*out), rest_of(*err)) == (b"text", b"error\n")


def test_much_data_passes_through_one_socket_both_ways(box):
    data, (ours, theirs) = os.urandom(3 << 20), pair(box)
    process = box.start("cat", stdin=theirs, stdout=theirs)
    writer = threading.Thread(target=lambda: (ours.sendall(data), ours.shutdown(socket.SHUT_WR)))
    writer.start()
    assert (rest_of(ours, theirs) == data, process.wait(PATIENCE)) == (True, 0)
    writer.join()


def test_order_is_kept_in_one_socket(box):
    ours, theirs = pair(box)
    script = sh("for n in $(seq 100); do echo out; echo err > /dev/stderr; done")
    process = box.start(*script, stdout=theirs, stderr=theirs)
    assert (rest_of(ours, theirs), process.wait(PATIENCE)) == (b"out\nerr\n" * 100, 0)


def test_closed_socket_is_a_broken_pipe(box):
    ours, theirs = pair(box)
    ours.close()
    assert box.run("yes", stdout=theirs).returncode == 128 + signal.SIGPIPE


def test_socket_with_message_boundaries_is_passed_as_it_is(box):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        assert box.output("stat", "-Lc%F", "/dev/stdin", stdin=theirs) == "socket\n"


@pytest.mark.parametrize("wanted", [0, 3, 5000])
@pytest.mark.parametrize("kind, flags", [
    ("socket", ()),
    *(pytest.param(kind, OTHER, marks=pytest.mark.root) for kind in ("pipe", "fifo", "file")),
])
def test_input_that_the_command_does_not_read_is_left(box, kind, flags, wanted):
    data = os.urandom(5000).hex().encode()
    source = holding(box, kind, data)
    assert box.output(*flags, "head", "-c", wanted, "/dev/stdin",
                      stdin=source).encode() == data[:wanted]
    assert source.readall() == data[wanted:]


def test_command_cannot_write_into_the_callers_input(box):
    source = holding(box, "socket", b"mine")
    box.output(*python("open('/dev/stdin', 'wb', buffering=0).write(b'forged')"), stdin=source)
    assert source.readall() == b"mine"


@pytest.mark.root
@pytest.mark.parametrize("backend", BACKENDS)
def test_pipes_and_files_of_another_user_can_be_opened(box, backend):
    done = box.run(*backend, *OTHER, *BY_NAME, input=b"text")
    assert (done.out, done.err) == ("text", "error\n")
    log = put(box.outside / "log", "before\n")
    with log.open("ab") as file:
        box.run(*backend, *OTHER, *BY_NAME, stdin=holding(box, "file", b"text"), stdout=file,
                stderr=file)
    assert (log.read_text(), log.stat().st_uid) == ("before\ntexterror\n", 0)


@pytest.mark.root
def test_writer_of_another_users_pipe_never_comes_to_read_it(box):
    reader, writer = (box.cleanup.enter_context(open(fd, mode, buffering=0))
                      for fd, mode in zip(os.pipe(), ("rb", "wb")))
    script = sh(": </dev/stdout")
    assert box.run(*OTHER, *sh(": </dev/stdin"), stdin=reader).returncode == 0
    assert box.run(*OTHER, *script, stdout=writer).returncode != 0
    assert box.host(*script, stdout=writer).returncode == 0


@pytest.mark.root
def test_root_does_not_write_a_setuid_file_for_the_command(box):
    canary = put(box.outside / "canary", "")
    canary.chmod(0o4600)
    with canary.open("ab") as file:
        box.run(*OTHER, "echo", stdout=file)
        assert (canary.read_text(), canary.stat().st_mode & 0o4000) == ("\n", 0)
        canary.chmod(0o4600)
        box.host("echo", stdout=file)
        assert canary.stat().st_mode & 0o4000


@pytest.mark.parametrize("relay", [("--max-output", "1M"),
                                   pytest.param(OTHER, marks=pytest.mark.root)])
@pytest.mark.parametrize("limit, size", [((), 9000), (("--max-file-size", "4K"), 4096)])
def test_file_behind_a_pipe_keeps_its_limit(box, relay, limit, size):
    log = box.outside / "log"
    with log.open("wb") as file:
        done = box.run(*relay, *limit, "head", "-c", "9000", "/dev/zero", stdout=file)
    assert (log.stat().st_size, done.returncode) == (size, 137 if limit else 0)
