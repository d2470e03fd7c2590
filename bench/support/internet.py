"""A host of the benchmark's own, with one web server at the far end of a veth pair."""

import contextlib
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from .networks import WEB, Networks

NAME = "bench.test"


def _answer(connection: socket.socket, respond: Callable[[socket.socket], None]) -> None:
    with connection, connection.makefile("rb") as stream:
        while stream.readline().strip():
            pass
        respond(connection)


def _accept(listener: socket.socket, respond: Callable[[socket.socket], None]) -> None:
    while True:
        threading.Thread(target=_answer, args=(listener.accept()[0], respond), daemon=True).start()


@contextlib.contextmanager
def serving(respond: Callable[[socket.socket], None]) -> Iterator[list[str]]:
    """Serve http://NAME/, and give the prefix that runs a command on the host."""
    with tempfile.TemporaryDirectory(prefix="pinfold-bench.") as directory:
        hosts = Path(directory, "hosts")
        hosts.write_text(f"127.0.0.1 localhost\n{WEB} {NAME}\n")
        with contextlib.closing(Networks({"/etc/hosts": hosts})) as networks:
            listener = networks.listen("internet", 80)
            threading.Thread(target=_accept, args=(listener, respond), daemon=True).start()
            yield networks.enter("host", Path(directory))


def head(length: int) -> bytes:
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % length
