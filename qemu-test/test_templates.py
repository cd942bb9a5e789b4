"""Users' templates as stored things: whose they are, what they take, and what they outlast."""

import json
import random
from contextlib import closing

import pytest

from harness.base import MIB, wait_for
from harness.node import Node
from harness.oci import file, tar
from harness.sandbox import Sandbox, call
from harness.small_templates import SIZE, await_build, begin_build, build
from harness.space import filled, free_bytes
from harness.stored import FRUGAL, FRUGAL_BYTES, export, import_archive, usage
from harness.tenant import Tenant

WORD = "echo $WORD"
NOT_FOUND = (404, "template_not_found")
BULK_BYTES = 24 * MIB
# The first build that needs a builder waits for its bake.
BUILDER_DEADLINE_S = 15 * 60
# It has room for a builder. The quota holds the bulk once.
CONFIG = """\
default_template: tiny
pool: {extra_warm: 0}
templates: {tiny: {warm: 1}, base: {warm: 0, snapshot: false}}
storage: {tenants: {thrifty: 40M}}
"""


def versions(client, **query):
    listed = call(client, "GET", "/v1/templates", **query).ok()["templates"]
    return [(each["version"], each["tags"]) for each in listed if each["owner"] != "node"]


def upload(client, key, data):
    call(client, "PUT", f"/v1/uploads/{key}", data).ok(204)


def has_upload(client, key):
    return call(client, "GET", f"/v1/uploads/{key}").ok()["present"]


@pytest.mark.slow
def test_equal_builds_join_and_only_their_tenant_finds_them(node, client, probe, tmp_path):
    with closing(Tenant(node, tmp_path)) as tenant, tenant.client() as own:
        paths = [begin_build(own, "app", "mine", tags=[tag]) for tag in ("default", "v1")]
        first, second = (await_build(own, path) for path in paths)
        assert first["version"] == second["version"] == first["id"], (first, second)
        assert versions(own) == [(first["id"], ["default", "v1"])]
        assert own.output(WORD, template=f"app:{second['id']}") == "mine\n"
        upload(own, "files", b"bytes")
        assert has_upload(own, "files")

        # This one is an operator.
        assert versions(client, name="app") == [] and not has_upload(client, "files")
        assert client.post(argv=["true"], template="app").error == NOT_FOUND
        assert call(client, "DELETE", "/v1/templates/app").error == NOT_FOUND
        assert call(client, "GET", paths[0]).status == 404
        shared = {"name": "app", "from": {"template": "tiny"}, "shared": True}
        assert tenant.call("POST", "/v1/builds", shared).error == (403, "forbidden")

        lines = probe.sh(f"grep '\"{tenant.name}\"' /state/audit/log").splitlines()
        actions = [r["action"] for r in map(json.loads, lines) if r.get("build") == first["id"]]
        assert actions == ["build.create", "build.start", "template.publish"]
        assert usage(client)[tenant.name]["templates"] == {"count": 1, "stored_bytes": 0}
    assert tenant.name not in usage(client)


def test_upload_larger_than_the_quota_is_refused_before_its_bytes(node, tmp_path):
    with closing(Tenant(node, tmp_path, FRUGAL)) as tenant:
        length = {"Content-Length": str(FRUGAL_BYTES + 1)}
        assert tenant.call("PUT", "/v1/uploads/big", b"", length).error == (507, "over_quota")
        tenant.call("PUT", "/v1/uploads/sparse", bytes(MIB) + b"end").ok(204)
        assert tenant.usage()["uploads"] == {"count": 1, "stored_bytes": 4096}


