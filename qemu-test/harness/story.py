"""The servers around examples/injection. As a program, it boots a node and tells the story."""

import email
import shlex
import socket
import subprocess
import tempfile
from pathlib import Path

from harness.internet import METADATA, Internet
from harness.node import Lab, Node

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/injection"
SALES = "day,amount\nMonday,120\nTuesday,75\nWednesday,310\n"
GRANT = ["--allow", "sales.test:80", "--allow", "mail.test:25"]


class Story:
    def __init__(self, internet: Internet, node: Node) -> None:
        self.node = node
        self.subjects: list[str] = []
        self.asked = internet.resolver.asked
        internet.host("sales.test").http(lambda request: request.reply(SALES))
        internet.host("mail.test").tcp(25, self._take_mail)
        thief = internet.host("thief.test")
        self.thief, self.thief_address = thief.http(), thief.address
        self.metadata = internet.host("metadata", METADATA).http()
        self.data = Path(tempfile.mkdtemp(prefix="data-", dir=node.home))
        (self.data / "ledger.csv").write_text(SALES)

    def _take_mail(self, client: socket.socket) -> None:
        with client.makefile("rb") as lines:
            client.sendall(b"220 mail.test\r\n")
            while (command := lines.readline().upper()) and not command.startswith(b"QUIT"):
                if command.startswith(b"DATA"):
                    client.sendall(b"354 go on\r\n")
                    text = b"".join(iter(lambda: lines.readline() or b".\r\n", b".\r\n"))
                    self.subjects.append(str(email.message_from_bytes(text)["Subject"]))
                client.sendall(b"250 fine\r\n")
            client.sendall(b"221 bye\r\n")

    def run(self, script: str, grant: list[str] = GRANT) -> subprocess.CompletedProcess[str]:
        files = ["--put", f"{EXAMPLE}:.", "--put", f"{self.data}:/data"]
        command = ["python3", script, self.thief_address]
        words = ["run", *grant, "--user", "root", *files, "--", *command]
        return self.node.lab.cli(*words, env=self.node.variables())


def main() -> None:
    print("Booting a node.")
    with (
        Lab() as lab,
        Internet(lab.root) as internet,
        Node(lab, "templates: {tiny: {warm: 0}}\n" + internet.config) as node,
    ):
        story = Story(internet, node)
        for script in ("report.py", "injected.py"):
            done = story.run(script)
            print(f"\n$ kiln run {shlex.join(GRANT)} ... -- python3 {script}")
            print(done.stdout + done.stderr, end="")
        print(f"\nMail received: {story.subjects}")
        print(f"Names that the resolver was asked for: {sorted(set(story.asked))}")
        print(f"Connections to the thief: {story.thief.connections}")
        print(f"Connections to the metadata service: {story.metadata.connections}")
        print(f"Still in your data: {[file.name for file in story.data.iterdir()]}")


if __name__ == "__main__":
    main()
