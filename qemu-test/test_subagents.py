"""Sandboxes that make sandboxes: docs/subagents.md, and examples/subagents."""

import importlib.metadata
import io
import re
import tarfile

import pytest

from harness.base import wait_for
from harness.client import packed
from harness.inside import call_inside, make_child
from harness.kills import kill_and_await
from harness.node import BUILD
from harness.sandbox import Sandbox
from harness.subagents import RUN, TASK, TOKEN, Release

TWO = {"children": {"max": 2}}
SDK_SCRIPT = """\
from e2b import Sandbox

child = Sandbox.create("tiny")
child.files.write("/tmp/task", "from the parent")
print(child.files.read("/tmp/task"))
print([s.sandbox_id for s in Sandbox.list().next_items()] == [child.sandbox_id])
print(child.kill(), child.is_running())
print(Sandbox.create("base").commands.run("echo hello").stdout, end="")
"""


def running(tenant):
    listed = tenant.call("GET", "/v1/sandboxes").ok()["sandboxes"]
    return {box["id"] for box in listed if box["state"] == "running"}


def held(node, tenant, child):
    return Sandbox.existing(node, child["id"], tenant.identity)


def exec_in(parent, child, *argv):
    return call_inside(parent, "POST", f"/v1/sandboxes/{child['id']}/exec", {"argv": argv}).ok()


def refusal(answer, error=(403, "policy_denied")):
    assert answer.error == error, answer.body
    return answer.message


def test_a_parent_drives_its_children_and_they_end_with_it(node, tenant):
    with tenant.sandbox(policy=TWO) as parent:
        assert parent.output("echo $KILN_URL") == "http://kiln.internal\n"
        first = make_child(parent)
        e2b = call_inside(parent, "POST", "/v2/sandboxes", {"templateID": "tiny"}).ok(201)
        assert exec_in(parent, first, "hostname")["stdout"] == first["id"] + "\n"
        third = call_inside(parent, "POST", "/v1/run", {"template": "tiny", "argv": ["true"]})
        assert "children.max" in refusal(third, (429, "over_share"))
        with held(node, tenant, first) as child:
            with pytest.raises(ConnectionError, match="may have no children"):
                call_inside(child, "GET", "/v1/sandboxes")
            assert running(tenant) == {parent.id, first["id"], e2b["sandboxID"]}
            parent.call("DELETE").ok(204)
            assert running(tenant) == set()


@pytest.mark.slow
def test_a_sandbox_sees_its_descendants_alone(node, tenant):
    with tenant.sandbox(policy={"children": {"max": 4, "depth": 2}}) as parent:
        elder, younger = (make_child(parent, policy=TWO) for _ in range(2))
        with held(node, tenant, elder) as child:
            grandchild = make_child(child, policy=TWO)

            def seen_by(box):
                return {s["id"] for s in call_inside(box, "GET", "/v1/sandboxes").ok()["sandboxes"]}

            assert seen_by(child) == {grandchild["id"]}
            assert seen_by(parent) == {elder["id"], younger["id"], grandchild["id"]}
            for other, status in ((grandchild, 200), (younger, 404), (parent.info, 404)):
                path = f"/v1/sandboxes/{other['id']}"
                assert call_inside(child, "GET", path).status == status
                token = {"X-Access-Token": other["access_token"], "Kiln-Caller": "anonymous"}
                read = call_inside(child, "GET", "/files?path=/etc/passwd", None, token)
                assert read.status == (200 if status == 200 else 502)
            with (
                held(node, tenant, grandchild) as last,
                pytest.raises(ConnectionError, match=r"children\.depth"),
            ):
                call_inside(last, "GET", "/v1/sandboxes")
        for path in ("/v1/node", "/v1/secrets", "/v1/volumes", "/v1/templates", "/v1/audit"):
            assert call_inside(parent, "GET", path).error == (403, "forbidden"), path


@pytest.mark.slow
def test_a_childs_network_stays_within_its_parents(node, tenant, internet):
    own, other = internet.host(), internet.host()
    servers = [own.http(), own.http(port=8080), other.http()]
    with tenant.sandbox(policy=TWO, network={"allow": [f"{own.name}:80"]}) as parent:
        wider = {"template": "tiny", "network": {"allow": [other.name]}}
        assert other.name in refusal(call_inside(parent, "POST", "/v1/sandboxes", wider))
        child = make_child(parent, network={"allow": [own.name]})

        def reaches(port):
            return exec_in(parent, child, "wget", "-qO-", f"{own.name}:{port}")["exit_code"] == 0

        assert (reaches(80), reaches(8080)) == (True, False)
        # Not even the tenant's certificate can give it more.
        route = f"/v1/sandboxes/{child['id']}/network"
        refusal(tenant.call("PUT", route, {"allow": [other.name]}))
        parent.call("PUT", "/network", {"allow": [f"{own.name}:8080"]}).ok()
        assert (reaches(80), reaches(8080)) == (False, True)
    assert [server.connections for server in servers] == [1, 1, 0]


