"""`pinfold explain`. Besides, `Box.refusal` holds that each code it meets is explained."""

import json
import re

import pytest

FIELDS = ["meaning", "trigger", "where", "remedy", "before", "after"]
CODES = """usage policy_invalid policy_too_large path_not_found path_inaccessible path_not_grantable
    path_changed root_grant_refused workspace_refused deny_hides_grant cwd_outside_grants
    grant_escapes_staging backend_unavailable network_egress_unbounded credential_missing
    credential_unsafe descriptor_invalid report_failed setup_failed self_check_failed
    command_not_found command_not_executable""".split()


@pytest.fixture
def entries(box):
    listing = json.loads(box.pinfold("explain", "--json").out)
    assert listing["version"] == 1
    return listing["errors"]


def test_published_codes_are_stable_and_listed_once(box, entries):
    codes = [entry["code"] for entry in entries]
    assert set(CODES) <= set(codes) <= set(box.pinfold("explain").out.split())
    assert len(set(codes)) == len(codes)
    assert all(re.fullmatch(r"[a-z]+(_[a-z0-9]+)*", code) for code in codes)


def test_every_code_is_explained_in_full_as_text_and_as_json(box, entries):
    for entry in entries:
        assert all(entry[field].strip() for field in FIELDS), entry
        assert entry["before"] != entry["after"]
        alone = json.loads(box.pinfold("explain", entry["code"], "--json").out)
        assert entry.items() <= alone.items()
        text = " ".join(box.pinfold("explain", entry["code"]).out.split())
        assert all(" ".join(entry[field].split()) in text for field in FIELDS), text


def test_unavailable_backend_names_each_cause(box):
    text = box.pinfold("explain", "backend_unavailable").out.lower()
    assert all(cause in text for cause in ("apparmor", "sysctl", "container", "/proc")), text


def test_unknown_code_is_a_usage_error_with_the_nearest_one(box):
    done = box.pinfold("explain", "path_not_fuond")
    assert (done.returncode, done.out) == (125, "")
    assert "[usage]" in done.err and "path_not_found" in done.err
