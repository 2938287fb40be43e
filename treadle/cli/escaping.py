"""Text from a user, a model or a tool, made safe for a terminal.

What could act on the terminal is shown as its JSON escape. Each character is judged alone, so a
sequence that is split over the pieces of a stream cannot get through.
"""

import json
import re

# Controls but tab and newline, the marks that reorder text, line separators, and lone surrogates.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNCOMMON = re.compile(r"[^\n -~\u3000-\u9fff]|\u3164")
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0"


def safe(text: str) -> str:
    """For prose, which keeps its lines and the joiners that emoji need."""
    return _ACTIVE.sub(lambda found: _escape(found[0]), text.replace("\r", ""))


def exact(text: str) -> str:
    """For what a person must judge or copy: nothing in it is invisible, but for the ends of lines."""
    return _UNCOMMON.sub(lambda found: found[0] if _visible(found[0]) else _escape(found[0]), text)


def one_line(text: str) -> str:
    return safe(re.sub(r"[\n\t]+", " ", text))


def as_json(value: object, *, indent: int | None = None) -> str:
    """JSON that reads back as `value`, with Chinese left legible."""
    return exact(json.dumps(value, ensure_ascii=False, indent=indent))


def _visible(character: str) -> bool:
    return character.isprintable() and character not in _BLANK_LETTERS


def _escape(character: str) -> str:
    return "\\u007f" if character == "\x7f" else json.dumps(character)[1:-1]
