"""The root that a run gets when nothing more is granted."""

import os
from pathlib import Path
from subprocess import PIPE

import pytest

from support.harness import PINFOLD, put, python, read_line, sh, snapshot, token

NAMESPACES = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]
PRIVATE_DIRECTORIES = ["/tmp", "/dev/shm", "$HOME"]


def mounts(box, *flags):
    """Mount point and options of each mount inside."""
    lines = box.output(*flags, "cat", "/proc/self/mountinfo").splitlines()
    return [(fields[4], set(fields[5].split(","))) for fields in map(str.split, lines)]


def test_every_namespace_is_new(box, mode, pid_mode):
    links = [f"/proc/self/ns/{name}" for name in NAMESPACES]
    inside = box.output(*mode, *pid_mode, "readlink", *links).split()
    assert len(inside) == len(links)
    assert not set(inside) & set(map(os.readlink, links))


def test_hostname_is_not_the_hosts(box):
    assert box.output("uname", "-n") == "pinfold\n"


def test_root_holds_only_the_baseline_and_the_way_to_the_grants(box):
    put(box.outside / "canary")
    top = {name for name in box.output("ls", "-A", "/").split() if not name.startswith("lib")}
    assert top <= {"bin", "sbin", "usr", "etc", "dev", "proc", "run", "sys", "tmp", "var"}
    assert set(box.output("ls", "-A", "/var").split()) <= {"cache", "lib", "tmp"}
    assert box.output("ls", "-A", box.root).split() == ["home", "work"]


@pytest.mark.parametrize("path", [
    "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/etc/alternatives", "/etc/ld.so.cache",
])
def test_baseline_mirrors_the_host_with_links_as_links_and_missing_ones_left_out(box, path):
    script = sh('stat -c "%F %N" "$1" 2> /dev/null; true', path)
    assert box.output(*script) == box.host(*script).out


def test_identity_and_time_zone_are_the_hosts(box):
    script = sh("id -u; id -g; date -d @0; cat /etc/localtime 2> /dev/null | cksum")
    assert box.output(*script) == box.host(*script).out
    assert box.output("stat", "-c", "%F", "/etc/passwd", "/etc/group") == "regular file\n" * 2


@pytest.mark.parametrize("path", [
    "/etc/shadow", "/etc/machine-id", "/etc/hostname", "/etc/ssl/private", "/root", "/sys/class",
    "/var/log", "/var/cache/debconf",
])
def test_rest_of_the_system_is_absent(box, path):
    assert box.run("test", "-e", path).returncode == 1


def test_no_baseline_leaves_out_the_systems_programs(box):
    assert box.result("--no-baseline", "--", "/bin/sh")["error"]["code"] == "command_not_found"


def test_no_baseline_runs_what_is_granted_instead(box):
    grants = [word for p in ("/usr", "/lib", "/lib64") for word in ("--read-optional", p)]
    script = python("import os; print(os.path.exists('/etc/ld.so.cache'))")
    assert box.output("--no-baseline", *grants, *script) == "False\n"


@pytest.mark.parametrize("route", [
    "{canary}", "../outside/canary", "/../..{canary}", "link", "/proc/self/root{canary}",
    "/proc/self/cwd/../outside/canary",
])
def test_ungranted_file_is_absent_by_every_route(any_box, route):
    canary = put(any_box.outside / "canary")
    (any_box.work / "link").symlink_to(canary)
    path = route.format(canary=canary)
    assert any_box.attempt("read", path) == "ENOENT"
    assert any_box.attempt("read", path, flags=["--read", canary]) == "ok"


def test_writing_beside_the_workspace_fails(any_box, mode, landlock):
    target = any_box.root / "new"
    assert any_box.attempt("write", target, flags=mode, via=landlock) in ("EROFS", "EACCES")
    assert not target.exists()
    assert any_box.attempt_unconfined("write", target) == "ok"


def test_skeleton_and_baseline_are_read_only(box, mode):
    script = 'for path; do if test -w "$path"; then echo "$path"; fi; done'
    paths = ["/", "/etc", "/etc/passwd", "/etc/hosts", "/usr", "/usr/bin", "/dev", "/run", "/var"]
    assert box.output(*mode, *sh(script, *paths, box.work)) == f"{box.work}\n"


def test_only_the_workspace_and_private_mounts_are_writable(box):
    writable = {point for point, options in mounts(box) if "rw" in options}
    private = {"/tmp", "/var/tmp", "/dev/shm", "/dev/pts", "/proc", str(box.home)}
    assert writable - private == {str(box.work)}


def test_every_mount_is_nosuid_and_only_devices_allow_devices(box, mode):
    for point, options in mounts(box, *mode, "--read", box.outside):
        assert "nosuid" in options, point
        assert "nodev" in options or point.startswith("/dev/"), point


