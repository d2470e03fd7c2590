"""A process that keeps changing its number, and with "sessions" its group and session too.

Usage: fork_loop.py LIFETIME forks|sessions. Prints "ready" once it loops. The leader exits 0 when
its standard input ends. The loop holds standard output, so the end of that shows that it is gone.
It stops by itself after LIFETIME seconds or MAX_FORKS forks, or once nobody reads the output, and
then leaves the file `outlived`.
"""

import contextlib
import os
import select
import signal
import sys
import time

MAX_FORKS = 50000


def fork_repeatedly():
    deadline = time.monotonic() + float(sys.argv[1])
    unread = select.poll()
    unread.register(1, 0)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for count in range(MAX_FORKS):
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
    fork_repeatedly()
os.read(0, 1)
