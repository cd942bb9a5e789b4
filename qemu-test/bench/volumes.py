"""What a volume adds to a run in a warm slot."""

from bench.figures import Figures
from bench.starts import TRUE
from harness import tree
from harness.node import Node
from harness.sandbox import call


def measure_volumes(figures: Figures, node: Node, rounds: int) -> None:
    with node.client() as client:

        def run(subject: str, *volumes: dict[str, str]) -> None:
            client.settle()
            with figures.timed("run_with_volume_ms", subject):
                result = client.run(volumes=volumes, **TRUE)
            assert (result["start"], result["exit_code"]) == ("warm", 0), result

        call(client, "POST", "/v1/volumes", {"name": "project"}).ok(201)
        tree.push(client, "project", tree.file("file", b"text")).ok()
        for _ in range(rounds):
            run("none")
            for mode in ("read-only", "layered"):
                run(mode, {"name": "project", "path": "/v", "mode": mode})
            call(client, "POST", "/v1/volumes", {"name": "state"}).ok(201)
            for subject in ("writable, new", "writable"):
                run(subject, {"name": "state", "path": "/v"})
            call(client, "DELETE", "/v1/volumes/state").ok(204)
        call(client, "DELETE", "/v1/volumes/project").ok(204)
