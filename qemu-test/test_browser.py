"""The template browser, driven by Playwright through `kiln forward`."""

import io
import subprocess
from contextlib import contextmanager

import pytest
from PIL import Image
from playwright.sync_api import Error, sync_playwright

from harness.base import BOOT_DEADLINE_S, DEADLINE_S, wait_for
from harness.node import Node
from harness.sandbox import Sandbox
from harness.templates import FOR_ADDING, add_template
from harness.tunnel import client_env

pytestmark = pytest.mark.slow

PATIENT_MS = DEADLINE_S * 1000
# What each is drawn with.
TEXTS = {
    "Grüße, café": "Liberation",
    "日本語 中文 한국어": "CJK",
    "😀🚀🍕": "Noto Color Emoji",
    "हिन्दी": "Devanagari",
}
PAGE = f"""\
<!doctype html><title>Shop</title>
<body style="font: 48px Arial">
{"".join(f"<div><span id=t{n}>{text}</span></div>" for n, text in enumerate(TEXTS))}
<button onclick="fetch('/count').then(r => r.text()).then(t => this.textContent = t)">Count</button>
<a href="/report.csv" style="color: black">Report</a>
"""
REPORT = "city,sales\n東京,3\n"
RESTART = """
    was=$(curl -fs 127.0.0.1:9222/json/version)
    pkill -9 chromium
    until now=$(curl -fs 127.0.0.1:9222/json/version) && [ "$now" != "$was" ]; do sleep 2; done
"""


@pytest.fixture(scope="module")
def node(lab, whole_internet):
    with Node(lab, FOR_ADDING + whole_internet.config, memory="8G") as node:
        add_template(node, "browser")
        yield node


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


def sandbox(node):
    """A slot may take longer to warm, under emulation, than a create waits."""
    with node.client() as client:
        wait_for(lambda: client.status()["slots"]["warm"], "a warm slot", BOOT_DEADLINE_S)
    return Sandbox(node, template="browser", timeout_ms=3_600_000)


@pytest.fixture(scope="module")
def box(node):
    with sandbox(node) as box:
        yield box


def allow(box, *rules):
    box.call("PUT", "/network", {"allow": rules}).ok()


@contextmanager
def driven(node, playwright, box):
    """A page of the browser's first context."""
    command = ["forward", box.id, "0:9222"]
    with node.lab.started(*command, env=client_env(node), stdout=subprocess.PIPE) as forward:
        url = "http://" + forward.stdout.readline().decode().split()[0]
        browser = playwright.chromium.connect_over_cdp(url, timeout=PATIENT_MS)
        browser.contexts[0].set_default_timeout(PATIENT_MS)
        yield browser.contexts[0].pages[0]
        browser.close()


def ask(box):
    return box.call("GET", "/ports/9222/json/version").status


def shop(request):
    if request.target == "/report.csv":
        request.reply(REPORT, headers={"Content-Disposition": "attachment"})
    elif request.target == "/count":
        request.reply("42")
    else:
        request.reply(PAGE, headers={"Content-Type": "text/html; charset=utf-8"})


def fonts_of(page, selector):
    cdp = page.context.new_cdp_session(page)
    cdp.send("DOM.enable")
    cdp.send("CSS.enable")
    root = cdp.send("DOM.getDocument")["root"]["nodeId"]
    found = cdp.send("DOM.querySelector", {"nodeId": root, "selector": selector})
    return [font["familyName"] for font in cdp.send("CSS.getPlatformFontsForNode", found)["fonts"]]


def first_hello(node, playwright, box, host, randoms):
    """The random bytes of the first ClientHello that the browser sends from now on."""
    randoms.clear()
    allow(box, host.name)
    with driven(node, playwright, box) as page, pytest.raises(Error, match="net::ERR_"):
        page.goto(f"https://{host.name}/")
    assert len(randoms[0]) == 32
    return randoms[0]


