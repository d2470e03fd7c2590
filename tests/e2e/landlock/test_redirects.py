"""The Landlock backend: terminals, shared memory and verified files, which its monitor opens."""

import hashlib
import os
import pty
from pathlib import Path
from subprocess import PIPE

import pytest

from support.harness import put, python, read_line, sh, token

pytestmark = pytest.mark.landlock_backend


class TestTerminals:
    def test_new_one_opens_by_its_master_and_by_its_name(self, abi_box):
        assert abi_box.output(*python("""
import os
master, slave = os.openpty()
again = os.open(os.ttyname(slave), os.O_RDWR)
os.write(again, b"text")
print(os.read(master, 9).decode(), os.get_blocking(master), os.get_inheritable(again))
""")) == "text True False\n"

    def test_hosts_stays_closed_although_its_number_was_the_commands(self, box):
        words = python("""
import os
for pair in [os.openpty() for _ in range(8)]:
    os.close(pair[0]), os.close(pair[1])
print("closed", flush=True)
os.open(input(), os.O_RDWR | os.O_NOCTTY)
""")
        process = box.start(*words, stdin=PIPE)
        assert read_line(process.stdout) == "closed\n"
        master, slave = pty.openpty()
        for fd in master, slave:
            box.cleanup.callback(os.close, fd)
        process.communicate(os.ttyname(slave).encode())
        assert process.returncode == 1
        assert box.host(*python(f"open({os.ttyname(slave)!r}, 'rb+', 0)")).returncode == 0

    def test_number_is_capped_and_closed_ones_do_not_count(self, box):
        assert box.output(*python("""
import os
for _ in range(2):
    masters = []
    try:
        while len(masters) < 300:
            masters.append(os.open("/dev/ptmx", os.O_RDWR))
    except OSError:
        print(len(masters))
    list(map(os.close, masters))
""")).split() == ["256", "256"]


class TestSharedMemory:
    USE = """
import _posixshmem, os, sys
name = "/" + sys.argv[1]
fd = _posixshmem.shm_open(name, os.O_RDWR | os.O_CREAT, 0o600)
print(os.read(fd, 9).decode() or "empty")
os.pwrite(fd, b"inside", 0), os.fchmod(fd, 0o640)
print(os.read(_posixshmem.shm_open(name, os.O_RDONLY, 0), 9).decode())
_posixshmem.shm_unlink(name)
"""

    @pytest.fixture
    def hosts(self, box):
        path = put(Path("/dev/shm", f"pinfold-{token()}"), "host")
        box.cleanup.callback(path.unlink, missing_ok=True)
        return path

    def test_hosts_object_of_the_same_name_is_another(self, abi_box, hosts):
        assert abi_box.output(*python(self.USE, hosts.name)).split() == ["empty", "inside"]
        assert hosts.read_text() == "host"

    def test_grant_shares_the_hosts(self, box, hosts):
        words = ("--write", "/dev/shm", *python(self.USE, hosts.name))
        assert box.output(*words).split() == ["host", "inside"] and not hosts.exists()

    def test_name_leads_nowhere_else(self, box):
        file = put(box.outside / "file")
        for path in f"/dev/shm/../..{file}", "/dev/shm/..":
            assert box.run(*python(f"import os; os.open({path!r}, os.O_RDWR)")).returncode == 1
        assert box.run(*python(f"import os; os.link('{file}', '/dev/shm/x')")).returncode == 1
        assert file.stat().st_nlink == 1


class TestVerifiedFiles:
    @pytest.fixture
    def file(self, box):
        return put(box.outside / "tool/run", "echo hashed\n")

    @staticmethod
    def flags(file):
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        return "--read", file.parent, "--verify", f"{file}={digest}"

    def test_command_reads_what_was_hashed(self, abi_box, file):
        put(file.parent / "neighbour", "beside\n")
        process = abi_box.start(*self.flags(file), *sh(
            'echo ready; read line; cd "$1"; . ./run; read line < neighbour; echo $line',
            file.parent), stdin=PIPE)
        assert read_line(process.stdout) == "ready\n"
        file.write_text("echo changed\n")
        assert process.communicate(b"\n")[0] == b"hashed\nbeside\n"

    def test_replacement_is_reported(self, box, file):
        process = box.start(*self.flags(file), *sh('echo ready; read line; . "$1"', file),
                            stdin=PIPE)
        assert read_line(process.stdout) == "ready\n"
        put(file.parent / "new", "echo changed\n").rename(file)
        assert (process.communicate(b"\n")[0], process.returncode) == (b"hashed\n", 125)

    def test_running_it_is_refused_with_the_reason(self, box, file):
        file.chmod(0o755)
        error = box.result(*self.flags(file), file)["error"]
        assert error["code"] == "command_not_executable" and "interpreter" in error["hint"]

    def test_other_hash_is_refused(self, box, file):
        flags = self.flags(file)
        file.write_text("other")
        assert box.refusal(*flags)["code"] == "definition_mismatch"
