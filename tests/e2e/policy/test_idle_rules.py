"""A rule does what it seems to say, or pinfold says that it does not."""

import os

import pytest

from support.harness import put, readable, sh, unenforced


def masks(box, *flags, **options):
    return {entry["path"].removeprefix(f"{box.work}/")
            for entry in box.plan(*flags, **options)["entries"] if entry["kind"] == "mask"}


def warning(box, *flags):
    text, = box.plan(*flags)["warnings"]
    return text


@pytest.mark.parametrize("flag", ["--deny", "--hide", "--protect"])
@pytest.mark.parametrize("rule", ["a/keys/**", "a/keys/**/", "**/keys/**", "a/{keys,b}/**/**"])
def test_trailing_stars_mean_the_directory(box, flag, rule):
    put(box.work / "a/keys/old")
    assert box.attempt("write", "a/keys/new", flags=[flag, rule]) in ("EACCES", "EROFS")
    assert box.attempt("write", "a/new", flags=[flag, rule]) == "ok"


def test_trailing_stars_still_cover_what_a_link_leads_to(box):
    put(box.work / "target")
    put(box.work / "keys/old").with_name("link").symlink_to("../target")
    assert masks(box, "--deny", "keys/**") == {"keys", "target"}


def test_trailing_stars_on_a_grant_cover_its_names(box):
    put(box.work / "file")
    assert masks(box, "--deny", "./**") == {"file"}
    assert "can add to it" in warning(box, "--deny", "./**")


@pytest.mark.parametrize("rule, expected", [
    ("{a,b}.pem", "a.pem b.pem"), ("*.{pem,key}", "a.pem b.pem a.key"),
    ("{a.{key,pem},d/*}", "a.key a.pem d/e"), ("a.pem{,.old}", "a.pem"), ("{,a.key}", "a.key"),
    ("{{name}}", "{{name}}"), ("{a.pem,b.pem", ""), ("\\{a,b}.pem", ""),
])
def test_braces_give_alternatives(box, rule, expected):
    for name in ("a.pem", "b.pem", "a.key", "d/e", "{{name}}"):
        put(box.work / name)
    assert masks(box, "--deny", rule) == set(expected.split())


def test_alternatives_are_limited(box):
    box.plan("--deny", "{a,b}" * 10)
    assert box.refusal("--deny", "{a,b}" * 11)["code"] == "policy_too_large"


def test_file_named_like_a_rule_is_masked_and_does_not_turn_the_rule_off(box):
    for name in ("{a,b}", "a", "$HOME/key"):
        put(box.work / name)
    key = put(box.home / "key")
    flags = ["--read", box.home, "--deny", "{a,b}", "--deny", "$HOME/key"]
    assert masks(box, *flags) == {"{a,b}", "a", "$HOME/key", str(key)}
    assert "deny" not in unenforced(box.result(*flags, "--", "true"))
    assert box.attempt("read", key, flags=["--read", "$HOME/key"]) == "ENOENT"


@pytest.mark.parametrize("home", ["$HOME", "${HOME}"])
def test_home_variable_is_expanded(box, home):
    public, key = put(box.home / "public"), put(box.home / "a.key")
    flags = box.policy(scratch=True, read=[home], deny=[f"{home}/*.key"])
    assert [box.attempt("read", path, flags=flags) for path in (public, key)] == ["ok", "EACCES"]


@pytest.mark.parametrize("flag", ["--deny", "--hide", "--protect", "--except", "--unprotect",
                                  "--read-optional", "--write-optional"])
def test_other_variable_is_refused_unless_a_file_has_its_name(box, flag):
    env = {"DATA": box.outside}
    assert "$DATA" in box.refusal(flag, "$DATA/x", env=env)["message"]
    assert "$DATA/x" in warning(box, flag, "$DATA/x")
    put(box.work / "$DATA/x")
    box.output(flag, "$DATA/x", "--", "true", env=env)


@pytest.mark.parametrize("flag", ["--deny", "--hide", "--protect"])
def test_rule_beside_the_workspace_names_the_path_in_it(box, flag):
    meant = put(box.work / "project/.env")
    done = box.run("--workspace", "project", flag, ".env", "--", "true")
    assert f"did you mean {flag} {meant}?" in done.err
    assert box.run("--workspace", "project", flag, meant, "--", "true").err == ""


def test_name_that_is_only_found_deeper_suggests_stars(box):
    assert box.plan("--deny", "*.pem")["warnings"] == []
    put(box.work / "keys/a.pem")
    assert "did you mean --deny '**/*.pem'?" in warning(box, "--deny", "*.pem")


def test_rule_outside_the_sandbox_is_said_to_do_nothing(box):
    file = put(box.outside / "file")
    assert "not visible" in warning(box, "--deny", file)
    assert "not writable" in warning(box, "--read", file, "--protect", file)
    assert "no --deny" in warning(box, "--except", file)
    assert "takes no pattern" in warning(box, "--read-optional", box.outside / "*")
    assert box.plan("--read", box.outside, "--deny", file)["warnings"] == []
    assert box.plan("--deny", "/etc/group")["warnings"] == []


def test_write_grant_in_a_protected_directory_is_pointed_out(box):
    put(box.work / "a/b/file")
    assert f"drop --write {box.work}/a/b" in warning(box, "--write", "a/b", "--protect", "a")


def test_search_that_was_cut_short_is_said_on_the_terminal(box):
    for number in range(1001):
        (box.work / str(number)).mkdir()
    ours, theirs = (box.cleanup.enter_context(open(fd, "rb", 0)) for fd in os.openpty())
    box.run("--", "true", stderr=theirs)
    assert b"cut short" in readable(ours).read(4096)


def test_each_entry_of_a_list_of_secrets_is_masked(box):
    first, second = put(box.outside / "a", "a"), put(box.outside / "b", "b")
    look = sh(f"cat {first} {second}; :")
    assert box.output("--read-host", *look, env={"KUBECONFIG": f"{first}::/no:{second}"}) == ""
    assert box.output("--read-host", *look) == "ab"
