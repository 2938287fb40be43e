"""Storing a file that is uploaded, or that arrives inside a message."""

import asyncio
import base64
import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

from treadle.attachments import blocks, conversion, limits
from treadle.errors import InvalidInputError, UnreadableFileError
from treadle.store import attachments, erasures
from treadle.store.attachments import AttachmentInfo, Converted
from treadle.store.database import Database


async def add(database: Database, user_id: str, suffix: str, data: bytes) -> AttachmentInfo:
    """Store a file for the user, unless they have it already. `suffix` is from `conversion.suffix_of`."""
    if len(data) > limits.FILE_BYTES:
        raise UnreadableFileError(f"It is larger than {limits.FILE_BYTES // 10**6} MB.", "size")
    attachment_id = await asyncio.to_thread(_digest, conversion.MEDIA_TYPES[suffix], data)
    with erasures.fenced():
        known = await attachments.renew(database, user_id, attachment_id)
        if known:
            return known
        converted = Converted(**await asyncio.to_thread(conversion.convert, suffix, data))
        return await attachments.insert(database, user_id, attachment_id, data, converted, limits.USER_BYTES)


def _digest(media_type: str, data: bytes) -> str:
    digest = hashlib.sha256(f"{media_type} ".encode())
    digest.update(data)
    return digest.hexdigest()[:32]


def contents_with_files(given: Any) -> Iterator[list[Any]]:
    """Yield the content of each message that has a file. The input is a client's, and is not yet validated."""
    if not isinstance(given, dict):
        return
    messages = given.get("messages")
    if not isinstance(messages, list):
        messages = [messages]
    for message in messages:
        content = None
        if isinstance(message, dict):
            content = message.get("content")
        elif isinstance(message, list) and len(message) == 2:
            content = message[1]
        if isinstance(content, list) and any(map(blocks.is_file, content)):
            yield content


@dataclass
class FileTaker:
    """Replaces the files in one request's messages with references."""

    database: Database
    user_id: str
    turn_to_read: Callable[[], AbstractAsyncContextManager[None]]
    """Held while one inline file is read. A file that is stored already needs no turn."""
    taken_chars: int = 0
    """How much base64 it has taken out."""
    refusals: list[str] = field(default_factory=list)
    """Why it has left a file where it was. A provider may still be able to read that."""

    async def take_from(self, contents: list[list[Any]]) -> None:
        files = [block for content in contents for block in content if blocks.is_file(block)]
        if sum(1 for block in files if blocks.id_of(block) or blocks.find_inline(block)) > limits.REQUEST_FILES:
            raise InvalidInputError(f"One run may bring {limits.REQUEST_FILES} files.")
        for content in contents:
            for position, block in enumerate(content):
                if blocks.is_file(block):
                    content[position] = await self._as_reference(block)

    async def _as_reference(self, block: dict[str, Any]) -> dict[str, Any]:
        inline = blocks.find_inline(block)
        if blocks.id_of(block):
            # What it holds is a thumbnail, as when a client sends an edited message again.
            stored = await attachments.get_info(self.database, self.user_id, blocks.id_of(block))
            if inline:
                return blocks.without_file(block, inline, stored, was_inline=blocks.came_inline(block))
            return blocks.reference_to(stored, blocks.name_of(block))
        if inline is None:
            return block

        try:
            suffix = conversion.suffix_of(inline.name, inline.media_type)
            async with self.turn_to_read():
                stored = await add(self.database, self.user_id, suffix, _decode(inline.encoded))
        except UnreadableFileError as error:
            if error.reason == "quota":
                raise
            self.refusals.append(f"The file {inline.name!r} cannot be stored. {error}")
            return block
        self.taken_chars += len(inline.encoded)
        return blocks.without_file(block, inline, stored, was_inline=True)


def _decode(encoded: str) -> bytes:
    try:
        return base64.b64decode(encoded)
    except ValueError:
        raise UnreadableFileError("Its data is not base64.") from None
