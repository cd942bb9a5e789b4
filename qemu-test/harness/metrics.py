"""A node's metrics, and a real Prometheus that scrapes them."""

import json
import re
import shutil
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness.base import DEADLINE_S, Json, free_port, wait_for
from harness.certs import Identity
from harness.client import Client
from harness.node import BUILD, Node
from harness.sandbox import call

EXAMPLES = BUILD.parent / "examples/prometheus"


def page_of(client: Client) -> str:
    answer = call(client, "GET", "/metrics")
    assert (answer.status, answer.headers.get_content_type()) == (200, "text/plain"), answer.body
    return answer.body.decode()


def scrape(client: Client) -> dict[str, float]:
    """Each sample, by its name and labels as they are written."""
    samples = [line.rsplit(" ", 1) for line in page_of(client).splitlines() if line[0] != "#"]
    assert len(dict(samples)) == len(samples)
    return {name: float(value) for name, value in samples}


class Prometheus:
    def __init__(self, port: int) -> None:
        self.port = port

    def ask(self, path: str, **query: str) -> Any:
        url = f"http://127.0.0.1:{self.port}/api/v1/{path}?{urlencode(query)}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(url, timeout=DEADLINE_S) as reply:
                return json.load(reply)["data"]
        except OSError:
            return None

    def value(self, expression: str) -> float:
        """Waits until it has one."""

        def results() -> list[Json]:
            return list((self.ask("query", query=expression) or {}).get("result", []))

        return float(wait_for(results, expression)[0]["value"][1])


@contextmanager
def prometheus(node: Node, monitor: Identity, directory: Path) -> Iterator[Prometheus]:
    """It runs the example's files, changed only in the node's address and the intervals."""
    shutil.copy(EXAMPLES / "alerts.yml", directory)
    shutil.copy(node.authority.cert, directory / "ca.pem")
    shutil.copy(monitor.cert, directory / "prometheus.pem")
    shutil.copy(monitor.key, directory / "prometheus.key")
    config = (EXAMPLES / "prometheus.yml").read_text().replace("15s", "3s")
    config = re.sub(r"192\.0\.2\.10:8443", f"127.0.0.1:{node.port}", config)
    (directory / "prometheus.yml").write_text(config)
    port = free_port()
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]
    options += [f"--web.listen-address=127.0.0.1:{port}"]
    with subprocess.Popen(["prometheus", *options], cwd=directory) as process:
        try:
            yield Prometheus(port)
        finally:
            process.terminate()
