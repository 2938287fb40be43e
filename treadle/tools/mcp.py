"""`mcp_tools`, which loads the tools of MCP servers.

This module can be imported without the `mcp` extra. Whatever needs the extra is in `mcp_adapter`.
"""

import asyncio
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from langchain_core.tools import BaseTool

from treadle import loops
from treadle.errors import ConfigurationError

if TYPE_CHECKING:
    from treadle.tools.mcp_adapter import MCPServer

Servers = Mapping[str, str | Mapping[str, Any]]


class MCPTools(list[BaseTool]):
    """A list of tools that can stop the servers it started. A later call starts its server again."""

    def __init__(self, tools: Iterable[BaseTool], servers: "list[MCPServer]") -> None:
        super().__init__(tools)
        self._servers = servers

    def close(self) -> None:
        """Stop the servers."""
        loops.call(self.aclose())

    async def aclose(self) -> None:
        """Stop the servers, without blocking the event loop."""
        for server in self._servers:
            await loops.acall(server.stop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def mcp_tools(servers: Servers) -> MCPTools:
    """Connect to MCP servers and list their tools, each named `server__tool`.

    A tool that its server does not mark read-only is an effect, and asks for approval.

    Args:
        servers: By a name of your choice: a URL, `{"url": ..., "headers": ...}` or
            `{"command": ..., "args": ..., "env": ...}`, as in the usual `mcpServers` file.
    """
    return loops.call(_discover_tools(_build_servers(servers)))


async def amcp_tools(servers: Servers) -> MCPTools:
    """Do what `mcp_tools` does, without blocking the event loop."""
    built = await asyncio.to_thread(_build_servers, servers)
    return await loops.acall(_discover_tools(built))


def _build_servers(servers: Servers) -> "list[MCPServer]":
    """Import the adapter, and build a client for each server.

    The import takes a second, so this must not run on the main event loop, where it would stall every run.
    """
    try:
        from treadle.tools.mcp_adapter import MCPServer
    except ImportError as error:
        raise ConfigurationError("MCP needs Treadle's `mcp` extra: pip install 'treadle[mcp]'") from error
    if not isinstance(servers, Mapping):
        raise ConfigurationError('Give each MCP server a name: mcp_tools({"docs": "https://example.com/mcp"}).')
    named: Any = servers.get("mcpServers", servers)
    return [MCPServer(name, entry) for name, entry in named.items()]


async def _discover_tools(servers: "list[MCPServer]") -> MCPTools:
    from treadle.tools.mcp_adapter import adapt_tools

    found = MCPTools([], servers)
    try:
        listings = {server: await server.list_tools() for server in servers}
        found.extend(adapt_tools(listings))
    except BaseException:
        await found.aclose()
        raise
    return found
