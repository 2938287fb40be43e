"""Escaping text from a user, a model or a tool, so that it is safe to print on a terminal.

A character that could act on the terminal is shown as its JSON escape. Each character is judged alone,
so a control sequence that is split over the pieces of a stream cannot get through.
"""

import json
import re

# Control characters other than tab and newline, the marks that reorder text, line separators, and lone surrogates.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNCOMMON = re.compile(r"[^\n -~\u3000-\u9fff]|\u3164")
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0"


def safe(text: str) -> str:
    """Escape prose. It keeps its lines, and the invisible joiners that emoji need."""
    return _ACTIVE.sub(lambda found: _escape(found[0]), text.replace("\r", ""))


def exact(text: str) -> str:
    """Escape text that a person must judge or copy. Nothing in it stays invisible, except the ends of lines."""
    return _UNCOMMON.sub(_escape_if_invisible, text)


def one_line(text: str) -> str:
    """Escape text for a single line, with spaces in place of its newlines and tabs."""
    return safe(re.sub(r"[\n\t]+", " ", text))


def as_json(value: object, *, indent: int | None = None) -> str:
    """Return escaped JSON that parses back to `value`, with Chinese left legible."""
    return exact(json.dumps(value, ensure_ascii=False, indent=indent))


def _escape_if_invisible(match: re.Match[str]) -> str:
    character = match[0]
    if character.isprintable() and character not in _BLANK_LETTERS:
        return character
    return _escape(character)


def _escape(character: str) -> str:
    if character == "\x7f":
        return "\\u007f"
    return json.dumps(character)[1:-1]
