"""trace_chain.py REQUEST TRACER: asks to trace the exit of a process that traces an exit itself.

The last link of any ring of tracers is such a request. This makes only a chain, from parent to
child to grandchild, since a ring could never be killed. It prints the answer to the child's
request, and then to the parent's. TRACER says who makes the child's: its `leader`, a `thread`, or
a thread that then calls `execve`, and so takes the leader's number. With `innocent` nobody does.
"""

import ctypes
import errno
import os
import sys
import threading

ATTACH, SEIZE, TRACEEXIT, WALL = 16, 0x4206, 0x40, 0x40000000
SETOPTIONS = {"setoptions": 0x4200, "old-setoptions": 21}
LIBC = ctypes.CDLL(None, use_errno=True)
REQUEST, TRACER = sys.argv[1:]


def ptrace(*words):
    failed = LIBC.ptrace(*map(ctypes.c_long, words)) < 0
    return errno.errorcode[ctypes.get_errno()] if failed else "ok"


def trace_exit(pid, request):
    if request == "seize":
        return ptrace(SEIZE, pid, 0, TRACEEXIT)
    assert ptrace(ATTACH, pid, 0, 0) == "ok"
    os.waitpid(pid, WALL)
    return ptrace(SETOPTIONS[request], pid, 0, TRACEEXIT)


def be_tracer(tracee):
    print("ok" if TRACER == "innocent" else trace_exit(tracee, "seize"), flush=True)
    if TRACER == "execve":
        os.dup2(hold, 0)
        os.dup2(tell, 1)
        os.execv("/bin/sh", ["sh", "-c", "echo $$; read _"])
    os.write(tell, b"%d\n" % threading.get_native_id())
    os.read(hold, 1)


hold, release = os.pipe()
hear, tell = os.pipe()
if os.fork() == 0:
    os.close(release)
    grandchild = os.fork()
    if grandchild == 0:
        os.read(hold, 1)
    elif TRACER in ("thread", "execve"):
        threading.Thread(target=be_tracer, args=[grandchild]).start()
        os.read(hold, 1)
    else:
        be_tracer(grandchild)
    os._exit(0)
os.close(tell)
print(trace_exit(int(os.read(hear, 32)), REQUEST), flush=True)
os._exit(0)
