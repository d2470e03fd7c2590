"""The CA certificates that the caller's variables name reach the command, and nothing else does."""

import ssl
import subprocess

import pytest

from support.egress import ALLOW
from support.harness import put, sh, token
from support.servers import Web

pytestmark = pytest.mark.tools

SHOW = sh('echo "[$SSL_CERT_FILE]"; cat "$SSL_CERT_FILE"; exit 0')


def block(label, text):
    return f"-----BEGIN {label}-----\n{text}\n-----END {label}-----\n"


@pytest.mark.parametrize("backend", ["namespace", "landlock"])
@pytest.mark.parametrize("variable, client", [
    ("CURL_CA_BUNDLE", "curl -sS https://company.test:8443/"),
    ("SSL_CERT_DIR", 'curl -sS --capath "$SSL_CERT_DIR" https://company.test:8443/')])
def test_client_trusts_the_companys_authority(net, backend, variable, client):
    authority, key = put(net.outside / "ca/company.pem", ""), net.outside / "ca/private.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-subj", "/CN=company.test", "-keyout", key,
                    "-out", authority], check=True, capture_output=True)
    subprocess.run(["openssl", "rehash", authority.parent], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(authority, key)
    net.servers.serve(8443, Web(net.outside, tls).secure)
    words = ("--backend", backend, "--allow-host", "company.test:8443", *sh(client))
    named = authority.parent if variable == "SSL_CERT_DIR" else authority
    assert net.output(*words, env={variable: str(named)}) == "company.test:8443 /"
    assert net.run(*words).returncode != 0


@pytest.mark.parametrize("flags", [ALLOW, ("--unrestricted-network",)], ids=" ".join)
def test_only_the_certificates_of_a_bundle_are_shown(box, flags):
    first, second = block("CERTIFICATE", "QUJD"), block("TRUSTED CERTIFICATE", "REVG")
    unended = "-----BEGIN CERTIFICATE-----\n"
    bundle = put(box.outside / "bundle", f"# note\n{first}{unended}{block('PRIVATE KEY', token())}"
                                         f"{block('CERTIFICATE', 'pass: word')}{second}")
    assert box.output(*flags, *SHOW, env={"SSL_CERT_FILE": str(bundle)}).endswith(
        f"]\n{first}{second}")


def test_directory_shows_certificates_and_no_other_name_or_content(box):
    secret = token()
    put(box.outside / "a/0123abcd.0", block("CERTIFICATE", "QUJD"))
    put(box.outside / f"a/{secret}.pem", block("CERTIFICATE", "REVG"))
    put(box.outside / "a/89abcdef.0", block("PRIVATE KEY", secret))
    put(box.outside / "a/denied.pem", block("CERTIFICATE", secret))
    put(box.outside / "b/other.crt", block("CERTIFICATE", "R0hJ"))
    shown = box.output(*ALLOW, "--deny", box.outside / "a/denied.pem",
                       *sh('IFS=:; for d in $SSL_CERT_DIR; do ls "$d"; cat "$d"/*; done'),
                       env={"SSL_CERT_DIR": f"{box.outside}/a:{box.outside}/none:{box.outside}/b"})
    assert all(word in shown for word in ("0123abcd.0", "QUJD", "REVG", "R0hJ"))
    assert secret not in shown and "89abcdef" not in shown


def test_visible_bundle_keeps_its_path(box):
    bundle = put(box.work / "ca.pem", "anything\n")
    shown = box.output(*ALLOW, *SHOW, env={"SSL_CERT_FILE": str(bundle)})
    assert shown == f"[{bundle}]\nanything\n"


@pytest.mark.parametrize("why", ["denied", "planted", "no network"])
def test_bundle_is_left_out(box, why):
    named = bundle = put(box.outside / "bundle", block("CERTIFICATE", "QUJD"))
    assert "QUJD" in box.output(*ALLOW, *SHOW, env={"SSL_CERT_FILE": str(bundle)})
    if why == "planted":
        (named := box.work / "ca.pem").symlink_to(bundle)
    flags = {"denied": (*ALLOW, "--deny", box.outside), "planted": ALLOW, "no network": ()}[why]
    result = box.result(*flags, *SHOW, env={"SSL_CERT_FILE": str(named)})
    assert result["stdout"] == "[]\n"
    assert any(why in each for each in result["warnings"]) == (why != "no network")
