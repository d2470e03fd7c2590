"""A request to a warm pool, against an unconfined spawn of the same command; and throughput."""

import json
import os
import subprocess
import sys
import threading
import time
from typing import IO

from support import PINFOLD, verdict
from support.timing import ENVIRONMENT, compare, time_once

WARM_UP = 20
RUNS = 300
PAUSE_SECONDS = 0.03  # long enough for the pool to refill
AT_ONCE = 2000
TARGET_RATIO = 1.5

COMMAND = ["/bin/true"]


def request(number: int) -> bytes:
    return json.dumps({"id": number, "argv": COMMAND}).encode() + b"\n"


def check(line: bytes) -> None:
    """A failed run is no measurement."""
    if not line or json.loads(line)["status"] != "ok":
        raise SystemExit(f"the request failed: {line!r}")


def start_server() -> subprocess.Popen[bytes]:
    return subprocess.Popen([PINFOLD, "serve"], env=ENVIRONMENT, stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE)


def time_request(requests: int, results: int) -> float:
    """Milliseconds from writing a request to having read its result. No JSON is timed."""
    line, result = request(1), b""
    start = time.perf_counter_ns()
    os.write(requests, line)
    while not result.endswith(b"\n") and (part := os.read(results, 1 << 16)):
        result += part
    elapsed = time.perf_counter_ns() - start
    check(result)
    return elapsed / 1e6


def time_latency() -> dict[str, list[float]]:
    """In turn, each after the same pause, in an order that is reversed every round."""
    samples: dict[str, list[float]] = {"pool": [], "bare spawn": []}
    with start_server() as server:
        assert server.stdin and server.stdout
        streams = server.stdin.fileno(), server.stdout.fileno()
        order = list(samples)
        for _ in range(WARM_UP + RUNS):
            for name in order:
                time.sleep(PAUSE_SECONDS)
                samples[name].append(
                    time_request(*streams) if name == "pool" else time_once(COMMAND))
            order.reverse()
    return {name: times[WARM_UP:] for name, times in samples.items()}


def send_all(stdin: IO[bytes], requests: bytes) -> None:
    with stdin:
        stdin.write(requests)


def requests_per_second() -> float:
    """With all requests sent at once, so that building the sandboxes counts too."""
    requests = b"".join(map(request, range(AT_ONCE)))
    with start_server() as server:
        assert server.stdin and server.stdout
        writer = threading.Thread(target=send_all, args=(server.stdin, requests))
        start = time.perf_counter()
        writer.start()
        results = [server.stdout.readline() for _ in range(AT_ONCE)]
        elapsed = time.perf_counter() - start
        writer.join()
    for result in results:
        check(result)
    return AT_ONCE / elapsed


def main() -> int:
    ratio = compare(time_latency(), "pool", "bare spawn")
    print(f"{AT_ONCE} requests at once: {requests_per_second():.0f} a second")
    return verdict(f"median at most {TARGET_RATIO} times a bare spawn's", ratio <= TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
