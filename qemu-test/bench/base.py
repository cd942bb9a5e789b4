"""The template base, for each way in which a sandbox can start."""

from bench.figures import Figures
from bench.node import BenchNode
from harness.base import Json

# The request's fields, and what it must print.
COMMANDS: dict[str, tuple[Json, str]] = {
    "true_in_base_ms": ({"argv": ["true"]}, ""),
    "python_in_base_ms": ({"language": "python", "code": "print(1+1)"}, "2\n"),
}
TEMPLATES = {"warm": "base", "restore": "base-ondemand", "boot": "base-cold"}
SAMPLES = {"warm": 10, "restore": 5, "boot": 2}


def measure_base(figures: Figures, node: BenchNode, counts: dict[str, int]) -> None:
    """Spreads each start's samples over the whole time, so that a slow spell touches all alike."""
    rounds = max(counts.values())
    with node.client() as client:
        for done in range(rounds):
            for start, template in TEMPLATES.items():
                if done * counts[start] % rounds >= counts[start]:
                    continue
                for measure, (fields, expected) in COMMANDS.items():
                    client.settle()
                    with figures.timed(measure, start):
                        result = client.run(template=template, **fields)
                    outcome = result["start"], result["exit_code"], result["stdout"]
                    assert outcome == (start, 0, expected), result
        client.settle()
