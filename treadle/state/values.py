"""Make values safe to store. PostgreSQL refuses U+0000, and UTF-8 has no lone surrogates."""

import math
import re
from typing import Any

from pydantic_core import to_jsonable_python

from treadle.errors import InvalidInputError

MAX_ID_CHARS = 256
MAX_DEPTH = 64

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def check_id(kind: str, value: object) -> str:
    """Return an id if it is valid, and raise an error if not. Cleaning a bad id could turn two ids into one."""
    if not isinstance(value, str) or not value.strip():
        raise InvalidInputError(f"A {kind} must be a string that is not blank, not {value!r}.")
    if len(value) > MAX_ID_CHARS:
        raise InvalidInputError(f"A {kind} may have {MAX_ID_CHARS} characters; this one has {len(value):,}.")
    if _UNSTORABLE.search(value):
        raise InvalidInputError(f"A {kind} cannot contain U+0000 or a lone surrogate: {value!r}.")
    return value


def clean(value: Any, _depth: int = 0) -> Any:
    """Replace whatever cannot be stored, at any depth of dicts, lists and tuples. Other objects are left unchanged."""
    if _depth > MAX_DEPTH:
        raise InvalidInputError(f"The value is nested more than {MAX_DEPTH} levels deep.")
    if isinstance(value, str):
        if _UNSTORABLE.search(value):
            return _UNSTORABLE.sub("\ufffd", value)
        return value
    if type(value) is dict:
        return {clean(key): clean(item, _depth + 1) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(clean(item, _depth + 1) for item in value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return str(value)
    return value


def check_json(value: Any, _depth: int = 0) -> None:
    """Refuse arguments whose meaning `clean` would change, since a tool must not act on a different number."""
    if _depth > MAX_DEPTH // 2:
        raise InvalidInputError(f"arguments may be nested {MAX_DEPTH // 2} levels deep")
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            check_json(item, _depth + 1)
    elif isinstance(value, int | float) and clean(value) is not value:
        raise InvalidInputError("a number must be finite and fit 64 bits; send a longer one as a string")


def to_json(value: Any) -> Any:
    """Convert a value to plain JSON data, which reads back from storage exactly as it went in."""
    return clean(to_jsonable_python(clean(value), fallback=str, bytes_mode="base64"))
