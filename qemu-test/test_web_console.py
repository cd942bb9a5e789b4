"""`kiln console`. The slow tests leave their screenshots in build/screenshots/."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from harness import approvals
from harness.base import DEADLINE_S, wait_for
from harness.node import BUILD
from harness.page import chromium, console
from harness.sandbox import Sandbox, call

MARKUP = "<img src=x onerror=alert(1)><b>bold"
NARROW = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def address(node):
    with console(node, "--previews") as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=DEADLINE_S * 1000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, address):
    """It must ask nobody but the console, and meet no error of a script or of its own policy."""
    faults = []
    origin = address.split("#")[0]
    with browser.new_context(viewport={"width": 1100, "height": 680}) as context:
        context.set_default_timeout(DEADLINE_S * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(origin) or faults.append(r.url))
        page.on("console", lambda m: "Policy" in m.text and faults.append(m.text))
        page.goto(address)
        yield page
    assert faults == []


def look(page, name):
    """Nothing of a guest's has become an element, and it fits a narrow screen."""
    assert page.locator("main img, main b:text('bold')").count() == 0
    page.screenshot(path=BUILD / f"screenshots/{name}.png")
    wide = page.viewport_size
    page.set_viewport_size(NARROW)
    wait_for(lambda: page.evaluate("document.documentElement.scrollWidth <= 360"), f"{name} to fit")
    page.screenshot(path=BUILD / f"screenshots/{name}-narrow.png")
    page.set_viewport_size(wide)


def press(page, text):
    """Goes to a link or button with the keyboard alone."""
    for _ in range(60):
        page.keyboard.press("Tab")
        focused = page.evaluate("document.activeElement.closest('a, button')?.textContent ?? ''")
        if focused.startswith(text):
            page.keyboard.press("Enter")
            return
    pytest.fail(f"Tab does not lead to {text}")


def test_only_its_own_page_can_use_it(node, address):
    url = urlsplit(address)
    key = {"X-API-Key": url.fragment.removeprefix("key=")}

    def status(path, headers, method="GET"):
        with closing(http.client.HTTPConnection(url.netloc, timeout=DEADLINE_S)) as connection:
            connection.request(method, path, headers=headers)
            return connection.getresponse().status

    assert status("/", {}) == status("/v1/node", key | {"Origin": f"http://{url.netloc}"}) == 200
    assert status("/v1/node", {}) == 401
    assert status("/v1/node", key | {"Origin": f"http://1-a.localhost:{url.port}"}) == 403
    assert status("/v1/node", key | {"Host": f"rebound.test:{url.port}"}) == 403
    for path in ("/v1/node/config", "/v1/secrets", "/v1/sandboxes/../node/config", "/files"):
        assert status(path, key) == 403, path
    assert status("/v1/volumes", key, "POST") == 403
    with Sandbox(node) as box:
        assert status(f"/v1/sandboxes/{box.id}/files?path=/etc/passwd", key) == 200
        assert status(f"/v1/sandboxes/{box.id}/files?path=/etc/passwd", {}) == 401
        assert status(f"/v1/sandboxes/{box.id}/ports/80/", key) == 403
        assert status("/v1/node", key | {"E2b-Sandbox-Id": box.id}) == 403


@pytest.mark.slow
def test_the_pool_is_live(node, page, client):
    running = page.locator(".tiles .card", has_text="running").locator("b")
    expect(running).to_have_text("0")
    assert "key=" not in page.url
    with Sandbox(node):
        expect(running).to_have_text("1")

        def has_latency():
            client.run(argv=["true"])
            return "ms" in page.locator(".tiles .card", has_text="a run").inner_text()

        wait_for(has_latency, "a run's latency")
        look(page, "pool")
    call(client, "POST", "/v1/volumes", {"name": "console-notes"}).ok(201)
    press(page, "Templates")
    expect(page.locator("main")).to_contain_text("console-notes")
    expect(page.locator("main")).to_contain_text("tiny")
    look(page, "storage")
    call(client, "DELETE", "/v1/volumes/console-notes").ok(204)


