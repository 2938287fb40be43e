"""What a YAML value without quotes means in a case file."""

import json
import re
from typing import Any

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,20})?")


def read_plain(text: str) -> Any:
    """Return text as a number or a truth value only if writing that again gives the same text.

    So 007, 1.10, 12:30, 2026-01-02 and `no` stay text, and the tool's own schema decides what they are.
    """
    if text in _WORDS:
        return _WORDS[text]
    if _NUMBER.fullmatch(text):
        number = float(text) if "." in text else int(text)
        if json.dumps(number) == text:
            return number
    return text
