"""A process tree with one member of each kind that sandboxes tend to lose.

Usage: process_tree.py LIFETIME. Prints "ready" once all members run. The leader exits 0 when its
standard input ends. A member that handles SIGTERM leaves the file KIND.terminated. None outlives
LIFETIME.
"""

import os
import signal
import sys
import time


def become(kind, announce):
    def terminated(*_):
        time.sleep(0.05)  # clean-up that outlasts the leader
        open(f"{kind}.terminated", "w").close()
        os._exit(0)

    if kind == "detached":
        os.setsid()
        if os.fork():
            os._exit(0)
    signal.signal(signal.SIGTERM, signal.SIG_IGN if kind == "stubborn" else terminated)
    os.close(announce)
    time.sleep(float(sys.argv[1]))
    os._exit(0)


def main():
    announcements, announce = os.pipe()
    for kind in ("plain", "detached", "stubborn"):
        pid = os.fork()
        if pid == 0:
            become(kind, announce)
        if kind == "detached":
            os.waitpid(pid, 0)
    os.close(announce)
    os.read(announcements, 1)
    os.write(1, b"ready\n")
    os.read(0, 1)


main()
