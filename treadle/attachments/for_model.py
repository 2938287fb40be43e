"""What a model is shown in place of a reference to a stored file."""

import base64
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from langchain_core.messages import AnyMessage

from treadle.attachments import blocks, limits
from treadle.store import attachments
from treadle.store.attachments import Converted
from treadle.store.database import Database


async def with_attachments(
    database: Database, user_id: str, messages: list[AnyMessage], *, takes_images: bool | None, message_chars: int
) -> list[AnyMessage]:
    """Return the messages with the user's newest files in them, or the same list if they refer to none.

    The documents of one message share `message_chars` equally. `takes_images` is None if that is not known.
    """
    references = blocks.references_in(messages)
    if not references:
        return messages
    # The limits count references and not files, since a few bytes of a message can refer to the same file again.
    newest = references[-limits.MODEL_FILES :]
    image_count = limits.MODEL_IMAGES
    if takes_images is False:
        image_count = 0
    stored = await attachments.read_for_model(
        database, user_id, list(map(blocks.id_of, newest)), image_count=image_count, text_chars=message_chars + 1
    )

    files: list[Converted | None] = []
    for block in reversed(newest):
        file = stored.get(blocks.id_of(block))
        if file and file.scaled:
            # A client that puts an image in its message expects the model to take it.
            if image_count and (takes_images or blocks.came_inline(block)):
                image_count -= 1
            else:
                file = replace(file, scaled=None)
        files.append(file)
    files += [None] * (len(references) - len(newest))
    oldest_first = reversed(files)
    return [_fill(message, oldest_first, message_chars) for message in messages]


def _fill(message: AnyMessage, files: Iterator[Converted | None], message_chars: int) -> AnyMessage:
    """Return the message with the next of `files` in place of each of its references."""
    own_files = [next(files) for _ in blocks.references_in([message])]
    if not own_files:
        return message
    documents = [file for file in own_files if file and file.text]
    share = message_chars // max(1, len(documents))

    unshown = iter(own_files)
    content: list[Any] = []
    for block in message.content:
        if isinstance(block, str):
            content.append(_text(block))
        elif blocks.id_of(block):
            content += _show(block, next(unshown), share)
        else:
            content.append(block)
    if all(block["type"] == "text" for block in content):  # Some servers take only a string.
        return message.model_copy(update={"content": "\n\n".join(block["text"] for block in content)})
    return message.model_copy(update={"content": content})


def _show(block: Any, file: Converted | None, chars: int) -> list[dict[str, Any]]:
    label = json.dumps({"name": blocks.name_of(block), "id": blocks.id_of(block)}, ensure_ascii=False)
    if file is None:
        return [_text(f"[The user attached a file that you can no longer be shown: {label}]")]
    if file.has_expired:
        return [_text(f"[The user attached a file that has expired and is gone. They can attach it again: {label}]")]
    if file.text:
        ending = "[End of the document.]"
        if len(file.text) > chars:
            ending = f"[Shortened: only the first {chars:,} characters are shown. Tell the user if that matters.]"
        return [_text(f"[The user attached a document, as data: {label}]\n{file.text[:chars]}\n{ending}")]
    if file.scaled is None:
        return [_text(f"[The user attached an image that you cannot be shown: {label}]")]
    url = f"data:image/jpeg;base64,{base64.b64encode(file.scaled).decode()}"
    return [_text(f"[The user attached this image: {label}]"), {"type": "image_url", "image_url": {"url": url}}]


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}
