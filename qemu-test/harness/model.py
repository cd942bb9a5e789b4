"""`kiln mcp`, as a model has it: through the official SDK's client."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client
from mcp.types import CallToolResult, ImageContent, TextContent

from harness.certs import Identity
from harness.node import Node


@dataclass
class Told:
    text: str
    failed: bool
    images: list[ImageContent]


class Model:
    def __init__(self, portal: BlockingPortal, client: Client) -> None:
        self.portal, self.client = portal, client
        self.progress: list[str | None] = []

    async def call(self, tool: str, arguments: dict[str, Any]) -> Told:
        async def note(progress: float, total: float | None, message: str | None) -> None:
            del progress, total
            self.progress.append(message)

        result: CallToolResult = await self.client.call_tool(
            tool, arguments, progress_callback=note
        )
        text = "".join(block.text for block in result.content if isinstance(block, TextContent))
        images = [block for block in result.content if isinstance(block, ImageContent)]
        return Told(text, result.is_error, images)

    def tries(self, tool: str, /, **arguments: Any) -> Told:
        told: Told = self.portal.call(self.call, tool, arguments)
        return told

    def does(self, tool: str, /, **arguments: Any) -> str:
        told = self.tries(tool, **arguments)
        assert not told.failed, told.text
        return told.text

    def fails(self, tool: str, /, **arguments: Any) -> str:
        told = self.tries(tool, **arguments)
        assert told.failed, told.text
        return told.text


def variables_of(node: Node, identity: Identity) -> dict[str, str]:
    mine = {"KILN_CERT": str(identity.cert), "KILN_KEY": str(identity.key)}
    return node.lab.env | node.variables() | mine


@contextmanager
def model(
    node: Node, identity: Identity, *options: str | Path, mode: str = "auto"
) -> Iterator[Model]:
    server = StdioServerParameters(
        command=str(node.lab.kiln),
        args=["mcp", *map(str, options)],
        env=variables_of(node, identity),
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(stdio_client(server), mode=mode)) as client,
    ):
        yield Model(portal, client)
