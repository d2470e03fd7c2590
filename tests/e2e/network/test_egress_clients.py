"""Real clients, unchanged, against real servers: each gets the allowed host and no other."""

import zipfile

import pytest

from support.egress import CA_BUNDLE, SSH_UID, allow, denied
from support.harness import put, python, read_line, sh, token
from support.networks import WEB

pytestmark = pytest.mark.tools

NODE = """
(async () => {
  for (const url of process.argv.slice(1))
    await fetch(url).then((r) => r.text()).then(console.log, () => {});
})();
"""
JAVA = """
class Fetch {
    public static void main(String[] urls) {
        for (String url : urls) {
            try (var body = java.net.URI.create(url).toURL().openStream()) {
                body.transferTo(System.out);
            } catch (java.io.IOException refused) {
            }
        }
    }
}
"""
URLLIB = """
import sys, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url).read().decode())
    except OSError:
        pass
"""

# Each client prepares the site, and returns the words of a run that fetches `content` from every
# URL that it is given, and prints it.


def for_each(script):
    return sh(f"for url; do {script}; done")


def curl(options):
    def client(net, content):
        put(net.web.site / "thing", content)
        return for_each(f'curl -sSf {options} "$url"')

    return client


def urllib(net, content):
    put(net.web.site / "thing", content)
    return python(URLLIB)


def node(net, content):
    put(net.web.site / "thing", content)
    # Node may have been built to trust only its own list.
    return "--env", f"NODE_EXTRA_CA_CERTS={CA_BUNDLE}", "node", "-e", NODE


def java(net, content):
    put(net.web.site / "thing", content)
    store = net.shared_network.certificates / "java/cacerts"
    if not store.exists():
        store.parent.mkdir()
        done = net.host("keytool", "-importcert", "-noprompt", "-file", CA_BUNDLE, "-storetype",
                        "JKS", "-storepass", "changeit", "-keystore", store)
        assert done.returncode == 0, done.out + done.err
    return "java", "-XX:TieredStopAtLevel=1", put(net.work / "Fetch.java", JAVA)


def git(net, content):
    put(net.web.site / "thing/file", content)
    script = """cd "$1" && git init -q && git add file &&
                git -c user.name=test -c user.email=test@allowed.test commit -qm first"""
    assert net.host(*sh(script, net.web.site / "thing")).returncode == 0
    return for_each('git clone -q "$url" clone && cat clone/file; rm -rf clone')


def pip(net, content):
    path = net.web.site / "thing/sample/sample-1-py3-none-any.whl"
    path.parent.mkdir(parents=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("sample.py", content)
        wheel.writestr("sample-1.dist-info/METADATA",
                       "Metadata-Version: 2.1\nName: sample\nVersion: 1\n")
        wheel.writestr("sample-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("sample-1.dist-info/RECORD", "")
    return sh("""
for url; do
    host=${url#*//}
    options="$options --extra-index-url $url"
    case $url in http:*) options="$options --trusted-host ${host%/*}" ;; esac
done
python3 -m pip install -q --retries 0 --disable-pip-version-check --target lib --index-url "$1" \\
    $options sample && cat lib/sample.py""")


CLIENTS = {
    "curl": curl(""),
    "curl-socks": curl('--proxy "$ALL_PROXY"'),
    "curl-tunnel": curl("--proxytunnel"),
    "curl-without-proxy": curl("--noproxy '*'"),
    "urllib": urllib, "git": git, "pip": pip, "node": node, "java": java,
}


@pytest.mark.parametrize("scheme, port", [("http", 80), ("https", 443)], ids=["plain", "tls"])
@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_client_reaches_the_allowed_host_alone(net, client, scheme, port):
    net.serve_web("host")
    net.dns.zone["inward.test"] = ["127.0.0.1"]
    net.servers.serve(8443, net.web.secure if scheme == "https" else net.web.plain)
    others = [f"denied.test:{port}", "allowed.test:8443", f"{WEB}:{port}", f"inward.test:{port}"]
    urls = [f"{scheme}://{target}/thing" for target in (f"allowed.test:{port}", *others)]
    content = token()

    result = net.result(*allow("allowed.test", "inward.test"), *client(net, content), *urls)
    assert result["stdout"].strip() == content, result["stderr"]
    assert set(net.arrivals()) == {(WEB, port)}
    assert {each.host.split(":")[0] for each in net.requests()} == {"allowed.test"}
    # A client that resolves names itself is stopped before it names a port.
    assert denied(result).keys() in ({*others}, {"denied.test", *others[1:]})


def test_tls_works_under_read_host(net):
    script = "curl -sS https://allowed.test/a && curl -sS --noproxy '*' https://allowed.test/b"
    net.output("--read-host", *allow("allowed.test"), *sh(script))
    assert net.paths() == ["/a", "/b"]


class TestSsh:
    SSH = "ssh -F none -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"

    @pytest.fixture
    def key(self, net):
        """A private key, outside the sandbox, for the guest of a server on two ports."""
        key, host_key = net.outside / "key", net.outside / "host-key"
        net.host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        net.host("dropbearkey", "-t", "ed25519", "-f", host_key)
        public = key.with_suffix(".pub").read_text()
        authorized = put(net.shared_network.ssh_home / ".ssh/authorized_keys", public)
        for path in (authorized, *authorized.parents[:2]):
            path.chmod(0o700)
        # As root it would set groups, which a user namespace forbids.
        server = net.spawn("unshare", f"--map-user={SSH_UID}", f"--map-group={SSH_UID}",
                           "/usr/sbin/dropbear", "-F", "-E", "-s", "-r", host_key, "-p", "2222",
                           "-p", "2223", "-P", net.outside / "pid", side="internet")
        while "Not backgrounding" not in (line := read_line(server.stderr)):
            assert line, "the server did not start"
        return key

    def test_reaches_the_allowed_host_alone(self, net, key):
        others = ["denied.test:2222", "allowed.test:2223", f"{WEB}:2222"]
        script = f'{self.SSH} -i {key} "ssh://guest@$url" echo "$url" ">>{net.outside}/logins"'
        result = net.result(*allow("allowed.test:2222"), "--read", key, *for_each(script),
                            "allowed.test:2222", *others)
        assert (net.outside / "logins").read_text() == "allowed.test:2222\n"
        assert denied(result).keys() == {"denied.test", *others[1:]}

    def test_uses_the_callers_agent_through_its_socket(self, net, key):
        agent = net.outside / "agent"
        read_line(net.spawn("ssh-agent", "-D", "-a", agent).stdout)
        env = {"SSH_AUTH_SOCK": agent}
        assert net.host("ssh-add", key, env=env).returncode == 0
        login = (*allow("allowed.test:2222"), *sh(f"{self.SSH} -p 2222 guest@allowed.test echo in"))
        assert "Permission denied" in net.run(*login, env=env).err
        assert net.output("--socket", agent, *login, env=env) == "in\n"
