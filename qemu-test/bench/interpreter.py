"""The template code-interpreter-v1: how soon a first cell answers, and what a sandbox costs."""

import json
from contextlib import ExitStack

from bench.figures import Figures
from bench.footprint import FREE_PAGES
from bench.starts import HOUR_MS
from harness.base import KIB, MIB, Json, wait_for
from harness.client import Client
from harness.interpreter import TEMPLATE
from harness.node import Node
from harness.sandbox import Sandbox, call
from harness.templates import add_template

# Each prints 2.
CELLS = {
    "print_cell_ms": "print(1+1)",
    "pandas_cell_ms": "import pandas as pd; print(pd.DataFrame({'a': [1, 1]}).a.sum())",
}
IMPORTS = "import IPython, numpy, pandas, matplotlib.pyplot"
CREATE, RUN, COLD = "create, then a cell", "a run of code", "a run of a new Python"
MORE_SANDBOXES = 4


def execute(client: Client, sandbox_id: str, code: str) -> None:
    path = f"/v1/sandboxes/{sandbox_id}/ports/49999/execute"
    events = map(json.loads, call(client, "POST", path, {"code": code}).body.splitlines())
    assert "".join(event.get("text", "") for event in events) == "2\n"


def rest(client: Client, warm: int, busy: int = 0) -> None:
    """settle() does not know how many warm slots an added template should have."""
    wait_for(lambda: client.settle(busy)["slots"]["warm"] == warm, "the warm slot")


def measure_cells(figures: Figures, client: Client, warm: int, cold: bool) -> None:
    for measure, code in CELLS.items():
        rest(client, warm)
        with figures.timed(measure, CREATE):
            created = call(client, "POST", "/v1/sandboxes", {"template": TEMPLATE}).ok(201)
            execute(client, created["id"], code)
        call(client, "DELETE", f"/v1/sandboxes/{created['id']}").ok(204)
        runs: dict[str, Json] = {RUN: {"language": "python", "code": code}}
        if cold:
            runs[COLD] = {"argv": ["python3", "-c", f"{IMPORTS}; {code}"]}
        for subject, fields in runs.items():
            rest(client, warm)
            with figures.timed(measure, subject):
                result = client.run(template=TEMPLATE, timeout_ms=HOUR_MS, **fields)
            assert (result["start"], result["stdout"]) == ("warm", "2\n"), result
    rest(client, warm)


def measure_memory(figures: Figures, node: Node, client: Client, warm: int) -> None:
    """Sandboxes that have run both cells. The first is left out: it reads what all then share."""
    with ExitStack() as held:
        free_pages = []
        for count in range(1, 2 + MORE_SANDBOXES):
            box = held.enter_context(Sandbox(node, template=TEMPLATE, timeout_ms=HOUR_MS))
            for code in CELLS.values():
                execute(client, box.id, code)
            rest(client, warm, count)
            free_pages.append(int(node.probe.sh(FREE_PAGES)))
    for before, after in zip(free_pages, free_pages[1:], strict=False):
        figures.add("host_memory_mib", "one more interpreter", (before - after) * 4 * KIB / MIB)


def measure_interpreter(figures: Figures, node: Node, rounds: int, cold_rounds: int) -> None:
    """base has no pandas. So the new Python starts in this template: base and more packages."""
    add_template(node, TEMPLATE)
    with node.client() as client:
        configured = client.templates()
        warm = sum(each["warm_target"] for each in configured.values())
        warm += TEMPLATE not in configured
        for done in range(rounds):
            measure_cells(figures, client, warm, done * cold_rounds % rounds < cold_rounds)
        measure_memory(figures, node, client, warm)
