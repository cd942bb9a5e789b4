"""What policy and audit add to a run in a warm slot. Each subject is a tenant."""

from contextlib import ExitStack

from bench.figures import Figures
from bench.starts import TRUE, in_turn
from harness.base import Json
from harness.node import Node
from harness.sandbox import call
from harness.tenant import Tenant

MEASURE = "run_under_policy_ms"
BARE, RECORDED, RULED, CONFINED = "no rules, light audit", "no rules", "rules", "rules and strict"
RULES: Json = {
    "templates": ["base", "tiny"],
    "memory": "1G",
    "lifetime": "1h",
    "quota": {"sandboxes": 10, "memory": "8G", "creates_per_minute": 6000},
    "network": {"allow": ["preset:pypi"], "ask": ["*.example.com"]},
    "secrets": ["GITHUB_TOKEN"],
    "commands": {
        "allow": [*(f"tool{number} **" for number in range(20)), "true"],
        "ask": ["git push **"],
        "deny": ["git push --force **"],
    },
    "labels": {"private": {"secrets": ["*"]}, "untrusted": {"hosts": ["*.example.com"]}},
}
POLICIES: dict[str, Json] = {
    BARE: {"audit": "light"},
    RECORDED: {"audit": "full"},
    RULED: RULES,
    CONFINED: RULES | {"preset": "strict"},
}


def measure_policy(figures: Figures, node: Node, rounds: int) -> None:
    with node.client() as operator, ExitStack() as stack:
        clients = {}
        for subject, policy in POLICIES.items():
            tenant = Tenant(node, node.home)
            call(operator, "PUT", "/v1/policy", policy, tenant=tenant.name).ok()
            stack.callback(call, operator, "DELETE", "/v1/policy", tenant=tenant.name)
            clients[subject] = stack.enter_context(tenant.client())
        for done in range(rounds):
            for subject in in_turn(list(POLICIES), done):
                operator.settle()
                with figures.timed(MEASURE, subject):
                    result = clients[subject].run(**TRUE)
                assert (result["start"], result["exit_code"]) == ("warm", 0), result
