"""Set-id bits, owners and groups: what ordinary programs do with them, and what stays refused."""

import errno
import os
import stat

import pytest

from support.harness import PINFOLD, UNSANITIZED, put, python, sh

GROUP, OTHER = 54410, 54411
# The policies in which init does not answer the calls that a filter cannot judge.
UNGUARDED = ["--no-ptrace", "--as-pid-1", "--trace"]

CALLS = """
import ctypes, errno, mmap, os, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
def how(flags, mode=0, resolve=0):
    return ctypes.create_string_buffer(struct.pack("QQQ", flags, mode, resolve))
def openat2(path, how):
    fd = libc.syscall(437, -100, path.encode(), how, ctypes.c_size_t(24))
    return fd if fd >= 0 else -ctypes.get_errno()
def attempt(call, *arguments):
    try:
        call(*arguments)
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]
RWX_ACL = struct.pack("<I" + "HHi" * 3, 2, 1, 7, -1, 4, 7, -1, 32, 5, -1)
def widen(path):
    os.setxattr(path, "system.posix_acl_access", RWX_ACL)
"""

# Init cannot see the mode. Each way to fill the file follows, and the one to make it executable.
UNSEEN_MODE = CALLS + """
source = os.open("/bin/true", os.O_RDONLY)
def by_splice(fd):
    reader, writer = os.pipe()
    os.write(writer, b"x")
    os.splice(reader, fd, 1)
def by_map(fd):
    os.ftruncate(fd, 1)
    mmap.mmap(fd, 1)[0] = 1
fills = [lambda fd: os.write(fd, b"x"), lambda fd: os.posix_fallocate(fd, 0, 1), by_splice, by_map,
         lambda fd: os.sendfile(fd, source, 0, 1)]
for number, fill in enumerate(fills):
    libc.prctl(4, 0, 0, 0, 0)
    fd = openat2(f"file{number}", how(os.O_RDWR | os.O_CREAT, int(sys.argv[1])))
    libc.prctl(4, 1, 0, 0, 0)
    assert os.fstat(fd).st_mode & 0o6000
    fill(fd)
    attempt(widen, fd)
    print(os.fstat(fd).st_mode)
"""


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.openat2
class TestOpenat2:
    def test_opens_creates_and_keeps_beneath(self, box):
        said = box.output(*python(CALLS + """
print(openat2("new", how(os.O_WRONLY | os.O_CREAT, 0o600)) > 0, openat2(".", how(os.O_PATH)) > 0,
      -openat2("..", how(0, resolve=8)), -openat2("/usr/new", how(os.O_WRONLY | os.O_CREAT)))"""))
        assert said.split() == ["True", "True", str(errno.EXDEV), str(errno.EROFS)]
        assert mode_of(box.work / "new") == 0o600

    @pytest.mark.parametrize("bit", [stat.S_ISUID, stat.S_ISGID], ids=["setuid", "setgid"])
    def test_set_id_bit_is_refused(self, box, bit):
        script = python(CALLS + f"print(-openat2('new', how(os.O_CREAT, {bit | 0o700})))")
        assert box.output(*script) == f"{errno.EPERM}\n"
        box.host(*script[1:])
        assert mode_of(box.work / "new") & bit

    @pytest.mark.parametrize("bits", [0o6755, 0o2600], ids=oct)
    @pytest.mark.parametrize("flags", [[], ["--dry-run"], ["--scratch"]], ids=" ".join)
    def test_mode_that_init_cannot_see_makes_no_set_id_program(self, box, flags, bits):
        modes = [*map(int, box.output(*flags, *python(UNSEEN_MODE, bits)).split())]
        assert len(modes) == 5
        assert not [mode for mode in modes if mode & stat.S_ISUID or mode & 0o2010 == 0o2010]

    @pytest.mark.root
    @pytest.mark.parametrize("kind, options, works", [
        ("tmpfs", "rw", True), ("ramfs", "ro", True), ("ramfs", "rw", False)])
    def test_is_missing_with_an_unknown_file_system_below_a_grant(self, box, kind, options, works):
        (box.work / "below").mkdir()
        mount = sh(f'mount -t {kind} -o {options} none "$1"; shift; exec "$@"', box.work / "below")
        said = box.output(*python(CALLS + "print(openat2('.', how(0)))"),
                          via=("unshare", "-m", *mount))
        assert int(said) > 0 if works else int(said) == -errno.ENOSYS

    @pytest.mark.parametrize("flag", UNGUARDED)
    def test_is_missing_where_nothing_guards_it(self, box, flag):
        assert box.attempt("call", "openat2", flags=[flag]) == "ENOSYS"