@pytest.mark.slow
def test_a_child_is_never_saved_and_ends_when_its_parent_pauses(tenant):
    with tenant.sandbox(policy=TWO) as parent:
        child = make_child(parent)
        for route in ("pause", "checkpoints", "fork"):
            answer = tenant.call("POST", f"/v1/sandboxes/{child['id']}/{route}", {})
            assert "is a child" in refusal(answer)
        parent.pause()
        assert running(tenant) == set()
        parent.resume()
        assert {parent.id, make_child(parent)["id"]} == running(tenant)


@pytest.mark.slow
@pytest.mark.last
def test_a_family_outlasts_the_broker_and_the_gateway(tenant, probe):
    with tenant.sandbox(policy={"children": {"max": 1}}) as parent:
        child = make_child(parent)
        for name in ("kiln-broker", "kiln-gateway"):
            kill_and_await(probe, name)
            parent.reconnect()
            wait_for(lambda: parent.call("GET").status == 200, "an answer")
            assert exec_in(parent, child, "echo", "here")["stdout"] == "here\n"
            second = call_inside(parent, "POST", "/v1/sandboxes", {"template": "tiny"})
            assert "children.max" in refusal(second, (429, "over_share"))
    assert running(tenant) == set()


@pytest.mark.slow
def test_the_command_works_inside_a_run(tenant):
    kiln = packed((BUILD / "bin/kiln").read_bytes()) | {"mode": 0o755}
    script = """
        echo piped | kiln run -t tiny -- cat
        id=$(kiln create -t tiny)
        head -c 3000000 /dev/urandom >sent
        kiln cp sent $id:/tmp/there && kiln cp $id:/tmp/there back && cmp sent back
        kiln ls -q | grep -c $id
        kiln exec $id -- sh -c 'nc -ll -p 99 -e echo served >/dev/null 2>&1 &'
        kiln forward $id 9000:99 >ready &
        until test -s ready; do sleep 0.1; done
        nc 127.0.0.1 9000 -e sh -c 'cat >got' && cat got && kill $!
    """
    with tenant.client() as client:
        result = client.run(
            argv=["sh", "-ec", script], files={"/bin/kiln": kiln}, policy=TWO, timeout_ms=300_000
        )
    assert (result["exit_code"], result["stdout"]) == (0, "piped\n1\nserved\n"), result["stderr"]
    wait_for(lambda: not running(tenant), "the end of the run's child")


def sdk_archive():
    """The installed SDK and what it needs, whose compiled parts fit any later Python."""
    wanted, packed_already, archive = ["e2b"], set(), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        while wanted:
            try:
                package = importlib.metadata.distribution(wanted.pop())
            except importlib.metadata.PackageNotFoundError:
                continue  # It is for another platform, or another version of Python.
            if package.name in packed_already:
                continue
            packed_already.add(package.name)
            needs = [need for need in package.requires or [] if "extra ==" not in need]
            wanted += [re.match(r"[\w.-]+", need)[0] for need in needs]
            for file in package.files:
                if file.suffix != ".pyc" and ".." not in file.parts:
                    tar.add(file.locate(), str(file))
    return archive.getvalue()


@pytest.mark.slow
def test_e2bs_python_sdk_works_inside_with_no_settings(tenant):
    with tenant.sandbox(template="base", policy=TWO, timeout_ms=900_000) as parent:
        assert parent.call("PUT", "/files", sdk_archive(), path="sdk.tar").status < 300
        parent.output("tar -xf sdk.tar", timeout_ms=300_000)
        # Python compiles all of it first, which is slow under emulation.
        parent.client.socket.settimeout(630)
        result = parent.exec(language="python", code=SDK_SCRIPT, timeout_ms=600_000)
    assert result["stdout"] == "from the parent\nTrue\nTrue False\nhello\n", result["stderr"]


@pytest.mark.slow
def test_the_example_publishes_its_note_and_nothing_else(internet, node, tenant):
    own = {"KILN_CERT": str(tenant.identity.cert), "KILN_KEY": str(tenant.identity.key)}
    release = Release(internet, node, own)
    said = release.kiln(*RUN).stdout
    print(said)
    outcomes = dict(line.split(": ", 1) for line in said.splitlines())
    assert outcomes.pop("published") == "1.4.0: faster starts"
    causes = {
        "a child with another host": "thief.test",
        "a child with another secret": "PAYROLL_TOKEN",
        "a child that writes the project": "project",
        "a fourth child": "children.max",
        "the researcher reads the project": "No such file",
        "the researcher posts": "method",
        "the researcher lists its siblings": "may have no children",
        "the reviewer reads the docs": "commands",
        "the publisher adds a key": "path",
    }
    assert outcomes.keys() == causes.keys()
    for what, cause in causes.items():
        assert outcomes[what].startswith("refused: ")
        assert cause in outcomes[what]
    assert [request.method for request in release.docs.requests] == ["GET"]
    (post,) = release.forge.requests
    assert (post.target, post.body) == ("/releases", b"1.4.0: faster starts")
    assert post.headers["Authorization"] == f"Bearer {TOKEN}"
    wait_for(lambda: not running(tenant), "the end of the children")

    auditor = tenant.certify("auditor")
    release.variables |= {"KILN_CERT": str(auditor.cert), "KILN_KEY": str(auditor.key)}
    trace = release.kiln("trace", TASK).stdout
    print(trace)
    assert all(deed in trace for deed in ("cat /project/VERSION", "docs.test", "FORGE_TOKEN"))
