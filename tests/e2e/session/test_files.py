"""Files in and out of a session."""

import errno
import os

import pytest

from support.harness import put
from support.processes import wait_until
from support.session import Session, encoded


def describe(top):
    def one(path):
        content = (os.readlink(path) if path.is_symlink() else
                   path.read_bytes() if path.is_file() else None)
        return path.lstat().st_mode, content
    return {path.relative_to(top): one(path) for path in top.rglob("*")}


def make_tree(top):
    put(top / "a/b/file").chmod(0o640)
    put(top / "run").chmod(0o755)
    put(top / os.fsdecode(b"odd\n\xff"))
    (top / "empty").mkdir(0o700)
    (top / "link").symlink_to("/etc/passwd")
    (top / "big").write_bytes(os.urandom(3_000_000))
    return top


class TestOneFile:
    def test_any_bytes_go_in_and_out_in_parts(self, session):
        parts = [os.urandom(700_000) for _ in range(3)]
        id = session.send("write_file", path="new/dir/file", mode=0o750, more=True)
        for part in parts:
            session.tell(id, "input", data=encoded(part), more=part is not parts[-1])
        assert session.reply(id)["status"] == "ok"
        assert session.fetch("read_file", path="new/dir/file") == b"".join(parts)
        assert session.output("stat -c %a new/dir/file") == "750\n"

    def test_one_that_exists_keeps_its_mode(self, box, session):
        put(box.work / "file").chmod(0o755)
        session.do("write_file", path="file", data="x")
        assert session.output("stat -c %a file; cat file") == "755\nx"

    def test_a_failure_has_its_errno(self, box):
        put(box.work / ".envrc")
        session = Session(box, "--deny", put(box.work / ".env"))
        session.output("mkfifo pipe")
        for op, path, cause in [
            ("read_file", "missing", errno.ENOENT), ("read_file", ".", errno.EISDIR),
            ("read_file", ".env", errno.EACCES), ("read_file", "pipe", errno.EINVAL),
            ("read_file", "/dev/zero", errno.EINVAL),
            ("read_file", "/proc/self/maps", errno.EACCES),
            ("write_file", ".envrc", errno.EROFS), ("write_file", "/usr/x", errno.EROFS),
        ]:
            reply = session.ask(op, path=path)
            assert (reply["error"]["code"], reply["errno"]) == ("transfer_failed", cause), path

    def test_no_link_leads_to_the_host(self, box, session):
        canary = put(box.outside / "canary", "kept")
        session.output(f"ln -s {canary} file; ln -s {box.outside} directory")
        for path in ("file", "directory/canary", f"/proc/self/root/{canary}",
                     "../" * 9 + str(canary)):
            assert session.error("read_file", path=path)
            assert session.error("write_file", path=path, data="x")
            assert session.error("copy_out", to=box.home / "out", **{"from": path})
        assert canary.read_text() == "kept" and not (box.home / "out").exists()

    def test_the_limit_on_a_files_size_holds_and_that_on_output_does_not(self, box):
        session = Session(box, "--max-file-size", "10K", "--max-output", "1K")
        assert session.ask("write_file", path="file", data="x" * 20_000)["errno"] == errno.EFBIG
        assert len(session.fetch("read_file", path="file")) == 10240

    def test_a_write_whose_input_breaks_off_is_no_success(self, session):
        session.send("write_file", path="file", data="half", more=True)
        assert [line["status"] for line in session.finish() if "status" in line] == ["cancelled"]


class TestTree:
    def test_goes_in_and_out_unchanged(self, box, session):
        source = make_tree(box.outside / "tree")
        session.do("copy_in", to="in/tree", **{"from": source})
        session.do("copy_out", to=box.outside / "back", **{"from": "in/tree"})
        assert describe(box.work / "in/tree") == describe(box.outside / "back") == describe(source)

    def test_goes_into_a_directory_that_exists_or_merges_with_it(self, box, session):
        put(box.outside / "tree/file")
        session.do("copy_in", to=".", **{"from": box.outside / "tree"})
        session.do("copy_in", to=".", **{"from": f"{box.outside}/tree/."})
        session.do("copy_in", to="other", **{"from": box.outside / "tree/file"})
        assert session.output("find * -type f") == "file\nother\ntree/file\n"

    def test_leaves_out_what_is_masked(self, box):
        put(box.work / "file")
        session = Session(box, "--deny", put(box.work / "a/.env"))
        session.do("copy_out", to=box.outside / "out", **{"from": "."})
        assert {path.name for path in (box.outside / "out").rglob("*")} == {"file", "a"}

    @pytest.mark.parametrize("op", ["copy_in", "copy_out"])
    def test_a_planted_link_on_the_hosts_side_is_refused(self, box, session, op):
        canary = put(box.outside / "canary", "kept")
        session.output(f"echo x >file; ln -s {canary} link")
        ends = (box.work / "link", "file")[::1 if op == "copy_in" else -1]
        assert session.error(op, to=ends[1], **{"from": ends[0]})["code"] == "grant_escapes_staging"
        assert (canary.read_text(), session.output("cat file")) == ("kept", "x\n")

    @pytest.mark.scopes
    def test_so_is_one_in_a_landlock_sessions_own_directories(self, box):
        canary = put(box.outside / "canary", "kept")
        session = Session(box, "--scratch", "--backend", "landlock")
        link = session.output(f"echo x >file; ln -s {canary} link; echo $PWD/link").strip()
        assert session.error("copy_out", to=link, **{"from": "file"})
        assert canary.read_text() == "kept"

    def test_a_failure_names_its_cause_on_either_side(self, box, session):
        put(box.outside / "big", "x" * 1_000_000), put(box.work / "big", "x" * 1_000_000)
        for op, source, target, named in [
            ("copy_in", box.outside / "missing", "x", "missing"),
            ("copy_in", box.outside / "big", "/usr/x", "/usr/x"),
            ("copy_out", "missing", box.outside / "x", "missing"),
            ("copy_out", "big", box.outside / "big/x", "big/x"),
        ]:
            assert named in session.error(op, to=target, **{"from": source})["message"]

    def test_a_special_file_is_not_replaced(self, box, session):
        os.mkfifo(box.outside / "pipe")
        put(box.work / "file")
        error = session.error("copy_out", to=box.outside / "pipe", **{"from": "file"})
        assert "special file" in error["message"] and (box.outside / "pipe").is_fifo()

    def test_one_that_is_cancelled_leaves_no_part_of_a_file_on_the_host(self, box, session):
        session.output("head -c 200000000 /dev/zero >big")
        id = session.send("copy_out", to=box.outside / "big", **{"from": "big"})
        wait_until(lambda: os.listdir(box.outside))
        session.tell(id, "cancel")
        session.reply(id)
        assert os.listdir(box.outside) in ([], ["big"])
