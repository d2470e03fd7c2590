"""Limits through a scope from Debian's systemd, which runs as in a container for the step."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .cgroups import HOG, IN_COMPANY, LIMITS, ROOT, expect, joining
from .context import PINFOLD, Context
from .restrictions import libc

PATIENCE = 120

# Only the two managers start, and the bus over which the user's has the system's move a process.
BOOT = """
mount -t tmpfs -o mode=755 run /run
umount /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /run/systemd/system /run/user/1000/systemd/user
printf '[Unit]\nDefaultDependencies=no\n' > /run/user/1000/systemd/user/bare.target
chown -R tester: /run/user/1000
cat > /run/bus.conf <<EOF
<busconfig><listen>systemd:</listen><policy context="default">
<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
</policy></busconfig>
EOF
cat > /run/systemd/system/dbus.socket <<EOF
[Unit]
DefaultDependencies=no
[Socket]
ListenStream=/run/dbus/system_bus_socket
EOF
cat > /run/systemd/system/dbus.service <<EOF
[Unit]
DefaultDependencies=no
Requires=dbus.socket
After=dbus.socket
[Service]
Type=notify
ExecStart=/usr/bin/dbus-daemon --config-file=/run/bus.conf --nofork
EOF
cat > /run/systemd/system/manager.service <<EOF
[Unit]
DefaultDependencies=no
Requires=dbus.service
After=dbus.service
[Service]
User=tester
Delegate=yes
Environment=XDG_RUNTIME_DIR=/run/user/1000
ExecStart=/lib/systemd/systemd --user --unit=bare.target
EOF
exec env container=other /lib/systemd/systemd --unit=manager.service
"""


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        expect(time.monotonic() < deadline, what)
        time.sleep(0.2)


@contextmanager
def booted(context: Context, top: Path) -> Iterator[int]:
    """The number of the system's manager, once the user's listens too."""
    with subprocess.Popen(
        ["unshare", "--pid", "--kill-child", "--mount-proc", "--cgroup", "--uts",
         "sh", "-ec", BOOT],
        stdin=subprocess.DEVNULL, stdout=context.log, stderr=context.log, preexec_fn=joining(top),
    ) as unshare:
        try:
            children = Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children")
            wait_until(children.read_text, "systemd to start")
            pid = int(children.read_text())
            # systemd needs the top of its tree to itself.
            (ROOT / "cgroup.procs").write_text(str(unshare.pid))
            wait_until(Path(f"/proc/{pid}/root/run/user/1000/systemd/private").exists,
                       "the user's manager to listen")
            yield pid
        finally:
            unshare.kill()


def entering(pid: int, cgroup: Path) -> Callable[[], None]:
    def enter() -> None:
        joining(cgroup)()
        for fd in [os.open(f"/proc/{pid}/ns/{name}", 0) for name in ("cgroup", "pid", "mnt")]:
            libc("setns", fd, 0)

    return enter


def scopes(context: Context) -> str:
    (ROOT / "cgroup.subtree_control").write_text("+memory +pids +cpu")
    top = ROOT / f"machine-{context.account.pw_name}"
    top.mkdir()
    with booted(context, top) as pid:
        # Like a login session, it is root's and lies outside the user's manager. With company and
        # a limit there, a scope is the only way left.
        shell = top / "shell"
        shell.mkdir()
        wait_until((shell / "pids.max").exists, "systemd to enable the pids controller")
        (shell / "pids.max").write_text("100")

        for command, limit in ((("true",), None), (HOG, "memory"), (("true",), None)):
            done = context.run(*IN_COMPANY, PINFOLD, "run", "--json", "--scratch", *LIMITS,
                               *command, restrict=entering(pid, shell))
            result = json.loads(done.stdout)
            expect((result["error"], result["limit"]) == (None, limit), f"limit {limit}: {result}")

        done = context.run(*IN_COMPANY, PINFOLD, "probe", "--json", restrict=entering(pid, shell))
        states = {each["name"]: each["state"] for each in json.loads(done.stdout)["probes"]}
        for name in ("memory-limit", "pids-limit", "cpu-limit"):
            expect(states[name] == "proved", f"{name} to be proved")
        wait_until(lambda: not any(name.startswith("pinfold-") for _, names, _ in os.walk(top)
                                   for name in names), "the scopes to go")
    return "limits held in scopes of " + ("the system" if context.is_root else "the user")
