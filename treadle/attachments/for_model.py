"""What a model is shown in place of a reference to a stored file."""

import base64
import json
from typing import Any

from langchain_core.messages import AnyMessage

from treadle.attachments import blocks, limits
from treadle.store import attachments
from treadle.store.attachments import Converted
from treadle.store.database import Database


async def with_attachments(
    database: Database, user_id: str, messages: list[AnyMessage], *, takes_images: bool, message_chars: int
) -> list[AnyMessage]:
    """Return the messages with the user's files in them, or the same list if they refer to none.

    The documents of one message share `message_chars` equally.
    """
    attachment_ids = blocks.ids_in(messages)
    if not attachment_ids:
        return messages
    image_count = 0
    if takes_images:
        image_count = limits.MODEL_IMAGES
    files = await attachments.read_for_model(
        database, user_id, attachment_ids, image_count=image_count, text_chars=message_chars + 1
    )
    return [_fill(message, files, message_chars) for message in messages]


def _fill(message: AnyMessage, files: dict[str, Converted], message_chars: int) -> AnyMessage:
    own_ids = blocks.ids_in([message])
    if not own_ids:
        return message
    documents = [each for each in own_ids if each in files and files[each].text]
    share = message_chars // max(1, len(documents))

    content: list[Any] = []
    for block in message.content:
        if isinstance(block, str):
            content.append(_text(block))
        elif blocks.id_of(block):
            content += _show(block, files.get(blocks.id_of(block)), share)
        else:
            content.append(block)
    if all(block["type"] == "text" for block in content):  # Some servers take only a string.
        return message.model_copy(update={"content": "\n\n".join(block["text"] for block in content)})
    return message.model_copy(update={"content": content})


def _show(block: Any, file: Converted | None, chars: int) -> list[dict[str, Any]]:
    label = json.dumps({"name": blocks.name_of(block), "id": blocks.id_of(block)}, ensure_ascii=False)
    if file is None:
        return [_text(f"[The user attached a file that is no longer stored: {label}]")]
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
