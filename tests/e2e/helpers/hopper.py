"""A process that keeps changing its number, and with "sessions" its group and session too.

Usage: hopper.py LIFETIME forks|sessions. Prints "ready" once it hops. The leader exits 0 when its
standard input ends. The hopper holds standard output, so the end of that shows that it is gone. It
stops by itself after LIFETIME seconds or HOPS hops, or once nobody reads the output, and then
leaves the file `outlived`.
"""

import contextlib
import os
import select
import signal
import sys
import time

HOPS = 50000


def hop():
    deadline = time.monotonic() + float(sys.argv[1])
    unread = select.poll()
    unread.register(1, 0)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for count in range(HOPS):
        if os.fork():
            os._exit(0)
        if sys.argv[2] == "sessions":
            with contextlib.suppress(OSError):
                os.setsid()
        if count == 3:
            os.write(1, b"ready\n")
        if unread.poll(0) or time.monotonic() > deadline:
            break
    open("outlived", "w").close()
    os._exit(0)


if os.fork() == 0:
    hop()
os.read(0, 1)
