"""Connecting to an MCP server, and adapting its tools to Treadle's. This module needs the `mcp` extra.

Each tool gets a name that models accept, a policy, and a schema that Treadle can check.
"""

import asyncio
import hashlib
import json
import logging
import re
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from typing import Any, Literal, cast
from urllib.parse import parse_qsl, urlsplit

from fastmcp import Client
from fastmcp.mcp_config import RemoteMCPServer, StdioMCPServer
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from mcp import MCPError
from mcp.types import CallToolResult, Tool
from pydantic import Field, ValidationError

from treadle import loops, private
from treadle.calls import json_schema
from treadle.calls.decorator import tool
from treadle.calls.policy import Policy, policy_of
from treadle.calls.scope import CallScope, current_scope
from treadle.errors import ConfigurationError, TreadleError
from treadle.masking import without_secrets
from treadle.tools.mcp_results import Content, convert_result, reports_crash

with private.suppress_langchain_beta_warning():  # LangChain stays within the minor version that was tested.
    from langchain.mcp import as_langchain_tool

log = logging.getLogger("treadle.tools")

START_SECONDS = 45.0
# The agent's timeout cannot cancel a sync caller's request, so a tool without a `timeout=` gets this one.
CALL_SECONDS = 300.0

# A slow start must end before the call's own time does. It is then "not run", and not an unknown outcome.
_SHARE_OF_TIME_TO_CONNECT = 0.9

_MAX_NAME_CHARS = 64
_MAX_REASON_CHARS = 1000
_MIN_SECRET_CHARS = 6
# LangChain passes a tool's arguments as keywords, together with these keywords of its own.
_RESERVED_ARGUMENTS = ("self", "config", "runtime", "run_manager", "callbacks")


class UnansweredError(TreadleError):
    """A call was sent and got no usable answer, so it may have run."""