@pytest.mark.slow
def test_the_page_asks_again_after_an_outage_and_not_after_a_refusal(page):
    def answer(pattern, status, times=None, **document):
        page.route(pattern, lambda route: route.fulfill(status=status, json=document), times=times)

    answer("**/v1/approvals", 200, approvals=[{}, {}])
    answer("**/v1/approvals", 502, times=1, message="away")
    answer("**/metrics", 502, times=1, message="away")
    page.reload()
    expect(page).to_have_title("(2) kiln")
    expect(page.locator(".tiles")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("away")

    asked = []
    page.on("request", lambda request: asked.append(urlsplit(request.url).path))
    answer("**/v1/audit?*", 403, message="not an auditor")
    page.get_by_role("link", name="Refusals").click()
    expect(page.get_by_role("alert")).to_have_text("not an auditor")
    # Approvals are counted as often as a view tries again.
    for _ in range(3):
        page.wait_for_event("request", lambda request: request.url.endswith("/v1/approvals"))
    assert asked.count("/v1/audit") == 1


@pytest.mark.slow
def test_a_sandboxs_output_files_and_terminal_by_keyboard(node, page):
    with Sandbox(node, metadata={"note": MARKUP}) as box:
        box.exec(argv=["sh", "-c", 'echo "$0" | tee "$0"; printf "a\\342\\200\\256b\\n"', MARKUP])
        press(page, "Sandboxes")
        expect(page.locator("main")).to_contain_text(f"note={MARKUP}")
        look(page, "sandboxes")
        press(page, box.id)
        expect(page.get_by_label("Output")).to_contain_text(f"{MARKUP}\na<U+202E>b")
        box.exec(argv=["sh", "-c", "echo la''ter"])
        expect(page.get_by_label("Output")).to_contain_text("later")
        look(page, "output")

        press(page, "Files")
        expect(page.get_by_role("link", name=MARKUP)).to_be_visible()
        look(page, "files")
        press(page, MARKUP)
        expect(page.get_by_label("Contents")).to_have_text(MARKUP)
        with page.expect_download() as saved:
            press(page, "Save")
        assert saved.value.path().read_text() == MARKUP + "\n"

        press(page, "Terminal")
        expect(page.get_by_role("button", name="Start a shell")).to_be_visible()
        assert box.call("GET", "/processes").ok()["processes"] == []
        press(page, "Start a shell")
        expect(page.locator(".xterm-rows")).to_contain_text("#")
        page.keyboard.type("echo $((6 * 7))é\n")
        expect(page.locator(".xterm-rows")).to_contain_text("42é")
        look(page, "terminal")
        page.keyboard.press("Shift+Tab")
        assert page.evaluate("document.activeElement.textContent") == "Start a shell"

        def shells():
            return [process["pid"] for process in box.call("GET", "/processes").ok()["processes"]]

        (first,) = shells()
        page.keyboard.press("Enter")
        wait_for(lambda: len(now := shells()) == 1 and now != [first], "a shell in its place")
        page.get_by_role("link", name="Pool").click()
        wait_for(lambda: not shells(), "the shell's end")


@pytest.mark.slow
def test_a_guests_page_and_a_rebound_name_get_nothing(node, page, address):
    url = urlsplit(address)
    with Sandbox(node) as box:
        serve = "echo mine >index.html; httpd -p 80"
        assert box.exec(argv=["sh", "-c", serve])["exit_code"] == 0
        page.goto(f"http://{url.netloc}/#/sandboxes/{box.id}/Ports")
        page.get_by_role("spinbutton").fill("80")
        with page.context.expect_page() as opened:
            page.keyboard.press("Enter")
        guest = opened.value
        expect(guest.locator("body")).to_have_text("mine")
        assert guest.evaluate("[opener, sessionStorage.length]") == [None, 0]
        kill = f"""fetch("http://{url.netloc}/v1/sandboxes/{box.id}", {{method: "DELETE",
            headers: {{"X-API-Key": "{url.fragment[4:]}"}}}}).then(r => r.status, () => "no")"""
        assert guest.evaluate(kill) == "no"
        assert guest.goto(f"http://rebound.test:{url.port}/#{url.fragment}").status == 403
        assert page.evaluate(kill) == 204


@pytest.mark.slow
def test_a_tasks_tree_and_its_refusals(page, client, internet):
    host = internet.host()
    host.http()
    child = json.dumps({"template": "tiny", "argv": ["echo", MARKUP]})
    script = f'wget -O- {host.name}; wget -qO- --post-data "$0" "$KILN_URL/v1/run"'
    order = {"argv": ["sh", "-c", script, child], "policy": {"children": {"max": 1, "depth": 1}}}
    assert client.post(headers={"Kiln-Task": "fix/42"}, **order).ok()["exit_code"] == 0

    press(page, "Tasks")
    expect(page.get_by_role("link", name="fix/42")).to_be_visible()
    press(page, "fix/42")
    sub_agent = page.locator("details details")
    expect(sub_agent).to_contain_text("sub-agent")
    expect(sub_agent).to_contain_text("exit 0")
    expect(sub_agent).to_contain_text(MARKUP)
    look(page, "task")

    press(page, "Refusals")
    rule = page.locator("tr", has_text=host.name).first.locator("td").last.locator("code")
    option, allowed = rule.inner_text().replace("'", "").split()
    look(page, "refusals")
    assert option == "--allow"
    assert client.sh(f"wget -O- {host.name}", network={"allow": [allowed]})["exit_code"] == 0


@pytest.mark.slow
def test_a_rule_is_suggested_only_where_it_would_help(page):
    cures = {
        ("a.test", "the host is not in the node's egress.allow"): 'egress: {allow: ["a.test:80"]}',
        ("b.test", "the host is not in its parent's allow list"): "for the sandbox above it",
        ("c.test", "its address is private, which is closed unless the node's egress.allow"): "see",
        ("d.test", "the sandbox's proxy is not in the node's egress.allow"): "see the reason",
        ("*.e.test", "the host is not in the sandbox's allow list"): "no rule can name it",
    }
    when = "2026-01-01T00:00:00Z"
    records = [{"host": host, "port": 80, "reason": why, "time": when} for host, why in cures]
    page.route("**/v1/audit?*", lambda route: route.fulfill(json={"records": records, "next": 1}))
    page.get_by_role("link", name="Refusals").click()
    for (host, _), cure in cures.items():
        expect(page.locator("tr", has_text=host).locator("td").last).to_contain_text(cure)


@pytest.mark.slow
def test_approve_and_deny(page, client, other):
    order = {"argv": ["echo", MARKUP, "раypal"], "policy": {"commands": {"otherwise": "ask"}}}
    press(page, "Approvals")
    with ThreadPoolExecutor() as threads:
        for verb, status in (("Deny", 403), ("Approve", 200)):
            asking = threads.submit(client.post, **order)
            card = page.get_by_role("article", name=approvals.wait_for(other)["id"])
            expect(card).to_contain_text(f"echo '{MARKUP}' '<U+0440><U+0430>ypal'")
            expect(page).to_have_title("(1) kiln")
            look(page, "approvals")
            press(page, verb)
            assert asking.result(DEADLINE_S).status == status
            expect(card.get_by_role("button", name=verb)).to_be_disabled()
