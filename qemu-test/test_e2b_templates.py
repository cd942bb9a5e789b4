"""Templates through the Python SDK. test_e2b_builds.py has the builds that need a sandbox."""

import uuid

import e2b
import pytest
from e2b import Sandbox, Template

from harness.sdk import pointed_at


@pytest.fixture(scope="module", autouse=True)
def tunnel(node):
    with pointed_at(node) as tunnel:
        yield tunnel


def test_template_is_built_tagged_and_deleted():
    name = "from-python"
    assert not Template.exists(name)
    template = Template().from_template("tiny").set_envs({"WHO": name}).set_workdir("/srv")
    template.set_start_cmd("echo $WHO >note", e2b.wait_for_file("note"))
    built = Template.build(template, f"team/{name}:v1", tags=["new"], memory_mb=64)
    assert (built.template_id, sorted(built.tags)) == (name, ["new", "v1"])
    with Sandbox.create(f"team/{name}:v1") as sandbox:
        assert sandbox.files.read("/srv/note") == f"{name}\n"

    assert Template.exists(name) and not Template.exists(f"{name}:default")
    assert Template.get_info(name).default_build is None
    assert Template.assign_tags(f"{name}:new", "default").build_id == built.build_id
    Template.remove_tags(name, ["new"])
    tags = {tag.tag: tag.build_id for tag in Template.get_tags(name)}
    assert tags == {"v1": built.build_id, "default": built.build_id}
    assert Template.get_info(name).default_build.memory_mb == 64
    assert [each.build_id for each in Template.list_builds(name).next_items()] == [built.build_id]
    listed = {each.template_id for each in Template.list().next_items()}
    assert name in listed and "tiny" not in listed
    assert Template.exists("tiny") and Template.get_info("tiny").is_default

    assert Template.delete(name)
    assert not Template.delete(name) and not Template.exists(name)


def test_upload_url_needs_its_own_token_and_no_key(tunnel):
    def link(key):
        return tunnel.ask("GET", f"/templates/any/files/{key}", tunnel.keyed).json

    key = uuid.uuid4().hex
    path = link(key)["url"].removeprefix(tunnel.url)
    for wrong in (path + "0", path.replace(key, "other"), path.partition("?")[0]):
        assert tunnel.ask("PUT", wrong, body={"a": 1}).status == 401
    assert not link(key)["present"]
    assert tunnel.ask("PUT", path, body={"a": 1}).status == 204
    assert link(key)["present"]
    assert path.partition("token=")[2] not in tunnel.log()