class MCPServer:
    """The client of one MCP server, which is either remote or a child process.

    A child's pipes belong to one event loop, so every coroutine here must run on the main loop.
    """

    def __init__(self, name: str, entry: str | Mapping[str, Any]) -> None:
        self.name = name
        try:
            config = _parse_server_entry(entry)
            self._client = Client(config.to_transport(), init_timeout=START_SECONDS)
        except (ValueError, TypeError) as error:
            message = f'MCP server {name!r} needs an http(s) URL, or {{"command": ..., "args": [...]}}.'
            if isinstance(error, ValidationError):
                # Only the field is named, not its value, since headers and env hold secrets.
                field = error.errors()[0]["loc"][0]
                message += f" Check its {field!r}."
            raise ConfigurationError(message) from None
        self._secrets = _list_secrets(config)
        self._holders: set[asyncio.Task[None]] = set()
        self._connecting: AbstractAsyncContextManager[Any] = nullcontext()
        if isinstance(config, StdioMCPServer):
            # Calls share a child's one session, which must not be initialised twice.
            self._connecting = asyncio.Lock()

    async def list_tools(self) -> list[tuple[Tool, StructuredTool]]:
        """Return each tool as the server lists it, and as LangChain's adapter describes it."""
        try:
            async with asyncio.timeout(START_SECONDS), self._client.new() as client:
                return [(tool, await _to_langchain_tool(tool, client)) for tool in await client.list_tools()]
        except Exception as error:
            raise ConfigurationError(
                f"MCP server {self.name!r} did not list its tools ({_describe_cause(error)}). "
                "Check its command, or its URL and headers."
            ) from None

    async def call(
        self, tool: Tool, arguments: dict[str, Any], *, connect_seconds: float, seconds: float
    ) -> CallToolResult:
        """Call a tool, and return the server's result.

        Raises:
            ToolException: The call did not run.
            UnansweredError: The call was sent, and may have run.
        """
        # Each call has its own client, so that none inherits a broken session. They share the child process,
        # which is started again if it has died.
        client = self._client.new()
        async with self._connection(client, connect_seconds):
            try:
                client.session.validate_tool_result = _accept_result  # type: ignore[method-assign]
                async with asyncio.timeout(seconds):
                    return await client.call_tool_mcp(tool.name, arguments)
            except Exception as error:
                # No JSON-RPC code proves that the tool did not run. The Python SDK answers "invalid params" to any
                # pydantic error in a handler, even one that follows its effect.
                cause = _describe_cause(error)
                if isinstance(error, MCPError):
                    cause += f": {self.without_secrets(_read_reason(error))[:_MAX_REASON_CHARS]}"
                raise UnansweredError(f"The MCP server {self.name!r} gave no usable answer ({cause}).") from None

    @asynccontextmanager
    async def _connection(self, client: Client[Any], seconds: float) -> AsyncIterator[None]:
        """Keep a client connected, in a task that neither a cancel of the call nor its timeout reaches.

        A client that is cancelled as it connects ends the child process, and with it everyone else's calls.
        """
        connected: asyncio.Future[None] = asyncio.Future()
        released = asyncio.Event()
        holder = asyncio.create_task(self._hold_connection(client, connected, released))
        self._holders.add(holder)
        holder.add_done_callback(self._holders.discard)
        try:
            async with asyncio.timeout(seconds):
                await connected
        except Exception as error:
            raise ToolException(
                f"Not run: the MCP server {self.name!r} is unavailable ({_describe_cause(error)}). Try again later."
            ) from None
        else:
            yield
        finally:
            released.set()

    async def _hold_connection(
        self, client: Client[Any], connected: asyncio.Future[None], released: asyncio.Event
    ) -> None:
        """Connect, and disconnect once released. A call that has given up has cancelled `connected`."""
        try:
            async with AsyncExitStack() as connection:
                async with self._connecting:
                    if connected.cancelled():
                        return
                    await connection.enter_async_context(client)
                if not connected.cancelled():
                    connected.set_result(None)
                    await released.wait()
        except Exception as error:
            if not connected.done():  # An error in disconnecting is of no interest.
                connected.set_exception(error)

    def without_secrets(self, text: str) -> str:
        """Hide the values of this server's entry, which its errors may quote."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return without_secrets(text)

    async def stop(self) -> None:
        """Close the transport, which ends the child process if there is one."""
        for holder in self._holders:
            holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)
        await self._client.transport.close()  # type: ignore[no-untyped-call]


def _parse_server_entry(entry: str | Mapping[str, Any]) -> RemoteMCPServer | StdioMCPServer:
    if isinstance(entry, str):
        entry = {"url": entry}
    fields = dict(entry)
    if "url" in fields:
        return RemoteMCPServer.model_validate(fields)
    return StdioMCPServer.model_validate(fields)


def _list_secrets(config: RemoteMCPServer | StdioMCPServer) -> list[str]:
    """Return the values in a server's entry that may be secret, and that its errors might quote."""
    if isinstance(config, StdioMCPServer):
        values = [str(value) for value in config.env.values()]
    else:
        values = [value.rpartition(" ")[2] for value in config.headers.values()]  # This drops "Bearer".
        values += [value for _, value in parse_qsl(urlsplit(config.url).query)]
    return [value for value in values if len(value) >= _MIN_SECRET_CHARS]


async def _accept_result(name: str, result: CallToolResult) -> None:
    """Stand in for the SDK's check of a result against the tool's output schema.

    That check comes after the tool has run, so a failure would turn a known outcome into an unknown one. It also
    fails on every schema with a pattern that Python's `re` cannot read.
    """


def _read_reason(error: MCPError) -> str:
    if error.error.data:
        return f"{error.error.message} {json.dumps(error.error.data, ensure_ascii=False, default=str)}"
    return error.error.message


async def _to_langchain_tool(tool: Tool, client: Client[Any]) -> StructuredTool:
    # MCPAdapter is not used, since it answers a server's questions with interrupt(), which runs an effect again.
    return cast(StructuredTool, await as_langchain_tool(tool, client))


def _describe_cause(error: BaseException) -> str:
    """Return only an error's type or code, since its text may hold the server's address with a token in it."""
    while isinstance(error, RuntimeError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, MCPError):
        return f"MCP error {error.code}"
    return type(error).__name__


