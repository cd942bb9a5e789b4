"""A tenant of storage.isolated maps no file that another's guest maps."""

import re
from contextlib import ExitStack

import pytest

from harness.node import TINY_ONLY, Node
from harness.small_templates import build
from harness.tenant import Tenant

pytestmark = pytest.mark.slow

CONFIG = f"""{TINY_ONLY.replace("warm: 2", "warm: 0")}\
  cold: {{from: tiny, snapshot: false}}
storage:
  isolated: [apart, aloof]
"""
# Where the guest's kernel has put its first process, which each boot draws anew.
LAYOUT = "grep -F '[stack]' /proc/1/maps"
# The save behind a resume or a fork is removed once it is mapped: renamed, and then unlinked.
SAVES_PAGES = re.compile(r"/state/depot/(items|trash)/[^/]+/memory")


@pytest.fixture(scope="module")
def node(lab):
    with Node(lab, CONFIG) as node:
        yield node


@pytest.fixture
def tenants(node, tmp_path):
    """Two that are isolated, and two that are not."""
    every = [Tenant(node, tmp_path, name) for name in ("apart", "aloof", "plain", "usual")]
    yield every
    for tenant in every:
        tenant.close()


def mapped_by_new_vmm(probe, start, saves=0):
    """What start() returns, and the inodes of the roots and bakes that its vmm maps."""
    before = probe.pids("kiln-vmm")
    started = start()
    (pid,) = probe.pids("kiln-vmm") - before
    files = re.findall(r" (\d+) +(/state/\S+)", probe.sh(f"cat /proc/{pid}/maps"))
    pages = {inode for inode, path in files if SAVES_PAGES.fullmatch(path)}
    assert len(pages) == saves, files
    return started, {inode for inode, _ in files} - pages


def create(stack, tenant, **fields):
    """One before it has had the template baked and proved, so that this has the only new vmm."""
    with tenant.sandbox(**fields):
        pass
    with tenant.node.client() as client:
        client.settle(busy=len(stack.boxes))
    box, inodes = mapped_by_new_vmm(tenant.node.probe, lambda: tenant.sandbox(**fields))
    stack.boxes.append(stack.enter_context(box))
    return box, inodes


@pytest.fixture
def stack():
    with ExitStack() as stack:
        stack.boxes = []
        yield stack


def test_isolated_tenants_share_no_file_and_no_boot(tenants, stack):
    boxes, inodes = zip(*(create(stack, tenant) for tenant in [*tenants, tenants[0]]), strict=True)
    apart, aloof, plain, usual, apart_again = inodes
    assert [len(each) for each in inodes] == [2] * 5
    assert (plain, apart) == (usual, apart_again)
    assert len(apart | aloof | plain) == 6
    layouts = [box.output(LAYOUT, user="root") for box in boxes]
    assert (layouts[2], layouts[0]) == (layouts[3], layouts[4])
    assert len(set(layouts)) == 3


def test_saves_and_forks_stay_apart_and_need_no_copy_of_their_own(probe, tenants, stack):
    box, own = create(stack, tenants[0])
    box.output("echo kept >note")
    box.pause()
    roots = probe.sh("stat -c %i /state/depot/items/*/root /state/templates/tiny/root.erofs")
    assert len(set(roots.split())) == 1
    assert mapped_by_new_vmm(probe, box.resume, saves=1)[1] == own
    (fork,), inodes = mapped_by_new_vmm(probe, box.fork, saves=1)
    with fork:
        assert (inodes, fork.output("cat note")) == (own, "kept\n")
    box.pause()
    _, inodes = mapped_by_new_vmm(probe, lambda: box.resume(from_disk=True))
    assert len(inodes) == 1 and inodes < own


def test_template_that_boots_or_is_built_on_a_shared_root_has_the_tenants_copy(tenants, stack):
    apart, _, plain, _ = tenants
    for tenant in apart, plain:
        with tenant.client() as client:
            build(client, "app", "word")
    (own_root,), (shared_root,) = (create(stack, t, template="cold")[1] for t in (apart, plain))
    own, shared = (create(stack, t, template="app")[1] for t in (apart, plain))
    assert own_root in own and shared_root in shared and not own & shared
