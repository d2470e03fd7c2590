"""--trace on the Landlock backend."""

import pytest

from support.harness import put, python

pytestmark = pytest.mark.landlock_backend


def denials(result):
    return {(each["kind"], each["target"]): each["hint"] for each in result["denials"]}


def test_denials_are_listed_with_their_flags_and_nothing_else_is(abi_box):
    ungranted, shown, masked = (put(abi_box.outside / name)
                                for name in ("ungranted", "read/file", "read/secret"))
    flags = ("--read", shown.parent, "--deny", masked)
    words = python("""
import ctypes, os, sys
ungranted, shown, masked = sys.argv[1:]
for attempt in (
    lambda: open(os.path.relpath(ungranted)), lambda: open(masked), lambda: open(shown, "a"),
    lambda: os.mkdir(shown + ".new"), lambda: open(shown), lambda: open(ungranted + ".missing"),
    lambda: os.stat(ungranted), lambda: open("own", "w+"), lambda: os.remove("own"), os.openpty,
    lambda: os.listdir(os.path.dirname(shown)), lambda: open("/dev/stdin"),
):
    try:
        attempt()
        print("ok")
    except OSError as error:
        print(error.errno)
print(ctypes.CDLL(None).chroot(None))
""", ungranted, shown, masked)
    result = abi_box.result("--trace", *flags, *words)
    assert result["stdout"] == abi_box.output(*flags, *words)
    found = {key: hint for key, hint in denials(result).items()
             if key[0] == "syscall" or key[1].startswith((str(abi_box.root), "/dev"))}
    assert found == {
        ("read", str(ungranted)): f"--read {ungranted}",
        ("read", str(masked)): f"drop --deny {masked}",
        ("write", str(shown)): f"--write {shown}",
        ("write", f"{shown}.new"): f"--write {shown.parent}",
        ("syscall", "chroot"): "no flag allows it",
    }


def test_pinfolds_own_checks_are_no_denials(box):
    assert box.result("--trace", "true")["denials"] == box.result("true")["denials"] == []


def test_no_denial_is_lost_in_a_flood(box):
    file = put(box.outside / "file")
    result = box.result("--trace", *python("""
import ctypes, sys
for _ in range(3000):
    ctypes.CDLL(None).open(sys.argv[1].encode(), 0)
""", file))
    assert [each["count"] for each in result["denials"] if each["target"] == str(file)] == [3000]


def test_what_the_monitor_refuses_is_listed_without_a_trace(box):
    file = put(box.outside / "file")
    assert denials(box.result("chmod", "600", file)) == {("write", str(file)): f"--write {file}"}
