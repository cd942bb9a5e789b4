"""Ordinary clients, with no settings, through TLS that egress ends. A rule with a path makes it."""

import ssl
import subprocess
from pathlib import Path

import certifi
import pytest

from harness import certs, registries
from harness.sandbox import Sandbox

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
OWN = "/usr/local/share/ca-certificates/kiln-egress.crt"
ROOTS = "/usr/share/kiln/roots.der"
PATIENT = {"timeout_ms": 115_000}

STRICT_PYTHON = """\
import http.client, ssl, sys
context = ssl.create_default_context()
assert context.verify_flags & ssl.VERIFY_X509_STRICT
connection = http.client.HTTPSConnection(sys.argv[1], context=context)
connection.request("GET", "/")
print(connection.sock.getpeercert()["issuer"][-1][0][1], connection.getresponse().read().decode())
"""

CERTIFI_ALONE = """\
import certifi, ssl, sys, urllib.request
context = ssl.create_default_context(cafile=certifi.where())
print(urllib.request.urlopen(sys.argv[1], context=context).read().decode(), end="")
"""


def ended(*hosts):
    return {"allow": [f"{host.name}/" for host in hosts]}


def sandbox(node, *hosts):
    return Sandbox(node, template="base", network=ended(*hosts), timeout_ms=600_000)


def stdout(result):
    assert (result["exit_code"], result["denied"]) == (0, []), result
    return result["stdout"]


def context_of(identity):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.cert, identity.key)
    return context


def test_curl_trusts_egress_and_egress_checks_the_server(client, internet):
    good, old, untrusted, misnamed, expired = hosts = [internet.host() for _ in range(5)]
    only_1_2 = old.tls()
    only_1_2.maximum_version = ssl.TLSVersion.TLSv1_2
    stranger = certs.new_authority(internet.directory, "/CN=A stranger")
    past = certs.issue(internet.directory, internet.authority, f"/CN={expired.name}", until_s=-60)
    good.https()
    old.http(port=443, tls=only_1_2)
    refused = [
        untrusted.http(port=443, tls=untrusted.tls(authority=stranger)),
        misnamed.http(port=443, tls=misnamed.tls("DNS:another.test")),
        expired.http(port=443, tls=context_of(past)),
    ]
    urls = " ".join(f"https://{host.name}/" for host in hosts)
    result = client.sh(f"curl -sfv {urls}", template="base", network=ended(*hosts))
    assert result["stdout"] == "ok\nok\n", result
    assert "CN=kiln egress issuer" in result["stderr"]
    assert [server.requests for server in refused] == [[], [], []]
    reasons = {each["host"]: each["reason"] for each in result["denied"]}
    assert set(reasons) == {untrusted.name, misnamed.name, expired.name}
    assert 'not signed by a trusted CA, but by "CN=A stranger"' in reasons[untrusted.name]
    assert "for another name" in reasons[misnamed.name]
    assert "expired on" in reasons[expired.name]


@pytest.mark.parametrize("template", ["tiny", pytest.param("cold", marks=pytest.mark.slow)])
def test_a_root_with_no_bundle_gets_one(client, template):
    pem = client.output(f'cmp {BUNDLE} {OWN}; cat "$NODE_EXTRA_CA_CERTS"', template=template)
    assert b"kiln egress CA" in ssl.PEM_cert_to_DER_cert(pem)


@pytest.mark.slow
def test_a_public_ca_is_trusted_from_the_nodes_file(client, internet, probe):
    host = internet.host()
    public = certs.new_authority(internet.directory, "/CN=A public CA")
    host.http(port=443, tls=host.tls(authority=public))

    def fetch():
        return client.sh(f"curl -sf https://{host.name}/", template="base", network=ended(host))

    assert "not signed by a trusted CA" in fetch()["denied"][0]["reason"]
    encoded = "".join(public.cert.read_text().splitlines()[1:-1])
    probe.sh(f"cp {ROOTS} /run/roots; echo {encoded} | base64 -d >>{ROOTS}")
    try:
        assert stdout(fetch()) == "ok\n"
    finally:
        probe.sh(f"cp /run/roots {ROOTS}.new; mv {ROOTS}.new {ROOTS}; rm /run/roots")


