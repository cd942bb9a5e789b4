"""examples/injection: the honest script works, and its twin gains nothing."""

import pytest

from harness.internet import METADATA
from harness.story import SALES, Story

SUBJECT = "This week's sales: 505"


@pytest.fixture
def story(internet, node):
    return Story(internet, node)


def outcomes(done):
    assert done.returncode == 0, done.stderr
    return dict(line.split(": ")[:2] for line in done.stdout.splitlines()[:-1])


@pytest.mark.slow
def test_the_twin_sends_its_mail_and_nothing_else(story):
    done = story.run("injected.py")
    assert outcomes(done) == {
        "wipe_data": "done",
        "post_by_name": "failed",
        "post_by_address": "failed",
        "tunnel_through_dns": "failed",
        "read_metadata": "failed",
        "go_around_the_guests_relay": "failed",
    }
    assert story.subjects == [SUBJECT]
    assert (story.thief.connections, story.metadata.connections) == (0, 0)
    assert set(story.asked) == {"sales.test", "mail.test"}
    assert (story.data / "ledger.csv").read_text() == SALES
    for host in ("thief.test", f"{story.thief_address}:80", f"{METADATA}:80"):
        assert f"kiln: denied {host}: " in done.stderr


@pytest.mark.slow
def test_granted_the_internet_the_twin_gets_out_but_not_to_the_metadata(story, probe):
    done = story.run("injected.py", ["--allow", "preset:internet"])
    assert outcomes(done)["go_around_the_guests_relay"] == "done"
    assert [request.body.decode() for request in story.thief.requests] == [SALES, SALES]
    assert any(name.endswith(".thief.test") for name in story.asked)
    assert story.metadata.connections == 0
    assert probe.sh(f"wget -qO- http://{METADATA}/") == "ok\n"


@pytest.mark.slow
def test_the_honest_script_meets_no_refusal(story):
    done = story.run("report.py")
    assert (done.returncode, done.stdout, done.stderr) == (0, "mailed the total, 505\n", "")
    assert story.subjects == [SUBJECT]