class TestSetgid:
    SCRIPT = "mkdir a; chmod 2750 a; : >a/file; cp -a a b; chmod g+s a/file || ln -s a/file link"

    def test_directory_takes_it_and_a_file_does_not(self, any_box):
        assert any_box.run(*sh(f"{self.SCRIPT}; chmod g+s link")).returncode == 1
        assert [mode_of(any_box.work / name) for name in "ab"] == [0o2750] * 2
        assert not mode_of(any_box.work / "a/file") & stat.S_ISGID

    def test_read_grant_stays_as_it_is(self, any_box):
        before = mode_of(any_box.outside)
        assert any_box.run("--read", any_box.outside, "chmod", "g+s", any_box.outside).returncode
        assert mode_of(any_box.outside) == before

    @pytest.mark.parametrize("flag", UNGUARDED)
    def test_is_refused_where_nothing_tells_them_apart(self, box, flag):
        assert "not permitted" in box.run(flag, *sh("mkdir a; chmod g+s a")).err

    @pytest.mark.parametrize("bits", [0, stat.S_ISGID, stat.S_ISUID], ids=oct)
    def test_acl_is_set_except_on_a_set_id_file(self, any_box, bits):
        file = put(any_box.work / "file")
        file.chmod(bits | 0o600)
        script = python(CALLS + "print(attempt(widen, 'file'))")
        assert any_box.output(*script) == ("EPERM\n" if bits else "ok\n")
        assert mode_of(file) == (bits | 0o600 if bits else 0o775)
        any_box.host(*script[1:])
        assert mode_of(file) == bits | 0o775

    @pytest.mark.tools
    def test_git_makes_a_shared_repository(self, box):
        box.output("git", "init", "-q", "--shared=group")
        assert mode_of(box.work / ".git/objects") == 0o2775


class TestOtherIds:
    @pytest.mark.parametrize("flags", [[], ["--no-ptrace"], ["--trace"]], ids=" ".join)
    def test_chown_is_refused_or_for_root_pretended(self, box, flags):
        file = put(box.work / "file")
        said = box.output(*flags, *python(CALLS + f"""
fd, top = os.open("file", os.O_RDONLY), os.open(".", os.O_RDONLY)
for ids in ({OTHER}, -1), (-1, {OTHER}), (os.getuid(), 65534):
    print(attempt(os.chown, "file", *ids), attempt(os.lchown, "file", *ids),
          attempt(os.fchown, fd, *ids), attempt(lambda: os.chown("file", *ids, dir_fd=top)))
print(attempt(os.chown, "missing", os.getuid(), os.getgid()), attempt(os.chown, "missing", -1, -1))
""")).split()
        assert said == ["ok" if os.geteuid() == 0 else "EPERM"] * 12 + ["ENOENT"] * 2
        assert (file.stat().st_uid, file.stat().st_gid) == (os.geteuid(), os.getegid())

    @pytest.mark.parametrize("kind", ["uid", "gid"])
    def test_becoming_another_is_not_permitted(self, box, kind):
        said = box.output(*python(CALLS + f"""
for name, count in ("set", 1), ("setre", 2), ("setres", 3):
    call, own = getattr(os, name + "{kind}"), os.get{kind}()
    print(attempt(call, *[own] * count))
    for place in range(count):
        print(attempt(call, *[{OTHER} if each == place else -1 for each in range(count)]))
""")).split()
        assert said == ["ok", "EPERM", "ok", "EPERM", "EPERM", "ok", "EPERM", "EPERM", "EPERM"]

    @pytest.mark.tools
    def test_fakeroot_keeps_up_its_pretence(self, box):
        script = f": >file; chown {OTHER}:{GROUP} file; stat -c %u:%g file"
        assert box.output("fakeroot", *sh(script)[1:]) == f"{OTHER}:{GROUP}\n"

    def test_keepcaps_can_be_set_and_keeps_nothing(self, box):
        said = box.output(*python(CALLS + """
print(libc.prctl(8, 1, 0, 0, 0), attempt(os.setuid, os.getuid()), flush=True)
os.execvp("grep", ["grep", "^Cap", "/proc/self/status"])""")).split()
        assert said[:2] == ["0", "ok"] and {int(mask, 16) for mask in said[3::2]} == {0}


@pytest.mark.root
class TestSupplementaryGroup:
    def rewrite(self, box, uid):
        file = put(box.work / "file", "a\n")
        box.root.chmod(0o755)
        os.chown(box.work, uid, uid)
        os.chown(file, uid, GROUP)
        program = box.outside / "pinfold"
        box.host("cp", PINFOLD, program)
        done = box.host("setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={GROUP}",
                        program, "run", "--json", "sed", "-i", "s/a/b/", "file")
        assert file.read_text() == "b\n"
        return file.stat().st_gid, "may have lost its group" in done.out

    def test_root_keeps_it(self, box):
        assert self.rewrite(box, 0) == (GROUP, False)

    def test_ordinary_user_is_told(self, box):
        assert self.rewrite(box, OTHER) == (OTHER, True)


def test_landlock_backend_runs_inside_a_sandbox(box):
    put(box.work / "inner/file", "granted\n")
    put(box.work / "other")
    done = box.run("--read", UNSANITIZED, "--", UNSANITIZED, "run", "--backend", "landlock",
                   "--no-children", "--workspace", "inner", *python(CALLS + """
open("new", "w+").write(open("file").read())
print(attempt(open, "../other"), attempt(os.chmod, "../other", 0), attempt(os.unlink, "file"))"""))
    assert done.out.split() == ["EACCES", "EPERM", "ok"], done.err
    assert "one seccomp listener" in done.err
    assert (box.work / "inner/new").read_text() == "granted\n"