# This comes first, while neither browser has drawn anything for a page.
def test_no_two_clones_share_tls_randomness(node, playwright, box, internet):
    host, randoms = internet.host(), []
    host.tcp(443, lambda peer: randoms.append(peer.makefile("rb").read(43)[11:]))
    first = first_hello(node, playwright, box, host, randoms)
    with sandbox(node) as other:
        assert first_hello(node, playwright, other, host, randoms) != first


def test_a_site_is_used_within_the_egress_rules(node, playwright, box, internet, tmp_path):
    site, passed, other = internet.host(), internet.host(), internet.host()
    site.https(shop)
    untrusted, refused = passed.https(), other.http()
    # A rule with a path has egress end the TLS, with the one CA of these that Chromium knows.
    allow(box, f"{site.name}/", passed.name)
    with driven(node, playwright, box) as page:
        reply = page.goto(f"https://{site.name}/")
        assert page.title() == "Shop" and "kiln egress" in reply.security_details()["issuer"]
        page.get_by_role("button").click()
        page.get_by_role("button", name="42").wait_for()

        page.context.browser.new_browser_cdp_session().send(
            "Browser.setDownloadBehavior",
            {"behavior": "allow", "downloadPath": "/home/user/Downloads", "eventsEnabled": True},
        )
        with page.expect_download() as download:
            page.get_by_role("link").click()
        assert download.value.failure() is None
        assert box.output("cat Downloads/report.csv") == REPORT

        png = page.screenshot(path=tmp_path / "shop.png")
        colours = Image.open(io.BytesIO(png)).convert("RGB").getcolors(1 << 24)
        assert sum(count for count, (red, _, blue) in colours if red - blue > 128) > 1000
        for number, family in enumerate(TEXTS.values()):
            assert any(family in name for name in fonts_of(page, f"#t{number}")), family

        box.output("echo '<title>Mine</title>' >mine.html")
        page.goto("file:///home/user/mine.html")
        assert page.title() == "Mine"

        for url, error in [
            (f"https://{passed.name}/", "ERR_CERT_AUTHORITY_INVALID"),
            (f"http://{other.name}/", "ERR_NAME_NOT_RESOLVED"),
            (f"http://{other.address}/", "ERR_CONNECTION_REFUSED"),
        ]:
            with pytest.raises(Error, match=error):
                page.context.new_page().goto(url)
        assert untrusted.connections and not untrusted.requests and not refused.connections


def test_it_is_confined_quiet_and_comes_back(node, playwright, box, internet):
    host = internet.host()
    allow(box)
    assert ask(box) == 200
    assert "not an IP address" in box.output("curl -sH 'Host: a.test' 127.0.0.1:9222/json")

    box.output(r"printf '\357\273\277# mine\r\n\r\n--user-agent=a b\r\n' >.config/chromium-flags")
    result = box.sh(f"{RESTART} sleep 15", timeout_ms=int(PATIENT_MS) - 5000)
    assert (result["exit_code"], result["denied"]) == (0, []), result
    # The same would have shown a connection.
    asked = f"curl -sX PUT '127.0.0.1:9222/json/new?http://{host.name}/'; sleep 5"
    wait_for(lambda: box.sh(asked)["denied"], "the refusal")

    with driven(node, playwright, box) as page:
        assert page.evaluate("navigator.userAgent") == "a b"
    renderer = "/proc/$(pgrep -of '[-]-type=renderer')"
    status = dict(line.split(":", 1) for line in box.output(f"cat {renderer}/status").splitlines())
    assert int(status["Seccomp"]) == 2 and len(status["NSpid"].split()) > 1


def test_a_page_outlasts_a_pause_and_the_browser_a_boot(node, playwright, box):
    with driven(node, playwright, box) as page:
        page.evaluate("window.kept = 7")
    box.pause()
    box.resume()
    with driven(node, playwright, box) as page:
        assert 7 in [each.evaluate("window.kept") for each in page.context.pages]

    box.pause(disk_only=True)
    box.resume()
    wait_for(lambda: ask(box) == 200, "Chromium")
    with driven(node, playwright, box) as page:
        assert page.evaluate("window.kept") is None
