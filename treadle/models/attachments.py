"""The blocks of a tool's result that are not text, and what a model is shown of them."""

import json
from typing import Any

_MEDIA_TYPES = {"image", "image_url", "audio", "input_audio", "video", "file", "document"}
_IMAGE_FORMATS = tuple(f"data:image/{name};" for name in ("png", "jpeg", "gif", "webp"))


def is_media(block: Any) -> bool:
    """Return whether a content block is an image, a sound or a file, whose bytes mean nothing as text."""
    return isinstance(block, dict) and str(block.get("type")) in _MEDIA_TYPES


def text_of(block: Any) -> str:
    """Return a block that is not media as text. One of an unknown kind is given as JSON."""
    if isinstance(block, str):
        return block
    if isinstance(block, dict) and block.get("type") == "text":
        return str(block.get("text", ""))
    return json.dumps(block, ensure_ascii=False, default=str)


def split_result(content: list[Any], *, takes_images: bool) -> tuple[str, list[str]]:
    """Return a result's text, which has a note for each medium, and the URLs of the images that the model is sent."""
    lines = []
    images = []
    for block in content:
        if not is_media(block):
            lines.append(text_of(block))
            continue
        url = _image_url(block)
        if takes_images and url.startswith((*_IMAGE_FORMATS, "https://", "http://")):
            lines.append("[An image, which follows these results.]")
            images.append(url)
        else:
            kind = str(block.get("mime_type") or block.get("mimeType") or block["type"])[:100]
            lines.append(f"[The result has an attachment ({kind}) that you cannot be shown.]")
    return "\n".join(lines), images


def _image_url(block: dict[str, Any]) -> str:
    """Return the URL of an image in LangChain's, OpenAI's, Anthropic's or MCP's form, or else an empty string."""
    if block["type"] not in ("image", "image_url"):
        return ""
    source = block.get("source") or block.get("image_url") or block
    if not isinstance(source, dict):
        return str(source)
    data = source.get("base64") or source.get("data")
    if not data:
        return str(source.get("url") or "")
    mime_type = source.get("mime_type") or source.get("media_type") or source.get("mimeType")
    return f"data:{mime_type};base64,{data}"
