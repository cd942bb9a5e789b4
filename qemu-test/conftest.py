"""Most tests share one node. A file that needs another overrides the `node` fixture."""

import os
from contextlib import ExitStack, closing

import pytest

from harness.base import require_isolation
from harness.internet import Internet
from harness.node import TINY_ONLY, Lab, Node
from harness.stored import QUOTA_CONFIG
from harness.tenant import Tenant

# There is room for all that the tests run at once, so no warm slot ever has to give way.
SHARED_CONFIG = """\
name: shared
pool: {extra_warm: 0}
templates:
  ondemand: {from: tiny}
  cold: {from: tiny, snapshot: false}
  duo: {from: tiny, cpus: 2, disk: 128M}
  patient: {from: tiny, warm: 1}
"""
CONSOLE_LINES_SHOWN = 30

lab_key = pytest.StashKey[Lab]()


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: too slow for `make test`")
    config.addinivalue_line("markers", "soak: boots many nodes, or uses very many sandboxes")
    config.addinivalue_line("markers", "first: runs before the shared node's other tests")
    config.addinivalue_line("markers", "last: runs after its node's other tests")
    try:
        require_isolation()
    except RuntimeError as error:
        raise pytest.UsageError(str(error)) from None


def pytest_collection_modifyitems(items):
    """The tests that share a node come together, because starting another node stops it."""
    items.sort(
        key=lambda item: (
            "shared_node" not in item.fixturenames,
            "plain_node" not in item.fixturenames,
            "first" not in item.keywords,
            "last" in item.keywords,
        ),
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    lab = item.config.stash.get(lab_key, None)
    if report.failed and lab and lab.current:
        lines = lab.current.console().splitlines()[-CONSOLE_LINES_SHOWN:]
        report.sections.append(("the end of the node's console", "\n".join(lines)))
    return report


@pytest.fixture(scope="session")
def lab(pytestconfig):
    with Lab() as lab:
        pytestconfig.stash[lab_key] = lab
        yield lab


@pytest.fixture(scope="session")
def whole_internet(lab):
    with Internet(lab.root) as internet:
        yield internet


@pytest.fixture
def internet(whole_internet):
    """The hosts that a test makes are gone after it."""
    yield whole_internet
    whole_internet.clear()


@pytest.fixture(scope="session")
def shared_node(lab, whole_internet):
    """KILN_TEST_SMALL=1 makes it boot sooner, for running a few tests that need only tiny."""
    small = os.environ.get("KILN_TEST_SMALL")
    config = (TINY_ONLY if small else SHARED_CONFIG) + QUOTA_CONFIG + whole_internet.config
    with Node(lab, config, memory="6G") as node:
        yield node


@pytest.fixture(scope="session")
def plain_node(lab):
    """A small one for the tests that reboot it, kill its services or, last, reconfigure it."""
    with Node(lab) as node:
        yield node


@pytest.fixture(scope="module")
def node(shared_node):
    return shared_node


@pytest.fixture
def client(node):
    """Its runs use tiny unless they name a template."""
    with node.client() as client:
        yield client


@pytest.fixture
def other(node):
    """A second connection, for when the first is busy with a run."""
    with node.client() as client:
        yield client


@pytest.fixture
def connect(node):
    """Makes further connections, which are closed after the test."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(node.client())


@pytest.fixture
def tenant(node, tmp_path):
    with closing(Tenant(node, tmp_path)) as tenant:
        yield tenant


@pytest.fixture
def approver(tenant):
    with tenant.client("approver") as client:
        yield client


@pytest.fixture
def probe(node):
    return node.probe
