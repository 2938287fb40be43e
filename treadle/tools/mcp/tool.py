"""A server's tool as one of Treadle's: a legal name, a policy, and a result that a text model can take."""

import json
from collections.abc import Iterator
from typing import Any, Literal, cast

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from mcp.types import Tool
from pydantic import Field

from treadle import loops
from treadle.tools.mcp.names import rename_arguments, tool_names
from treadle.tools.mcp.server import Server, UnansweredError
from treadle.tools.policy import policy_of, tool

# The agent's timeout cannot cancel a sync caller's request, so one without a `timeout=` ends here.
CALL_SECONDS = 300.0


class MCPTool(BaseTool):
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"
    server: Server = Field(exclude=True, repr=False)
    listed: Tool = Field(exclude=True, repr=False)
    renamed: dict[str, str]

    def _run(self, **arguments: Any) -> tuple[str, dict[str, Any]]:
        return loops.call(self._arun(**arguments))

    async def _arun(self, **arguments: Any) -> tuple[str, dict[str, Any]]:
        policy = policy_of(self)  # read now, since `tool(this, effect=...)` may have changed it
        sent = {self.renamed.get(name, name): value for name, value in arguments.items()}
        try:
            blocks, artifact = await loops.acall(self.server.call(self.listed, sent, policy.timeout or CALL_SECONDS))
        except UnansweredError as error:
            if policy.effect:
                raise  # anything but a ToolException is recorded as "outcome unknown"
            raise ToolException(f"{error} Try once more, or go on without it.") from None
        return _result(blocks, artifact["structured_content"] if artifact else None)


def adapt(listings: dict[Server, list[tuple[Tool, StructuredTool]]]) -> Iterator[BaseTool]:
    found = {
        (server.name, listed.name): (server, listed, adapted)
        for server, listing in listings.items()
        for listed, adapted in listing
    }
    for key, name in tool_names(found).items():
        server, listed, adapted = found[key]
        schema, renamed = rename_arguments(cast(dict[str, Any], adapted.args_schema))
        made = MCPTool(
            name=name,
            description=adapted.description or listed.title or listed.name,
            args_schema=schema,
            metadata=adapted.metadata,
            server=server,
            listed=listed,
            renamed=renamed,
        )
        # The hint that a tool is idempotent is not taken up: it promises no dropping of a repeated key.
        writes = not (listed.annotations and listed.annotations.read_only_hint)
        yield tool(made, approval=writes, effect=writes)


def _result(blocks: list[dict[str, Any]], structured: Any) -> tuple[str, dict[str, Any]]:
    """Images and files go to the application alone: DeepSeek refuses a request that holds one."""
    files = [block for block in blocks if block["type"] != "text"]
    lines = [block["text"] for block in blocks if block["type"] == "text"]
    if not lines and structured is not None:
        lines.append(json.dumps(structured, ensure_ascii=False))
    lines += [f"[{file['type']}: {file.get('url') or file.get('mime_type') or 'data'}, not shown]" for file in files]
    return "\n".join(lines) or "Done.", {"structured_content": structured, "files": files}
