"""Many connections at once: how many are served, and the broker's peak resident memory.

The server answers none until all have come, so they are all open and all busy together.
"""

import re
import resource
import socket
import subprocess
import sys
import threading
from pathlib import Path

from support import PINFOLD, internet, verdict
from support.timing import ENVIRONMENT

CONNECTIONS = 1000
BODY = bytes(256 << 10)
PATIENCE = 60
TARGET_BYTES = 32_000_000

# Every other connection goes through the proxy, and the rest transparently.
CLIENT = """
import asyncio, os, resource, sys, time, urllib.parse

name, count, size, patience = sys.argv[1], *map(int, sys.argv[2:])
proxy = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
routes = [(proxy.hostname, proxy.port, f"http://{name}/"), (name, 80, "/")]

async def fetch(host, port, target):
    reader, writer = await asyncio.open_connection(host, port)
    writer.write(f"GET {target} HTTP/1.1\\r\\nHost: {name}\\r\\n\\r\\n".encode())
    await reader.readuntil(b"\\r\\n\\r\\n")
    return await reader.readexactly(size) == bytes(size)

async def main():
    start = time.monotonic()
    fetches = (asyncio.wait_for(fetch(*routes[n % 2]), patience) for n in range(count))
    outcomes = await asyncio.gather(*fetches, return_exceptions=True)
    print(outcomes.count(True), time.monotonic() - start, flush=True)

hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
asyncio.run(main())
sys.stdin.read()
"""


def brokers_peak_bytes(supervisor: int) -> int:
    for child in Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split():
        status = Path(f"/proc/{child}/status").read_text()
        if peak := re.search(r"^Name:\tpinfold-egress$.*^VmHWM:\s*(\d+)", status, re.M | re.S):
            return int(peak[1]) * 1024
    raise SystemExit("the broker is gone")


def main() -> int:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    everyone = threading.Barrier(CONNECTIONS, timeout=PATIENCE)

    def respond(connection: socket.socket) -> None:
        try:
            everyone.wait()
        except threading.BrokenBarrierError:
            return
        connection.sendall(internet.head(len(BODY)) + BODY)

    # pinfold starts with the usual soft limit, which is too low for this many.
    command = ["prlimit", "--nofile=1024:", PINFOLD, "run", "--allow-host", internet.NAME, "--",
               sys.executable, "-I", "-c", CLIENT, internet.NAME,
               *map(str, (CONNECTIONS, len(BODY), PATIENCE))]
    with internet.serving(respond) as on_host, subprocess.Popen(
        [*on_host, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT
    ) as supervisor:
        assert supervisor.stdout is not None
        report = supervisor.stdout.readline().split()
        if not report:
            raise SystemExit("the client did not finish")
        peak = brokers_peak_bytes(supervisor.pid)

    served, seconds = int(report[0]), float(report[1])
    print(f"served: {served} of {CONNECTIONS}, {len(BODY) >> 10} KiB each, in {seconds:.2f} s")
    print(f"broker's VmHWM: {peak / 1e6:.2f} MB")
    return verdict(f"none lost, under {TARGET_BYTES / 1e6:.0f} MB",
                   served == CONNECTIONS and peak < TARGET_BYTES)


if __name__ == "__main__":
    sys.exit(main())
