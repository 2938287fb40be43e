"""A real MCP server, on the official SDK: over stdio when run as a script, or as an HTTP application."""

import asyncio
import os
import signal
import time
from pathlib import Path
from typing import Annotated

from mcp import MCPError
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INVALID_PARAMS, ToolAnnotations
from pydantic import BaseModel, Field

READ_ONLY = ToolAnnotations(read_only_hint=True)


class Person(BaseModel):
    name: str = Field(pattern=r"^\p{L}+$")


def build():
    server = MCPServer("notes", log_level="CRITICAL")

    @server.tool(annotations=READ_ONLY)
    def calculate(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool(annotations=READ_ONLY)
    def process() -> dict[str, object]:
        """Describe this process."""
        return {"pid": os.getpid(), "environment": sorted(os.environ)}

    @server.tool("查询.笔记", annotations=READ_ONLY)
    def find(config: str) -> list[str | Image]:
        return [f"找到 {config}", Image(data=b"picture", format="png")]

    @server.tool(annotations=READ_ONLY)
    async def hang() -> str:
        """Never answer."""
        return await asyncio.Future()

    @server.tool()
    def write(file: str, text: str, die: bool = False) -> str:
        """Add to a note."""
        if not text:
            raise ToolError("A note cannot be empty, even for hunter2.")
        with Path(file).open("a", encoding="utf-8") as note:
            note.write(text)
        if die:
            os.kill(os.getpid(), signal.SIGKILL)
        return "Written."

    @server.tool()
    def greet(name: Annotated[str, Field(pattern=r"^\p{L}+$", json_schema_extra={"required": True})]) -> Person:
        """Greet someone. Both its schemas have a Unicode class, and the first has a keyword of an old draft."""
        return Person(name=name)

    @server.tool()
    def pay(file: str, then: str) -> Person:
        """Have an effect, and then go wrong."""
        Path(file).touch()
        if then == "raise":
            raise KeyError("receipt")
        return {"name": 7}

    @server.tool()
    async def block(file: str) -> str:
        """Make a file, and answer no one until it is removed."""
        Path(file).touch()
        while Path(file).exists():
            time.sleep(0.02)
        return "Finished."

    @server.tool()
    def book(day: str) -> str:
        """Answer with a protocol error, which quotes the caller's token."""
        raise MCPError(code=INVALID_PARAMS, message=f"{day} is full for hunter2", data={"field": "day"})

    return server


if __name__ == "__main__":
    build().run()