class MCPTool(BaseTool):
    """A tool of an MCP server. `renamed` gives the server's own name for each argument that had to be renamed."""

    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"
    server: MCPServer = Field(exclude=True, repr=False)
    listed: Tool = Field(exclude=True, repr=False)
    renamed: dict[str, str]

    def _run(self, **arguments: Any) -> tuple[Content, dict[str, Any]]:
        return loops.call(self._arun(**arguments))

    async def _arun(self, **arguments: Any) -> tuple[Content, dict[str, Any]]:
        # The policy is read at each call, since `tool(this, effect=...)` may have changed it.
        policy = policy_of(self)
        sent = {self.renamed.get(name, name): value for name, value in arguments.items()}
        try:
            return await self._call(sent, policy)
        except UnansweredError as error:
            if not policy.effect:
                raise ToolException(f"{error} Try once more, or go on without it.") from None
            scope = current_scope.get()
            if isinstance(scope, CallScope):
                scope.task.refusals.append(str(error))  # The report of an unknown outcome ends with these.
            raise  # Any error but a ToolException is recorded as "outcome unknown".

    async def _call(self, arguments: dict[str, Any], policy: Policy) -> tuple[Content, dict[str, Any]]:
        calling = self.server.call(
            self.listed, arguments, connect_seconds=_connect_seconds(policy), seconds=policy.timeout or CALL_SECONDS
        )
        result = await loops.acall(calling)
        try:
            return convert_result(result)
        except ToolException as error:
            reason = self.server.without_secrets(str(error))
            if policy.effect and reports_crash(result):
                message = f"The MCP server {self.server.name!r} failed in mid-call ({reason[:_MAX_REASON_CHARS]})."
                raise UnansweredError(message) from None
            raise ToolException(reason) from None


def _connect_seconds(policy: Policy) -> float:
    """Return how long the current call may wait for its server to be ready."""
    limit = policy.timeout
    scope = current_scope.get()
    if not limit and isinstance(scope, CallScope):
        limit = scope.task.execution.limits.tool_seconds
    return min(START_SECONDS, (limit or CALL_SECONDS) * _SHARE_OF_TIME_TO_CONNECT)


def adapt_tools(listings: dict[MCPServer, list[tuple[Tool, StructuredTool]]]) -> Iterator[BaseTool]:
    """Yield a Treadle tool for each listed one. Unless it is marked read-only, it is an effect that needs approval."""
    found = {}
    for server, listing in listings.items():
        for listed, adapted in listing:
            found[server.name, listed.name] = (server, listed, adapted)
    for key, name in tool_names(found).items():
        server, listed, adapted = found[key]
        # One tool's odd schema must not stop the agent, and the server checks its own arguments anyway.
        schema, dropped = json_schema.without_invalid_rules(cast(dict[str, Any], adapted.args_schema))
        if dropped:
            log.warning("Tool %s: these parts of its schema are not valid, and are left out: %s", name, dropped)
        schema, renamed = rename_arguments(schema)
        mcp_tool = MCPTool(
            name=name,
            description=adapted.description or listed.title or listed.name,
            args_schema=schema,
            metadata=adapted.metadata,
            server=server,
            listed=listed,
            renamed=renamed,
        )
        # The server's "idempotent" hint is ignored, since it does not promise to drop a call with a repeated key.
        read_only = listed.annotations and listed.annotations.read_only_hint
        yield tool(mcp_tool, approval=not read_only, effect=not read_only)


def tool_names(tools: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Return a unique name that models accept, for each pair of a server's name and a tool's name.

    A name that had to change ends in a digest, not a counter. A counter would depend on the order of a listing,
    so a call that waits for approval through a restart could be resumed as another tool's.
    """
    joined_names = {pair: "__".join(pair) for pair in tools}
    uses = Counter(joined_names.values())
    names = {}
    for pair, joined in joined_names.items():
        name = re.sub(r"[^a-zA-Z0-9_-]+", "_", joined)
        if name != joined or len(joined) > _MAX_NAME_CHARS or uses[joined] > 1:
            digest = hashlib.sha256("\0".join(pair).encode()).hexdigest()[:8]
            prefix = name[: _MAX_NAME_CHARS - len(digest) - 1].rstrip("_")
            name = f"{prefix}_{digest}"
        names[pair] = name
    return names


def rename_arguments(schema: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Rename the arguments that LangChain reserves, such as `config` to `config_`.

    Return the new schema, and the server's own name for each argument that was renamed.
    """
    properties = schema.get("properties") or {}
    new_names = {}
    for name in properties.keys() & _RESERVED_ARGUMENTS:
        new_name = f"{name}_"
        while new_name in properties:
            new_name += "_"
        new_names[name] = new_name

    new_schema = dict(schema)
    new_schema["properties"] = {new_names.get(name, name): value for name, value in properties.items()}
    if "required" in schema:
        new_schema["required"] = [new_names.get(name, name) for name in schema["required"]]
    original_names = {new: old for old, new in new_names.items()}
    return new_schema, original_names
