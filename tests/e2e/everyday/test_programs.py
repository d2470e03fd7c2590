"""Ordinary development work, with the real programs and no flags."""

import io
import json
import os
import pwd
import tarfile

import pytest

from support.harness import put, python, sh

CRASH = "int main(void)\n{\n    int answer = 42;\n    return *(volatile int *)0 + answer;\n}\n"


def c_project(box):
    put(box.work / "main.c", '#include <stdio.h>\nint a(void), b(void);\n'
                             'int main(void) { printf("%d\\n", a() * b()); }\n')
    put(box.work / "a.c", "int a(void) { return 6; }\n")
    put(box.work / "b.c", "int b(void) { return 7; }\n")


@pytest.mark.tools
class TestNativeCode:
    def test_parallel_make(self, box):
        c_project(box)
        put(box.work / "Makefile", "main: main.o a.o b.o\n")
        done = box.run(*sh("make -s -j3 CC=gcc && ./main"))
        assert (done.out, done.err) == ("42\n", "")

    def test_cmake(self, box):
        c_project(box)
        put(box.work / "CMakeLists.txt", "cmake_minimum_required(VERSION 3.13)\nproject(p C)\n"
                                         "add_executable(main main.c a.c b.c)\n")
        script = sh("cmake -B build >&2 && cmake --build build >&2 && build/main")
        assert box.output(*script) == "42\n"

    def test_gdb_debugs_its_child(self, box):
        put(box.work / "crash.c", CRASH)
        out = box.output(*sh("gcc -g crash.c && gdb -batch -ex run -ex 'print answer' a.out"))
        assert "SIGSEGV" in out and "$1 = 42" in out

    def test_strace_follows_its_children(self, box):
        done = box.run("strace", "-f", "-e", "trace=write", "sh", "-c", "/bin/echo traced; true")
        assert done.returncode == 0 and 'write(1, "traced\\n", 7' in done.err


class TestPython:
    @pytest.mark.tools
    def test_venv_works_inside_and_afterwards_outside(self, box):
        box.output("/usr/bin/python3", "-m", "venv", "env")
        for run in box.run, box.host:
            assert f"{box.work}/env/" in run("env/bin/pip", "--version").out

    @pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
    def test_multiprocessing(self, box, method):
        script = python("""
import multiprocessing, sys
context = multiprocessing.get_context(sys.argv[1])
with context.Pool(2) as pool, context.Manager() as manager:
    shared = manager.list()
    pool.map(shared.append, pool.map(abs, [-1, -2, -3]))
    print(sorted(shared))
""", method)
        assert box.output(*script) == "[1, 2, 3]\n"

    def test_getpass_on_a_pty_of_its_own(self, box):
        script = python("""
import getpass, os, pty
pid, master = pty.fork()
if pid == 0:
    os._exit(getpass.getpass("?") != "typed")
assert os.read(master, 1) == b"?"
os.write(master, b"typed\\n")
print(os.waitpid(pid, 0)[1], os.read(master, 99).strip())
""")
        assert box.output(*script) == "0 b''\n"

    @pytest.mark.tools
    def test_default_certificates_are_the_hosts_and_private_keys_are_absent(self, box):
        count = python("import ssl; print(len(ssl.create_default_context().get_ca_certs()))")
        assert int(box.output(*count)) == int(box.host(*count).out) > 0
        assert os.path.isdir("/etc/ssl/private")
        assert box.attempt("read", "/etc/ssl/private") == "ENOENT"

    @pytest.mark.parametrize("family, address", [
        ("AF_INET", ("localhost", 0)), ("AF_UNIX", "socket"), ("AF_UNIX", "/tmp/socket"),
        ("AF_UNIX", "\0abstract"),
    ], ids=["tcp", "unix-in-workspace", "unix-in-tmp", "abstract"])
    def test_server_and_client(self, box, family, address):
        script = python(f"""
import os, socket
server = socket.socket(socket.{family})
server.bind({address!r})
server.listen()
if os.fork() == 0:
    client = socket.socket(server.family)
    client.connect(server.getsockname())
    client.send(b"hello")
else:
    print(server.accept()[0].recv(9).decode())
""")
        assert box.output(*script) == "hello\n"


@pytest.mark.tools
def test_npm_test_with_child_processes(box):
    put(box.work / "package.json", json.dumps({"scripts": {"test": "node test.js"}}))
    put(box.work / "child.js", "process.send('forked', () => process.disconnect());")
    put(box.work / "test.js", """
const children = require('child_process');
console.log(children.execSync('printf shell').toString());
children.fork('child.js').on('message', message => console.log(message));
""")
    assert box.output("npm", "--silent", "test") == "shell\nforked\n"


@pytest.mark.tools
def test_java_with_temporary_files(box):
    source = put(box.work / "Main.java", """
import java.nio.file.Files;
class Main {
    public static void main(String[] arguments) throws Exception {
        var file = Files.writeString(Files.createTempFile("pinfold", null), "kept");
        System.out.println(Files.readString(file) + " " + java.net.InetAddress.getLocalHost());
    }
}
""")
    assert box.output("java", "-XX:TieredStopAtLevel=1", source) == "kept pinfold/127.0.0.1\n"


@pytest.mark.parametrize("script", [
    'file=$(mktemp) && echo works > "$file" && cat "$file"',
    'cd "$(mktemp -d)" && echo "echo works" > x && chmod +x x && ./x',
    "echo works > /dev/stdout",
    "echo works | cat /dev/stdin",
    "cat /dev/fd/3 3<<END\nworks\nEND",
    "mkdir -p ~/.cache/tool && echo works > ~/.cache/tool/x && cat ~/.cache/tool/x",
], ids=["mktemp", "program-in-tmp", "dev-stdout", "dev-stdin", "dev-fd", "cache"])
def test_shell_idiom(box, script):
    assert box.output(*sh(script)) == "works\n"
    assert not list(box.home.iterdir())


@pytest.mark.tools
@pytest.mark.parametrize("script", [
    "cat /etc/os-release", "getent services https", "getent protocols tcp",
])
def test_system_table_reads_as_outside(box, script):
    assert box.output(*sh(script)) == box.host(*sh(script)).out != ""


@pytest.mark.tools
def test_tar_with_foreign_owners_unpacks(box):
    member = tarfile.TarInfo("file")
    member.uid, member.gid, member.size, member.mode = 12345, 12345, 4, 0o755
    with tarfile.open(box.work / "foreign.tar", "w") as archive:
        archive.addfile(member, io.BytesIO(b"data"))
    box.output("tar", "-xf", "foreign.tar")
    file = box.work / "file"
    assert (file.read_text(), file.stat().st_uid) == ("data", os.geteuid())
    assert os.access(file, os.X_OK)


def test_caller_has_an_account_even_if_the_host_files_have_none(box, mode):
    """The unprivileged pass of ./dev test runs under such a uid."""
    names = [entry.pw_name for entry in pwd.getpwall() if entry.pw_uid == os.geteuid()]
    script = sh("id -un && id -gn > /dev/null && echo $USER")
    seen = box.output(*mode, *script, env={"USER": "from-directory"})
    assert seen.split() == 2 * (names or ["from-directory"])[:1]