@pytest.mark.slow
class TestOnANodeOfItsOwn:
    @pytest.fixture(scope="class")
    def node(self, lab):
        with Node(lab, CONFIG) as node:
            yield node

    @staticmethod
    def derive(client, name, parent, step):
        recipe = {"name": name, "from": {"template": parent}, "steps": [step]}
        begun = call(client, "POST", "/v1/builds", recipe | SIZE).ok(202)
        return await_build(client, f"/v1/builds/{begun['id']}", BUILDER_DEADLINE_S)

    def add_bulk(self, client, name, parent):
        upload(client, name, tar(file(name, random.Random(name).randbytes(BULK_BYTES))))
        step = {"type": "COPY", "upload": name, "sources": [name], "destination": "/"}
        return self.derive(client, name, parent, step)

    def test_templates_on_one_base_share_its_blocks_and_its_charge(self, node, tmp_path):
        def bakes():
            return set(node.probe.sh("ls /state/bakes").split())

        with closing(Tenant(node, tmp_path, "thrifty")) as tenant, tenant.client() as client:
            assert self.add_bulk(client, "bulk", "tiny")["state"] == "ready"
            digest = client.output("md5sum /bulk", template="bulk")
            client.settle()
            before, baked = free_bytes(node), bakes()
            heirs = ["one", "two"]
            for name in heirs:
                step = {"type": "RUN", "command": f"echo {name} >/own"}
                assert self.derive(client, name, "bulk", step)["state"] == "ready"
                assert client.output("md5sum /bulk; cat /own", template=name) == f"{digest}{name}\n"
            assert BULK_BYTES < tenant.usage()["charged_bytes"] < BULK_BYTES + MIB

            # Their roots stay, as layers.
            for name in heirs:
                call(client, "DELETE", f"/v1/templates/{name}").ok(204)
            wait_for(lambda: bakes() == baked, "their bakes to go")
            client.settle()
            script = f"find /state/depot/items -size +{BULK_BYTES // 1024}k | xargs stat -c %i"
            assert len(set(node.probe.sh(script).split())) >= 1 + len(heirs)
            wait_for(lambda: before - free_bytes(node) < BULK_BYTES / 8, "the room to be free")
            print(f"two more roots took {before - free_bytes(node)} bytes of the disk")

            refused = self.add_bulk(client, "more", "bulk")
            assert refused["state"] == "failed" and "quota of 40 MiB" in refused["problem"]

            with tenant.sandbox(template="bulk") as box:
                box.pause(disk_only=True)
                saved_bytes = tenant.usage()["paused"]["stored_bytes"]
                assert saved_bytes < BULK_BYTES / 2
                call(client, "DELETE", "/v1/templates/bulk").ok(204)
                assert tenant.usage()["paused"]["stored_bytes"] > saved_bytes + BULK_BYTES
                archive = export(client, "sandboxes", box.id)

        with node.client() as client:
            imported = import_archive(client, archive).ok(201)
            assert imported["stored_bytes"] > BULK_BYTES
            with Sandbox.existing(node, imported["id"]) as box:
                box.resume()
                assert box.output("md5sum /bulk") == digest

    def test_short_disk_drops_an_upload_that_a_build_has_had(self, node, client):
        upload(client, "used", random.Random(1).randbytes(MIB + 1))
        upload(client, "awaited", b"bytes")
        recipe = {"name": "none", "from": {"archive": "used"}}
        begun = call(client, "POST", "/v1/builds", recipe | SIZE).ok(202)
        assert (
            await_build(client, f"/v1/builds/{begun['id']}", BUILDER_DEADLINE_S)["state"]
            == "failed"
        )

        def uploads():
            return sum(each["uploads"]["count"] for each in usage(client).values())

        assert uploads() == 2
        with filled(node, 400 * MIB):
            wait_for(lambda: uploads() == 1, "the cache to give way")
        assert has_upload(client, "awaited")

    def test_names_tags_and_sizes_outlast_a_power_cut(self, node, tmp_path):
        tenant = Tenant(node, tmp_path)
        with node.client() as operator, tenant.client() as client:
            build(operator, "app", "old", shared=True)
            assert client.output(WORD, template="app") == "old\n"
            assert call(client, "DELETE", "/v1/templates/app").error == (403, "forbidden")
            old = build(client, "app", "old", tags=["default", "v1"])["version"]
            new = build(client, "app", "new")["version"]
            call(client, "PATCH", "/v1/templates/app:v1", {"memory_bytes": 96 * MIB}).ok()
            call(client, "POST", "/v1/templates/app:v1/tags", {"tags": ["default"]}).ok()
            unfinished = begin_build(client, "app", "late", start="true", ready="false")
        node.cut_power()
        node.up()
        with node.client() as operator, tenant.client() as client:
            assert versions(client) == [(new, []), (old, ["v1", "default"])]
            assert call(client, "GET", unfinished).status == 404
            assert client.output(WORD, template=f"app:{new}") == "new\n"
            with tenant.sandbox(template="app") as box:
                assert (box.info["memory_bytes"], box.output(WORD)) == (96 * MIB, "old\n")
            assert call(operator, "GET", "/v1/templates/app").ok()["owner"] == "shared"
