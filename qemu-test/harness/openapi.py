"""docs/openapi.yaml, and a client whose every request and reply must agree with it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml
from jsonschema import Draft202012Validator

from harness.base import Json
from harness.client import NDJSON, Client

DESCRIPTION: Json = yaml.safe_load((Path(__file__).parents[2] / "docs/openapi.yaml").read_text())


def strict(node: Any) -> Any:
    """With references resolved, and no room for a field that is not described."""
    if isinstance(node, list):
        return [strict(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        return strict(DESCRIPTION["components"][kind][name])
    closed = {"additionalProperties": False} if "properties" in node else {}
    return closed | {key: strict(value) for key, value in node.items()}


def operations() -> Iterator[Json]:
    for path, item in strict(DESCRIPTION["paths"]).items():
        for method in item.keys() - {"parameters", "description"}:
            parameters = item.get("parameters", []) + item[method].get("parameters", [])
            yield item[method] | {"path": path, "method": method.upper(), "parameters": parameters}


OPERATIONS = {operation["operationId"]: operation for operation in operations()}


def parameters_in(operation: Json, place: str) -> set[str]:
    return {each["name"] for each in operation["parameters"] if each["in"] == place}


def check(content: Json, value: Any) -> None:
    Draft202012Validator(content["schema"]).validate(value)


class DescribedClient:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.succeeded: set[str] = set()

    def __call__(
        self,
        name: str,
        body: Json | bytes = b"",
        headers: dict[str, str] | None = None,
        /,
        **parameters: Any,
    ) -> Any:
        """Returns the reply's JSON, an iterator over its lines, or its bytes."""
        operation = OPERATIONS[name]
        in_path = parameters_in(operation, "path")
        query = {key: value for key, value in parameters.items() if key not in in_path}
        assert query.keys() <= parameters_in(operation, "query")
        if not isinstance(body, bytes):
            check(operation["requestBody"]["content"]["application/json"], body)
            body = json.dumps(body).encode()
        target = operation["path"].format(**parameters) + (f"?{urlencode(query)}" if query else "")
        length = {"Content-Length": str(len(body))}
        self.client.send(operation["method"], target, length | (headers or {}), body)

        response = self.client.begin_response()
        replies = operation["responses"]
        if response.status < 300:
            self.succeeded.add(name)
            assert str(response.status) in replies or len(replies) == 1
        contents = replies.get(str(response.status), replies["default"]).get("content")
        if not contents or "*/*" in contents:
            return response.read()
        kind = response.headers.get_content_type()
        if kind == NDJSON:
            return (self._checked(contents[kind], line) for line in response)
        data = response.read()
        return self._checked(contents[kind], data) if "schema" in contents[kind] else data

    @staticmethod
    def _checked(content: Json, text: bytes) -> Any:
        value = json.loads(text)
        check(content, value)
        return value
