"""Cutting a text into pieces that an embedding model reads to their end.

Many models read 128 tokens, and ignore the rest. Bytes of UTF-8 follow tokens far better than characters do: 500 are
about 120 tokens of English, and of Chinese too.
"""

from semantic_text_splitter import TextSplitter

_TITLE_SHARE = 0.2


def cut(text: str, size: int, title: str = "") -> list[str]:
    """Return pieces of about `size` bytes at most, each beginning with the title, or with its end if it is long."""
    title = title.encode()[-int(size * _TITLE_SHARE) :].decode(errors="ignore").strip()
    text = text.strip()
    if not text:
        return []
    room = size - len(title.encode())
    characters = room * len(text) // len(text.encode())
    # The splitter ends a piece at a paragraph, a sentence or a word, whichever is the largest that fits.
    pieces = TextSplitter(characters).chunks(text)
    return [f"{title}\n{piece}".strip() for piece in pieces]
