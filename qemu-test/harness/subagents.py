"""The servers around examples/subagents. As a program, it boots a node and runs the parent."""

import shlex
import subprocess
import tempfile
from pathlib import Path

from harness.internet import Internet
from harness.node import Lab, Node

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/subagents"
TASK = "release-1"
TOKEN = "forge-token-that-no-guest-sees"
RUN = shlex.split(
    f"run --task {TASK} --timeout 10m --policy parent.yaml --allow docs.test:80"
    " --allow forge.test:443 --secret FORGE_TOKEN --volume project:/project:ro"
    " --put parent.py -- python3 parent.py"
)
DEADLINE_S = 900


class Release:
    """The variables say whose it is; by default, the dev node's operator's."""

    def __init__(
        self, internet: Internet, node: Node, variables: dict[str, str] | None = None
    ) -> None:
        self.node, self.variables = node, node.variables() | (variables or {})
        self.docs = internet.host("docs.test").http(lambda request: request.reply("faster starts"))
        self.forge = internet.host("forge.test").https()
        project = Path(tempfile.mkdtemp(prefix="project-", dir=node.home))
        (project / "VERSION").write_text("1.4.0\n")
        self.kiln("volume", "create", "project", "--size", "128M")
        self.kiln("volume", "push", "project", str(project))
        for name in ("FORGE_TOKEN", "PAYROLL_TOKEN"):
            self.kiln("secret", "set", name, "--host", "forge.test", stdin=TOKEN)

    def kiln(self, *words: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        done = self.node.lab.cli(
            *words, env=self.variables, cwd=EXAMPLE, input=stdin, timeout=DEADLINE_S
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done


def main() -> None:
    print("Booting a node.")
    with (
        Lab() as lab,
        Internet(lab.root) as internet,
        Node(lab, internet.config, memory="4G") as node,
    ):
        release = Release(internet, node)
        print(f"\n$ kiln {shlex.join(RUN)}")
        print(release.kiln(*RUN).stdout)
        for name, server in (("docs.test", release.docs), ("forge.test", release.forge)):
            for request in server.requests:
                print(f"{name} received: {request.method} {request.target} {request.body.decode()}")
        print(f"\n$ kiln trace {TASK}")
        print(release.kiln("trace", TASK).stdout, end="")


if __name__ == "__main__":
    main()