def test_old_root_is_detached(box):
    points = [point for point, _ in mounts(box)]
    assert points.count("/") == 1
    assert not [point for point in points if point == "/sys" or "/sys/fs" in point]


def test_proc_shows_only_the_sandbox(box, mode):
    assert box.output(*mode, *sh("cd /proc; echo [0-9]*")) == "1 2\n"


def test_dev_is_minimal(box, mode):
    expected = "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    assert box.output(*mode, "ls", "-A", "/dev").split() == expected.split()


def test_devices_work(box):
    script = """set -e; echo gone > /dev/null
        for name in null zero random urandom; do head -c 4 /dev/$name | wc -c; done
        echo lost 2> /dev/null > /dev/full || echo full
        echo piped | cat /dev/stdin; echo by-number > /dev/fd/1; echo by-name > /dev/stdout"""
    assert box.output(*sh(script)).split() == "0 4 4 4 full piped by-number by-name".split()


def test_terminals_are_private(box, mode):
    script = "import os; print(os.listdir('/dev/pts'), os.ttyname(os.openpty()[1]))"
    for fd in os.openpty():
        box.cleanup.callback(os.close, fd)
    assert box.output(*mode, *python(script)) == "['ptmx'] /dev/pts/0\n"


@pytest.mark.parametrize("directory", PRIVATE_DIRECTORIES)
def test_private_directory_starts_empty_is_writable_and_vanishes(box, tmp_box, directory):
    name = token()
    put(box.home / "canary")
    script = sh(f"cd {directory} && ls -A && echo kept > {name} && cat {name}")
    assert [box.output(*script), box.output(*script)] == ["kept\n", "kept\n"]
    assert not Path(directory.replace("$HOME", str(box.home)), name).exists()


def test_tmp_is_sticky_and_runs_programs(box):
    script = "cd $(mktemp -d) && cp /bin/echo . && ./echo $(stat -c %a /tmp)"
    assert box.output(*sh(script)) == "1777\n"


@pytest.mark.parametrize("directory", [*PRIVATE_DIRECTORIES, "/run/pinfold/workspace"])
def test_private_directory_is_capped(box, directory):
    fill = sh(f'head -c 2M /dev/zero > "{directory}/{token()}"')
    assert "No space left" in box.run("--scratch", "--tmp-size", "1M", *fill).err
    assert box.run("--scratch", "--tmp-size", "4M", *fill).returncode == 0
    blocks, size = box.output("--scratch", *sh(f'stat -f -c "%b %S" {directory}')).split()
    assert int(blocks) * int(size) == 1 << 30


def test_workspace_inside_home_shows_nothing_else_of_it(any_box):
    project = put(any_box.home / "src/project/file").parent
    put(any_box.home / "src/other/file")
    put(any_box.home / ".profile")
    script = "ls -A ~; ls -A ~/src; mkdir ~/.cache && : > made"
    assert any_box.output(*sh(script), cwd=project).split() == ["src", "project"]
    assert (project / "made").exists() and not (any_box.home / ".cache").exists()


@pytest.mark.parametrize("home", [None, "", "/", "relative", "/nonexistent/home"])
def test_run_has_an_empty_writable_home_whatever_the_caller_has(box, home):
    assert box.output(*sh('test -w "$HOME" && ls -A "$HOME"'), env={"HOME": home}) == ""


def test_run_leaves_no_file_of_its_own_in_any_tree(any_box, mode):
    put(any_box.work / "sub/secret")
    before = snapshot(any_box.root)
    any_box.output(*mode, "--write", any_box.outside, "--deny", "sub/secret", "--deny", "missing",
                   "--read-optional", "absent", "true", env={"TMPDIR": any_box.outside})
    assert snapshot(any_box.root) == before


def test_no_mount_shows_on_the_host_during_a_run(box):
    process = box.start(*sh("echo ready; read line"), stdin=PIPE)
    assert read_line(process.stdout) == "ready\n"
    assert str(box.root) not in Path("/proc/self/mountinfo").read_text()


def test_concurrent_runs_share_nothing_private(box):
    script = "touch /tmp/$1 ~/$1 /dev/shm/$1 && echo ready; read line"
    first = box.start(*sh(script, token()), stdin=PIPE)
    assert read_line(first.stdout) == "ready\n"
    assert box.output(*sh("ls -A /tmp; ls -A ~; ls -A /dev/shm")) == ""


@pytest.mark.tools
def test_set_up_starts_no_other_program(box):
    log = box.outside / "log"
    box.output("/bin/true", via=["strace", "-f", "-z", "-o", log, "-e", "trace=execve"],
               env={"ASAN_OPTIONS": "detect_leaks=0"})
    programs = [line.split('"')[1] for line in log.read_text().splitlines() if '"' in line]
    assert set(programs) <= {str(PINFOLD), "/bin/true"} and programs
