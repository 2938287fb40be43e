"""Making what a model is shown of a file: a scaled copy of an image, or a document's text.

Run as a program, this is the child process that does it.
"""

import base64
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from treadle.errors import UnreadableFileError
from treadle.knowledge import limits
from treadle.knowledge.reading import child
from treadle.knowledge.reading.formats import BY_SUFFIX
from treadle.knowledge.reading.unread import Report, describe, refuse_as_empty

MEDIA_TYPES = {
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".png": "image/png",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".pdf": "application/pdf",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    ".html": "text/html",
    ".htm": "text/html",
    ".md": "text/markdown",
    ".markdown": "text/markdown",
    ".txt": "text/plain",
    ".text": "text/plain",
    ".rst": "text/plain",
    ".log": "text/plain",
    ".csv": "text/csv",
    ".tsv": "text/tab-separated-values",
    ".json": "application/json",
}


def suffix_of(name: str, media_type: str = "") -> str:
    """Return the suffix that says how a file is read: that of its media type, or else of its name. Raise if none."""
    for suffix, known in MEDIA_TYPES.items():
        if known == media_type.lower():
            return suffix
    suffix = PurePath(name).suffix.lower()
    if suffix not in MEDIA_TYPES:
        message = f"This type of file cannot be attached. Save it as one of: {', '.join(MEDIA_TYPES)}."
        raise UnreadableFileError(message, "type")
    return suffix


def convert(suffix: str, data: bytes) -> dict[str, Any]:
    """Return a file's `media_type`, with its `text`, or its `scaled` copy and `thumbnail`. This blocks."""
    converted: dict[str, Any] = child.run(__name__, suffix, data, f"a {suffix} file")
    for copy in converted.keys() & {"scaled", "thumbnail"}:
        converted[copy] = base64.b64decode(converted[copy])
    return converted


def _convert_here(suffix: str, data: bytes) -> dict[str, str]:
    if MEDIA_TYPES[suffix].startswith("image/"):
        from treadle.attachments import images

        media_type, copies = images.scale(data)
        return {"media_type": media_type} | {name: base64.b64encode(copy).decode() for name, copy in copies.items()}

    report = Report()
    text = "\n\n".join(_labelled_sections(suffix, data, report))
    if not text:
        raise refuse_as_empty(report.unread)
    if report.unread:
        # This comes first, since the model may be shown only the beginning.
        text = f"[Not read, so missing below: {describe(report.unread)}. Tell the user if that matters.]\n\n{text}"
    return {"media_type": MEDIA_TYPES[suffix], "text": text[: limits.DOCUMENT_CHARS]}


def _labelled_sections(suffix: str, data: bytes, report: Report) -> Iterator[str]:
    page = None
    for section in BY_SUFFIX.get(suffix, BY_SUFFIX[".txt"]).sections(data, report):
        text = section.text
        if not text.strip():
            continue
        if section.page != page:
            page = section.page
            yield f"[Page {page}]"
        if section.heading and not page:  # A page has its headings in its text.
            yield f"# {section.heading}"
        yield text


if __name__ == "__main__":
    child.serve(_convert_here)
