"""The content blocks that carry a file: inline, in any client's form, or as a reference to a stored one."""

import base64
import copy
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from treadle.attachments import limits
from treadle.store.attachments import AttachmentInfo

REFERENCE = "attachment"
"""The key of a block that holds a stored file's `id`, `name`, `media_type` and `size`."""
_INLINE = "inline"

_FILE_BLOCKS = ("image", "image_url", "file")
# These are the forms of Agent Chat UI, LangChain, OpenAI and Anthropic.
_BASE64_PATHS = (("data",), ("base64",), ("source", "data"))
_URL_PATHS = (("url",), ("image_url",), ("image_url", "url"), ("file", "file_data"))
_NAME_PATHS = (
    ("metadata", "filename"),
    ("metadata", "name"),
    ("filename",),
    ("extras", "filename"),
    ("file", "filename"),
)
_TYPE_KEYS = ("mimeType", "mime_type", "media_type")
_DATA_URL = re.compile(r"data:([^;,]{0,200});base64,")


@dataclass(frozen=True)
class InlineFile:
    """A file that a block holds as base64. `path` leads to it within the block."""

    name: str
    media_type: str
    encoded: str
    path: tuple[str, ...]


def _text_at(block: Any, path: tuple[str, ...]) -> str:
    for key in path:
        if not isinstance(block, dict):
            return ""
        block = block.get(key)
    if isinstance(block, str):
        return block
    return ""


def is_file(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _FILE_BLOCKS


def id_of(block: Any) -> str:
    """Return the id of the stored file that a block refers to, or an empty string."""
    if not is_file(block):
        return ""
    return _text_at(block, (REFERENCE, "id"))


def came_inline(block: dict[str, Any]) -> bool:
    """Return whether the file that a block refers to was in the block when a client first sent it."""
    return block[REFERENCE].get(_INLINE) is True


def references_in(messages: Iterable[BaseMessage]) -> list[Any]:
    """List the blocks of the user's messages that refer to stored files, in order."""
    with_blocks = (each for each in messages if isinstance(each.content, list) and isinstance(each, HumanMessage))
    return [block for message in with_blocks for block in message.content if id_of(block)]


def ids_in(messages: Iterable[BaseMessage]) -> list[str]:
    """List the ids of the stored files that the user's messages refer to, in order."""
    return [id_of(block) for block in references_in(messages)]


def name_of(block: dict[str, Any]) -> str:
    names = (_text_at(block, path) for path in ((REFERENCE, "name"), *_NAME_PATHS))
    return next(filter(None, names), "")[-limits.NAME_CHARS :]


def find_inline(block: dict[str, Any]) -> InlineFile | None:
    """Return the file that a block holds, if it holds one and does not merely point to it."""
    for path in _BASE64_PATHS:
        encoded = _text_at(block, path)
        if encoded:
            media_types = (_text_at(block, (*path[:-1], key)) for key in _TYPE_KEYS)
            return InlineFile(name_of(block), next(filter(None, media_types), ""), encoded, path)
    for path in _URL_PATHS:
        url = _text_at(block, path)
        prefix = _DATA_URL.match(url)
        if prefix:
            return InlineFile(name_of(block), prefix[1], url[prefix.end() :], path)
    return None


def reference_to(stored: AttachmentInfo, name: str) -> dict[str, Any]:
    """Return the block for a stored file, in the form that Agent Chat UI shows."""
    block = {"type": "file", "mimeType": stored.media_type, "data": "", "metadata": {"filename": name}}
    if stored.thumbnail:
        block |= {"type": "image", "metadata": {"name": name}}
    return without_file(block, InlineFile(name, stored.media_type, "", ("data",)), stored)


def without_file(
    block: dict[str, Any], inline: InlineFile, stored: AttachmentInfo, *, was_inline: bool = False
) -> dict[str, Any]:
    """Return a block with a reference, and with its file's thumbnail where the file was, so its client can show it."""
    block = copy.deepcopy(block)
    *parents, key = inline.path
    holder = block
    for parent in parents:
        holder = holder[parent]

    media_type = stored.media_type
    if stored.thumbnail:
        media_type = "image/jpeg"
    holder[key] = base64.b64encode(stored.thumbnail or b"").decode()
    if inline.path in _URL_PATHS:
        holder[key] = f"data:{media_type};base64,{holder[key]}"
    for type_key in holder.keys() & _TYPE_KEYS:
        holder[type_key] = media_type
    block[REFERENCE] = {"id": stored.id, "name": inline.name, "media_type": stored.media_type, "size": stored.size}
    if was_inline:
        block[REFERENCE][_INLINE] = True
    return block
