"""Turning an MCP tool's result into LangChain's content and artifact. This module needs the `mcp` extra.

LangChain's adapter is not used for this, since it refuses a whole result that has audio in it.
"""

import base64
import json
import re
from contextlib import suppress
from typing import Any

from langchain_core.tools import ToolException
from mcp.types import (
    AudioContent,
    CallToolResult,
    ContentBlock,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

Block = dict[str, Any]
Content = str | list[Block]

# MCP has one flag for a tool that refused and for one that crashed. Only the SDKs' wording tells them apart.
_CRASH_PATTERNS = (
    r"(Error executing tool \S+: )*Error executing tool \S+$",  # The Python SDK gives a reason only for a refusal.
    r"Error calling tool '",  # FastMCP, for any exception but a ToolError.
    r"Upstream request timed out",  # FastMCP, for a timeout within the tool.
    r"(MCP error -\d+: )?Output validation error",  # The tool has run, and its own server refused the result.
)


def convert_result(result: CallToolResult) -> tuple[Content, dict[str, Any]]:
    """Return the content for the model, and the artifact. The content is a string unless it has an image.

    Raises:
        ToolException: The tool reported a failure.
    """
    blocks = [_convert_block(block) for block in result.content]
    files = [block for block in blocks if block["type"] != "text"]
    structured = result.structured_content

    lines = [block["text"] for block in blocks if block["type"] == "text"]
    if structured is not None and not _is_spelt_out(structured, lines):
        lines.append(json.dumps(structured, ensure_ascii=False))
    images = []
    for file in files:
        # A linked image stays a link, since it may be on the server's own disk or network.
        if file["type"] == "image" and "base64" in file and not result.is_error:
            images.append(file)
        else:
            lines.append(_describe_file(file))
    text = "\n".join(lines)

    if result.is_error:
        raise ToolException(text or "The tool failed, and gave no reason.")
    artifact = {"structured_content": structured, "files": files}
    if not images:
        return text or "Done.", artifact
    if not text:
        return images, artifact
    return [{"type": "text", "text": text}, *images], artifact


def reports_crash(result: CallToolResult) -> bool:
    """Return whether an error result is the server's report of a crash, which may have come after the tool's effect."""
    texts = [block.text for block in result.content if isinstance(block, TextContent)]
    return any(re.match(pattern, text) for pattern in _CRASH_PATTERNS for text in texts)


def _convert_block(block: ContentBlock) -> Block:
    """Return one of LangChain's standard content blocks."""
    if isinstance(block, TextContent):
        return {"type": "text", "text": block.text}
    if isinstance(block, ImageContent | AudioContent):
        return {"type": block.type, "base64": block.data, "mime_type": block.mime_type}
    if isinstance(block, ResourceLink):
        return _file_block(block.mime_type, url=str(block.uri))
    if isinstance(block.resource, TextResourceContents):
        return {"type": "text", "text": block.resource.text}
    return _file_block(block.resource.mime_type, base64=block.resource.blob)


def _file_block(mime_type: str | None, **source: str) -> Block:
    if not mime_type:
        return {"type": "file", **source}
    if mime_type.startswith("image/"):
        return {"type": "image", "mime_type": mime_type, **source}
    return {"type": "file", "mime_type": mime_type, **source}


def _describe_file(file: Block) -> str:
    """Return a file's own text if it is a text file, or else a note that it is there."""
    mime_type = file.get("mime_type", "")
    if "base64" in file and mime_type.startswith(("text/", "application/json")):
        with suppress(ValueError):
            return base64.b64decode(file["base64"]).decode()
    label = file.get("url") or mime_type or "data"
    return f"[{file['type']}: {label}, not shown]"


def _is_spelt_out(structured: Any, texts: list[str]) -> bool:
    """Return whether the text blocks only say again what the structured content does, as MCP advises servers to."""
    if not texts:
        return False
    forms = [structured]
    if isinstance(structured, dict) and structured.keys() == {"result"}:
        forms.append(structured["result"])  # The SDKs wrap a value that is not an object, and give a list item by item.
    values = [_parse_json(text) for text in texts]
    return any(form in (texts, values, *texts, *values) for form in forms)


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