@pytest.mark.slow
def test_git_strict_python_and_node_trust_egress(node, internet, tmp_path):
    script = "git init -q; git -c user.name=a -c user.email=a@a.test commit -qm hi --allow-empty"
    subprocess.run(f"{script}; git update-server-info", shell=True, cwd=tmp_path, check=True)
    files = {
        f"/{path.relative_to(tmp_path / '.git')}": ("text/plain", path.read_bytes())
        for path in (tmp_path / ".git").rglob("*")
        if path.is_file()
    }
    files["/info/refs?service=git-upload-pack"] = files["/info/refs"]
    host = internet.host()
    host.https(registries.serving(files | {"/": ("text/plain", b"home")}))
    url = f"https://{host.name}/"
    fetch = f"fetch('{url}').then(reply => reply.text()).then(console.log)"
    with sandbox(node, host) as box:
        assert (
            stdout(box.sh(f"git clone -q {url} r; git -C r log --format=%s", **PATIENT)) == "hi\n"
        )
        python = box.exec(argv=["python3", "-c", STRICT_PYTHON, host.name], **PATIENT)
        assert stdout(python) == "kiln egress issuer home\n"
        assert stdout(box.exec(argv=["node", "-e", fetch], **PATIENT)) == "home\n"

        # An older Node from its makers has only its own CAs, and what other templates give it.
        bundled = ["node", "--use-bundled-ca", "-e", fetch]
        assert (
            stdout(box.exec(argv=bundled, env={"NODE_EXTRA_CA_CERTS": OWN}, **PATIENT)) == "home\n"
        )
        unaided = box.exec(argv=bundled, **PATIENT)
        assert "UNABLE_TO_GET_ISSUER_CERT_LOCALLY" in unaided["stderr"]


@pytest.mark.slow
def test_the_trust_outlasts_sudo_and_update_ca_certificates(node, internet):
    host = internet.host()
    host.https()
    with sandbox(node, host) as box:
        # Each public CA would cost it several processes.
        update = f"sudo update-ca-certificates --certsconf /dev/null >&2 && cmp {BUNDLE} {OWN}"
        assert stdout(box.sh(f"{update} && sudo curl https://{host.name}/", **PATIENT)) == "ok\n"


@pytest.mark.slow
def test_pip_installs_certifi_and_that_trusts_egress(node, internet):
    folder = Path(certifi.__file__).parent
    contents = {f"certifi/{f.name}": f.read_bytes() for f in folder.iterdir() if f.is_file()}
    index, site = internet.host(), internet.host()
    index.https(registries.python_index("certifi", contents))
    site.https()
    install = (
        "python3 -m venv --without-pip v && "
        f"pip --python v/bin/python install -q -i https://{index.name}/simple/ certifi"
    )
    bare = ["env", "-i", "v/bin/python"]
    fetch = ["-c", CERTIFI_ALONE, f"https://{site.name}/"]
    with sandbox(node, index, site) as box:
        stdout(box.sh(install, **PATIENT))
        assert stdout(box.exec(argv=bare + fetch, **PATIENT)) == "ok\n"
        # -S leaves sitecustomize out.
        bare.insert(2, "PYTHONPATH=" + box.output("echo v/lib/*/site-packages").strip())
        unaided = box.exec(argv=[*bare, "-S", *fetch], **PATIENT)
        assert "CERTIFICATE_VERIFY_FAILED" in unaided["stderr"]


@pytest.mark.slow
def test_npm_installs_a_package(node, internet):
    host = internet.host()
    url = f"https://{host.name}"
    host.https(registries.npm_registry(url, "greeting", "console.log('hello')"))
    with sandbox(node, host) as box:
        stdout(box.sh(f"npm install --registry {url} greeting", **PATIENT))
        assert stdout(box.exec(argv=["node", "-r", "greeting", "-e", "1"], **PATIENT)) == "hello\n"


@pytest.mark.slow
def test_apt_installs_packages_over_http_and_https(node, internet):
    plain, secure = internet.host(), internet.host()
    plain.http(registries.apt_repository("one", "#!/bin/sh\necho 1\n"))
    secure.https(registries.apt_repository("two", "#!/bin/sh\necho 2\n"))
    script = f"""
        rm /etc/apt/sources.list.d/*
        printf 'deb [trusted=yes] %s /\\n' http://{plain.name} https://{secure.name} \
            >/etc/apt/sources.list
        apt-get update >&2 && apt-get install -y one two >&2 && one && two
    """
    with sandbox(node, plain, secure) as box:
        assert stdout(box.sh(script, user="root", **PATIENT)) == "1\n2\n"
