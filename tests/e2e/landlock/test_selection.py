"""Choosing the Landlock backend: what it refuses, what it admits to, and a set-up that fails."""

import errno
import hashlib

import pytest

from support.harness import LANDLOCK_ABI, bwrap, failing, put, unenforced
from support.landlock import BACKEND, CONTAINER, SCOPES, kernel
from support.processes import no_orphan_survives
from tools.test_tool_calls import call

pytestmark = pytest.mark.landlock_backend

LONE = () if LANDLOCK_ABI >= SCOPES else ("--no-children",)
WITHOUT_LANDLOCK = failing("landlock_create_ruleset", errno.ENOSYS)


def with_limit(kind, most, *then):
    """In a user namespace of the test's own, with this limit on namespaces."""
    script = f'echo {most} >/proc/sys/user/max_{kind}_namespaces && exec "$@"'
    return ("unshare", "--user", "--map-root-user", "sh", "-c", script, "sh", *then)


REFUSING_HOSTS = [
    pytest.param(CONTAINER, id="filter"),
    pytest.param(with_limit("user", 0), id="limit-of-zero"),
    pytest.param(bwrap("--disable-userns"), id="sysctl", marks=pytest.mark.tools),
    pytest.param(bwrap("--ro-bind", "/dev/null", "/proc/uptime"), id="masked-proc",
                 marks=pytest.mark.tools),
]
BY_NATURE = {"user_namespace", "pid_namespace", "ipc_namespace", "uts_namespace",
             "cgroup_namespace", "path_absence", "protected_paths", "tmp_size", "pids"}


@pytest.fixture
def plain(box):
    """Neither a backend nor a host is chosen for it."""
    box.flags = box.host_prefix = ()
    return box


class TestChoosing:
    def test_auto_takes_namespaces_where_they_work(self, plain):
        assert plain.result("--backend", "auto", "true")["backend"] == "namespace"

    @pytest.mark.parametrize("kind, take_one", [
        ("net", ("unshare", "--net")), ("mnt", ("unshare", "--mount"))])
    def test_auto_does_not_weaken_a_run_when_namespaces_run_out(self, plain, kind, take_one):
        words = ("--backend", "auto", *LONE, "true")
        result = plain.result(*words, via=with_limit(kind, 1, *take_one))
        assert (result["backend"], result["error"]["code"]) == ("namespace", "backend_unavailable")
        assert "run fewer sandboxes" in result["error"]["hint"]
        assert plain.result(*words, via=with_limit(kind, 1000, *take_one))["status"] == "ok"

    @pytest.mark.parametrize("host", REFUSING_HOSTS)
    def test_auto_takes_landlock_elsewhere(self, plain, host):
        result = plain.result("--backend", "auto", *LONE, "true", via=host)
        assert (result["status"], result["backend"]) == ("ok", "landlock")
        assert plain.plan("--backend", "auto", *LONE, via=host)["backend"] == "landlock"

    @pytest.mark.parametrize("host", REFUSING_HOSTS)
    def test_default_is_refused_there_and_names_the_other(self, plain, host):
        error = plain.refusal(via=host)
        assert error["code"] == "backend_unavailable"
        assert " ".join((*BACKEND, *LONE)) + "," in error["hint"] and "git hooks" in error["hint"]

    def test_other_is_not_named_unless_it_would_work(self, plain):
        put(plain.work / "secret")
        assert "landlock" not in plain.refusal("--deny", "secret", via=CONTAINER)["hint"]
        assert "landlock" not in plain.refusal(via=(*CONTAINER, *WITHOUT_LANDLOCK))["hint"]

    @pytest.mark.parametrize("name", ["landlock", "auto"])
    def test_host_with_neither_is_refused(self, plain, name):
        error = plain.refusal("--backend", name, via=(*CONTAINER, *WITHOUT_LANDLOCK))
        assert error["code"] == "backend_unavailable"

    def test_policy_file_chooses_and_a_flag_overrides(self, plain):
        policy = (*plain.policy(backend="landlock"), *LONE)
        assert plain.result(*policy, "true")["backend"] == "landlock"
        assert plain.result(*policy, "--backend", "namespace", "true")["backend"] == "namespace"

    def test_unknown_name_is_refused(self, plain):
        assert plain.refusal("--backend", "chroot")["code"] == "usage"


class TestRefusals:
    @pytest.mark.parametrize("flags", [
        "--deny file", "--deny f*", "--deny missing", "--protect file", "--protect missing",
        "--write ../outside --deny ../outside/file", "--stage ../stage", "--dry-run",
        "--as-pid-1", "--publish 8000", f"--verify file={hashlib.sha256().hexdigest()}",
    ], ids=lambda flags: flags[:40])
    def test_what_is_asked_for_by_name_is_not_dropped(self, box, flags):
        put(box.work / "file", ""), put(box.outside / "file")
        error = box.refusal(*flags.split())
        assert error["code"] == "policy_unenforceable" and "--backend namespace" in error["hint"]
        assert not (box.root / "stage").exists()

    def test_size_of_private_directories(self, box):
        assert box.refusal("--tmp-size", "1G")["code"] == "limit_unenforceable"

    def test_children_need_abi_6(self, abi_box):
        abi_box.flags = BACKEND
        if abi_box.abi >= SCOPES:
            assert abi_box.attempt("clone", 0) == "ok"
        else:
            error = abi_box.refusal()
            assert error["code"] == "child_process_containment_unavailable"
            assert "--no-children" in error["hint"]

    def test_kernel_that_overstates_its_abi_is_found_out(self, plain):
        via = kernel(2, reported=12)
        error = plain.refusal(*BACKEND, via=via)
        assert error["code"] == "child_process_containment_unavailable"
        assert "ABI 2," in error["message"]
        assert plain.attempt("truncate", put(plain.outside / "file"), via=via,
                             flags=(*BACKEND, "--no-children")) == "EPERM"


class TestReportedControls:
    def test_every_result_lists_what_is_missing(self, abi_box):
        for command in "true", "false":
            result = abi_box.result(command)
            assert (result["backend"], unenforced(result)) == ("landlock", BY_NATURE)
            assert not BY_NATURE & {*result["enforced"]}
            assert {"filesystem", "file_attributes", "network", "host_processes", "process_tree",
                    "host_unix_sockets", "self_check"} <= {*result["enforced"]}

    def test_nothing_is_said_off_a_terminal(self, box):
        assert box.run("true").err == ""

    def test_hook_is_writable_and_a_new_one_is_reported(self, box):
        assert box.attempt("write", put(box.work / ".envrc")) == "ok"
        changes = box.result("touch", ".mcp.json")["changes"]
        assert [change["path"] for change in changes] == [f"{box.work}/.mcp.json"]


@pytest.mark.parametrize("name, error, code", [
    *((name, errno.EIO, "setup_failed")
      for name in ("setsid", "capset", "mkdirat", "landlock_restrict_self", "seccomp")),
    ("landlock_restrict_self", 0, "self_check_failed"),
])
def test_step_that_fails_or_only_claims_success_stops_the_run(box, name, error, code):
    with no_orphan_survives():
        assert box.refusal(via=failing(name, error))["code"] == code


def test_tool_call_sees_its_sources_alone(box):
    source, neighbour = put(box.outside / "source", "[1]\n"), put(box.outside / "neighbour")
    script = f"read x < {neighbour}; true >> {neighbour}; read x < {source}; echo $x >&3"
    result = call(box, script, sources=[source],
                  profile={"backend": "landlock", "children": False})
    assert (result["backend"], result["answer"]) == ("landlock", [1]), result
    assert result["stderr"].count("Permission denied") == 2
