"""The tools of MCP servers, through LangChain's adapter. Only this module can be imported without the `mcp` extra."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from langchain_core._api import suppress_langchain_beta_warning
from langchain_core.tools import BaseTool

from treadle import loops
from treadle.errors import ConfigurationError

if TYPE_CHECKING:
    from treadle.tools.mcp.server import Server

Servers = Mapping[str, str | Mapping[str, Any]]


class MCPTools(list[BaseTool]):
    """A list of tools that can stop the servers it started. A later call starts its server again."""

    def __init__(self, tools: Iterable[BaseTool], servers: "list[Server]") -> None:
        super().__init__(tools)
        self._servers = servers

    def close(self) -> None:
        loops.call(self.aclose())

    async def aclose(self) -> None:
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
    return loops.call(_discover(_prepare(servers)))


async def amcp_tools(servers: Servers) -> MCPTools:
    """`mcp_tools`, without blocking the event loop."""
    return await loops.acall(_discover(await asyncio.to_thread(_prepare, servers)))


def _prepare(servers: Servers) -> "list[Server]":
    """Apart from `_discover`, since the import takes a second, which would stall every run on the main loop."""
    try:
        with suppress_langchain_beta_warning():  # LangChain's version is pinned, so the adapter cannot change
            from treadle.tools.mcp.server import Server
    except ImportError as error:
        raise ConfigurationError("MCP needs Treadle's `mcp` extra: pip install 'treadle[mcp]'") from error
    if not isinstance(servers, Mapping):
        raise ConfigurationError('Give each MCP server a name: mcp_tools({"docs": "https://example.com/mcp"}).')
    named: Any = servers.get("mcpServers", servers)
    return [Server(name, entry) for name, entry in named.items()]


async def _discover(servers: "list[Server]") -> MCPTools:
    from treadle.tools.mcp.tool import adapt

    found = MCPTools([], servers)
    try:
        found += adapt({server: await server.list_tools() for server in servers})
    except BaseException:
        await found.aclose()
        raise
    return found
