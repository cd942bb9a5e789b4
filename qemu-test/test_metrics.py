"""GET /metrics, GET /v1/health, the role monitor, and the example for Prometheus."""

import re
import ssl
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from harness.base import MIB, wait_for
from harness.certs import issue, new_authority
from harness.metrics import EXAMPLES, page_of, prometheus, scrape
from harness.node import BUILD, Node
from harness.sandbox import Sandbox, call
from harness.tree import pull

BUCKET = 'kiln_start_duration_seconds_bucket{start="warm",le="%s"}'


@pytest.fixture
def monitor(node, tmp_path):
    with node.client(identity=issue(tmp_path, node.authority, "/O=ops/OU=monitor/CN=m")) as client:
        yield client


def test_a_monitor_reads_metrics_and_health_and_nothing_else(tenant, monitor, client):
    assert call(monitor, "GET", "/v1/health").ok() == {"status": "ok"}
    assert scrape(monitor)['kiln_health{status="ok"}'] == 1
    lists = ("node", "node/logs", "sandboxes", "volumes", "secrets", "audit", "approvals", "keys")
    for path in lists:
        assert call(monitor, "GET", f"/v1/{path}").error == (403, "forbidden"), path
        assert call(client, "GET", f"/v1/{path}").status == 200, path
    assert monitor.post(argv=["true"]).error == (403, "forbidden")
    for path in ("/metrics", "/v1/health"):
        assert "role monitor" in tenant.call("GET", path).message
        assert call(client, "GET", path).status == 200


def test_a_volumes_helper_counts_with_its_vcpu(tenant, monitor):
    tenant.call("POST", "/v1/volumes", {"name": "v", "size_bytes": 128 * MIB}).ok(201)
    with tenant.client() as user:
        pull(user, "v")
    seen, of_tenant = scrape(monitor), f'_seconds_total{{tenant="{tenant.name}"}}'
    assert seen["kiln_tenant_vcpu" + of_tenant] == seen["kiln_tenant_sandbox" + of_tenant] > 0


def test_metrics_follow_what_clients_do(node, tenant, monitor, client, tmp_path):
    def own(name):
        return f'kiln_tenant_{name}{{tenant="{tenant.name}"}}'

    before = scrape(monitor)
    with tenant.client() as user, tenant.sandbox():
        user.run(argv=["true"])
        assert user.post(argv=["true"], template="absent").status == 404
        with pytest.raises(ssl.SSLError):
            stranger = issue(tmp_path, new_authority(tmp_path, "/CN=stranger"))
            node.client(identity=stranger).status()
        status = client.settle(busy=1)
        grown = {
            'kiln_operations_total{operation="run",outcome="done"}': 1,
            'kiln_operation_duration_seconds_count{operation="run"}': 1,
            'kiln_refusals_total{code="template_not_found"}': 1,
            "kiln_handshakes_refused_total": 1,
        }
        wait_for(
            lambda: (
                grown.items()
                <= {k: v - before.get(k, 0) for k, v in scrape(monitor).items()}.items()
            ),
            "every gateway's counts",
        )
        after = scrape(monitor)
    assert (after[own("starts_total")], after[own("sandboxes")]) == (2, 1)
    assert after[own("memory_bytes")] == 64 * MIB
    assert after[own("memory_byte_seconds_total")] == pytest.approx(
        64 * MIB * after[own("sandbox_seconds_total")]
    )
    assert after[own("sandbox_seconds_total")] > 0
    assert after['kiln_pool_slots{template="tiny",state="busy"}'] == 1
    assert after["kiln_pool_reserved_bytes"] == status["pool"]["reserved_bytes"]
    assert after["kiln_state_size_bytes"] == status["state"]["bytes"]


def test_the_manual_has_every_metric_and_the_alerts_use_no_other(monitor):
    served = set(re.findall(r"^# TYPE (\w+)", page_of(monitor), re.MULTILINE))
    manual = (BUILD.parent / "docs/metrics.md").read_text()
    assert served == set(re.findall(r"`(kiln_\w+)`", manual))
    used = set(re.findall(r"kiln_\w+", (EXAMPLES / "alerts.yml").read_text()))
    assert {name.removesuffix("_bucket") for name in used} <= served


