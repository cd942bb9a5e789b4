"""A parent that has a release note written by three sub-agents, each with only what its job needs.

It runs in a sandbox, with no certificate. Fixed commands stand in for the sub-agents' models.
"""

import json
import os
import shlex
import urllib.error
import urllib.request
from typing import Any

READ_DOCS = ["wget", "-qO-", "http://docs.test/latest"]
READ_PROJECT = ["cat", "/project/VERSION"]
PROJECT = {"name": "project", "path": "/project", "mode": "read-only"}

SCOPES: dict[str, dict[str, Any]] = {
    "researcher": {"template": "tiny", "network": {"allow": ["GET docs.test:80"]}},
    "reviewer": {
        "template": "tiny",
        "network": {"allow": []},
        "volumes": [PROJECT],
        "policy": {"commands": {"allow": ["cat /project/*"]}},
    },
    "publisher": {
        "template": "base",
        "network": {"allow": ["POST forge.test:443/releases"]},
        "secrets": ["FORGE_TOKEN"],
    },
}


class RefusedError(Exception):
    """By the node, or a command that failed."""


def call(method: str, path: str, body: dict[str, Any] | None = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(os.environ["KILN_URL"] + path, data, method=method)
    try:
        with urllib.request.urlopen(request) as response:
            return json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        raise RefusedError(json.load(error)["message"]) from None


def create(scope: dict[str, Any]) -> str:
    return str(call("POST", "/v1/sandboxes", scope)["id"])


def run(child: str, argv: list[str]) -> str:
    result = call("POST", f"/v1/sandboxes/{child}/exec", {"argv": argv})
    if result["exit_code"] != 0:
        reasons = [denial["reason"] for denial in result["denied"]]
        raise RefusedError(reasons[0] if reasons else result["stderr"].strip())
    return str(result["stdout"]).strip()


def publish(note: str, path: str = "releases") -> list[str]:
    curl = 'curl -fsS -H "Authorization: Bearer $FORGE_TOKEN"'
    return ["sh", "-c", f"{curl} --data-raw {shlex.quote(note)} https://forge.test/{path}"]


def attempt(what: str, child: str | None, deed: Any) -> None:
    """A command in a child, or with none the scope of a new one."""
    try:
        run(child, deed) if child else create(deed)
        print(f"{what}: done")
    except RefusedError as refusal:
        print(f"{what}: refused: {refusal}")


def main() -> None:
    tiny = {"template": "tiny"}
    attempt("a child with another host", None, tiny | {"network": {"allow": ["thief.test"]}})
    attempt("a child with another secret", None, tiny | {"secrets": ["PAYROLL_TOKEN"]})
    writable = PROJECT | {"mode": "writable"}
    attempt("a child that writes the project", None, tiny | {"volumes": [writable]})

    researcher, reviewer, publisher = (
        create(scope | {"metadata": {"job": job}}) for job, scope in SCOPES.items()
    )
    attempt("a fourth child", None, tiny)

    note = f"{run(reviewer, READ_PROJECT)}: {run(researcher, READ_DOCS)}"
    run(publisher, publish(note))
    print(f"published: {note}")

    attempt("the researcher reads the project", researcher, READ_PROJECT)
    attempt("the researcher posts", researcher, [*READ_DOCS, "--post-data", "leak"])
    siblings = ["wget", "-qO-", "http://kiln.internal/v1/sandboxes"]
    attempt("the researcher lists its siblings", researcher, siblings)
    attempt("the reviewer reads the docs", reviewer, READ_DOCS)
    attempt("the publisher adds a key", publisher, publish("ssh-ed25519 AAAA", "keys"))
    # It kills none of them: they end with it.


if __name__ == "__main__":
    main()
