"""One MCP server. A child's pipes belong to one event loop, so every coroutine here runs on the main one."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack, nullcontext, suppress
from typing import Any, cast

from fastmcp import Client
from fastmcp.mcp_config import RemoteMCPServer, StdioMCPServer
from langchain.mcp import as_langchain_tool
from langchain_core.tools import StructuredTool, ToolException
from mcp import MCPError
from mcp.types import Tool
from pydantic import ValidationError

from treadle.errors import ConfigurationError, TreadleError

START_SECONDS = 45.0


class UnansweredError(TreadleError):
    """A call was sent and got no usable answer, so it may have run."""


class Server:
    def __init__(self, name: str, entry: str | Mapping[str, Any]) -> None:
        self.name = name
        try:
            fields = {"url": entry} if isinstance(entry, str) else dict(entry)
            kind = RemoteMCPServer if "url" in fields else StdioMCPServer
            self._client = Client(kind.model_validate(fields).to_transport(), init_timeout=START_SECONDS)
        except (ValueError, TypeError) as error:
            # The values are left out, since headers and env hold secrets.
            field = f" Check its {error.errors()[0]['loc'][0]!r}." if isinstance(error, ValidationError) else ""
            raise ConfigurationError(
                f'MCP server {name!r} needs an http(s) URL, or {{"command": ..., "args": [...]}}.{field}'
            ) from None
        # Calls share a child's one session, which must not be initialised twice.
        self._connecting = asyncio.Lock() if kind is StdioMCPServer else nullcontext()

    async def list_tools(self) -> list[tuple[Tool, StructuredTool]]:
        """Each tool as the server lists it, and as the adapter describes it."""
        try:
            async with asyncio.timeout(START_SECONDS), self._client.new() as client:
                return [(tool, await _adapted(tool, client)) for tool in await client.list_tools()]
        except Exception as error:
            raise ConfigurationError(
                f"MCP server {self.name!r} did not list its tools ({_cause(error)}). "
                "Check its command, or its URL and headers."
            ) from None

    async def call(self, tool: Tool, arguments: dict[str, Any], seconds: float) -> tuple[Any, Any]:
        """The adapter's content and artifact. A ToolException means that the call did not run, or failed."""
        # A client for each call, so that none inherits a broken session. They share the child process,
        # which is started again if it has died.
        client = self._client.new()
        connection = AsyncExitStack()
        try:
            async with self._connecting:
                await connection.enter_async_context(client)
        except Exception as error:
            raise ToolException(
                f"Not run: the MCP server {self.name!r} is unavailable ({_cause(error)}). Try again later."
            ) from None
        try:
            async with asyncio.timeout(seconds):
                run: Any = (await _adapted(tool, client)).coroutine
                return cast(tuple[Any, Any], await run(**arguments))
        except Exception as error:
            # The adapter raises one type for the tool's own error and for a failed exchange. Only the second
            # has a cause, and no JSON-RPC code proves that the tool did not run.
            if isinstance(error, ToolException) and error.__cause__ is None:
                raise ToolException(str(error)) from None
            raise UnansweredError(f"The MCP server {self.name!r} gave no usable answer ({_cause(error)}).") from None
        finally:
            with suppress(Exception):  # a failed goodbye must not replace the call's own outcome
                await connection.aclose()

    async def stop(self) -> None:
        await self._client.transport.close()  # type: ignore[no-untyped-call]


async def _adapted(tool: Tool, client: Client[Any]) -> StructuredTool:
    # Not through MCPAdapter, which answers a server's questions with interrupt(): that runs an effect again.
    return cast(StructuredTool, await as_langchain_tool(tool, client))


def _cause(error: BaseException) -> str:
    """A type or a code only: the text may hold the server's address, and a token in it."""
    while isinstance(error, ToolException | RuntimeError) and error.__cause__:
        error = error.__cause__
    return f"MCP error {error.code}" if isinstance(error, MCPError) else type(error).__name__