@pytest.mark.slow
def test_prometheus_scrapes_a_node_with_the_examples_files(node, tenant, monitor, tmp_path):
    with tenant.sandbox():
        subprocess.run(
            ["promtool", "check", "metrics"], input=page_of(monitor).encode(), check=True
        )
        with prometheus(node, tenant.certify("monitor"), tmp_path) as server:
            assert server.value(f'kiln_tenant_sandboxes{{tenant="{tenant.name}"}}') == 1
            assert server.value('up{job="kiln"}') == 1
            assert server.value("histogram_quantile(1, kiln_start_duration_seconds_bucket) > 0")

            def healths():
                return {rule["health"] for rule in server.ask("rules")["groups"][0]["rules"]}

            wait_for(lambda: healths() == {"ok"}, "every rule to be evaluated")
            assert server.ask("query", query='ALERTS{alertstate="firing"}')["result"] == []


# For each alert: a series, values that fire it after two hours, and values that do not.
ALERTS = {
    "KilnNodeDown": ('up{job="kiln"}', "0x120", "1x117 0x3"),
    "KilnNodeNotServing": ('kiln_health{status="locked"}', "1x120", "0x115 1x5"),
    "KilnNodeLeftDraining": ('kiln_health{status="draining"}', "1x120", "0x90 1x30"),
    "KilnPoolRefusing": ('kiln_refusals_total{code="pool_full"}', "0+1x120", "7x120"),
    "KilnStartsSlow": (BUCKET % "1", "0+5x120", "0+10x120"),
    "KilnTemplateFailed": ("kiln_template_failed", "1x120", "0x120"),
    "KilnSandboxesLost": ("kiln_sandboxes_lost_total", "0+1x120", "0x110 2x10"),
    "KilnDiskFilling": ("kiln_state_free_bytes", "9x120", "11x120"),
    "KilnStateWarning": ("kiln_state_warning", "1x120", "0x120"),
    "KilnCertificateExpiring": (
        "kiln_certificate_expiry_timestamp_seconds",
        f"{13 * 86400}x120",
        f"{15 * 86400}x120",
    ),
    "KilnClockWrong": ("kiln_time_seconds", "45+60x120", "5+60x120"),
    "KilnBrokerRestarting": ("kiln_broker_uptime_seconds", "9x110 3 2 1 1x8", "9x110 1x10"),
}
STEADY = {
    "kiln_state_size_bytes": "100x120",
    BUCKET % "5": "0+10x120",
    BUCKET % "+Inf": "0+10x120",
}


@pytest.mark.slow
def test_each_alert_fires_for_its_cause_and_not_without_it(tmp_path):
    rules = EXAMPLES / "alerts.yml"
    assert [r["alert"] for r in yaml.safe_load(rules.read_text())["groups"][0]["rules"]] == [
        *ALERTS
    ]

    def case(name, series, values, firing):
        count = f'count(ALERTS{{alertname="{name}",alertstate="firing"}}) or vector(0)'
        expected = [{"labels": "{}", "value": firing}]
        inputs = (STEADY | {series: values}).items()
        return {
            "interval": "1m",
            "input_series": [{"series": s, "values": v} for s, v in inputs],
            "promql_expr_test": [{"expr": count, "eval_time": "2h", "exp_samples": expected}],
        }

    cases = [case(name, series, bad, 1) for name, (series, bad, _) in ALERTS.items()]
    cases += [case(name, series, good, 0) for name, (series, _, good) in ALERTS.items()]
    (tmp_path / "cases.yml").write_text(yaml.dump({"rule_files": [str(rules)], "tests": cases}))
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", rules], check=True)
    subprocess.run(["promtool", "test", "rules", tmp_path / "cases.yml"], check=True)


@pytest.mark.slow
def test_health_is_full_while_the_default_template_would_wait(lab):
    with Node(lab) as node, node.client() as client, ExitStack() as boxes:
        fit = client.status()["pool"]["memory_bytes"] // (
            client.settle()["pool"]["reserved_bytes"] // 2
        )
        for _ in range(fit):
            assert call(client, "GET", "/v1/health").ok() == {"status": "ok"}
            boxes.enter_context(Sandbox(node))
        assert call(client, "GET", "/v1/health").ok(503)["status"] == "full"
        assert call(client, "GET", "/health").status == 204
        boxes.close()
        assert call(client, "GET", "/v1/health").ok() == {"status": "ok"}
