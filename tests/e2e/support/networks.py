"""Two network namespaces joined by a veth pair and to nothing else: a "host" and an "internet".

A holder process, which is this file run as a program, owns them and makes sockets in them. So the
caller can serve on either side without leaving its own namespaces, and needs no privilege.
The benchmarks use this file too, through a link.
"""

import ctypes
import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

# Retired ranges (6to4 relays, the 6bone): nobody has them, and pinfold takes them for public.
HOST, HOST6 = "192.88.99.1", "3ffe::1"
WEB, WEB6, MIRROR, NAME_SERVER = "192.88.99.10", "3ffe::10", "192.88.99.11", "192.88.99.53"
# 127.0.0.1 as NAT64 and 6to4 write it. Here they are addresses of the internet side.
WRAPPED_LOOPBACK = ("64:ff9b::7f00:1", "2002:7f00:1::1")

CLONE_NEWNET = 0x40000000
SYSTEM = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


class Networks:
    """`files` maps a path to what the host side sees in its place."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._holder = subprocess.Popen(
                ["unshare", "--user", "--map-current-user", "--keep-caps", "--net", "--mount",
                 sys.executable, "-I", "-S", __file__, *(f"{k}={v}" for k, v in files.items())],
                stdin=theirs.fileno(), env=SYSTEM, start_new_session=True)
        self._descriptors = dict(zip(("host", "internet"), self._channel.recv(64).decode().split()))
        if not self._descriptors:
            self.close()
            raise RuntimeError("cannot make the network namespaces")

    def close(self) -> None:
        self._channel.close()
        self._holder.wait()

    def enter(self, side: str, directory: Path) -> list[str]:
        """A prefix that runs a command on that side, under the caller's own ids."""
        holder = self._holder.pid
        return ["nsenter", f"--target={holder}", "--user", "--mount", "--preserve-credentials",
                f"--net=/proc/{holder}/fd/{self._descriptors[side]}", "env", "-C", str(directory)]

    def new_socket(self, side: str, family: int = socket.AF_INET,
                   kind: int = socket.SOCK_STREAM) -> socket.socket:
        self._channel.send(f"{self._descriptors[side]} {family:d} {kind:d}".encode())
        made = socket.socket(fileno=socket.recv_fds(self._channel, 1, 1)[1][0])
        made.set_inheritable(False)
        return made

    def listen(self, side: str, port: int) -> socket.socket:
        """On every address of that side, IPv4 and IPv6."""
        listener = self.new_socket(side, socket.AF_INET6)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("::", port))
        listener.listen(4096)
        return listener


def _call(function: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), function)


def _ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _bring_up(*addresses: str) -> None:
    _ip("link set lo up", "link set wire up",
        *(f"address add {a}/64 dev wire nodad" if ":" in a else f"address add {a}/24 dev wire"
          for a in addresses))


def _hold_namespaces(replacements: list[str]) -> None:
    for replacement in replacements:
        target, source = replacement.split("=", 1)
        subprocess.run(["mount", "--no-mtab", "--bind", source, target], check=True)

    host = os.open("/proc/self/ns/net", os.O_RDONLY)
    _call("unshare", CLONE_NEWNET)
    internet = os.open("/proc/self/ns/net", os.O_RDONLY)
    _ip(f"link add wire type veth peer name wire netns /proc/{os.getpid()}/fd/{host}")
    _bring_up(WEB, WEB6, MIRROR, NAME_SERVER, *WRAPPED_LOOPBACK)
    _call("setns", host, CLONE_NEWNET)
    _bring_up(HOST, HOST6)
    _ip(*(f"route add {address} dev wire" for address in WRAPPED_LOOPBACK))

    channel = socket.socket(fileno=0)
    channel.send(f"{host} {internet}".encode())
    while request := channel.recv(64):
        side, family, kind = map(int, request.split())
        _call("setns", side, CLONE_NEWNET)
        with socket.socket(family, kind) as made:
            socket.send_fds(channel, [b"s"], [made.fileno()])


if __name__ == "__main__":
    _hold_namespaces(sys.argv[1:])
