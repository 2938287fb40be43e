"""Searching threads by their state, and picking parts out of it."""

import re
from typing import Any

_NAME = r"[^.\[\]]+"
_INDEX = r"-?[0-9]{1,9}"
_STEP = re.compile(rf"({_NAME})|\[({_INDEX})\]")

PATH_PATTERN = rf"^(values|metadata|interrupts)(\.{_NAME}|\[{_INDEX}\])*$"
"""A path into a thread, such as `values.messages[-1].content`."""


def contains(value: Any, wanted: Any) -> bool:
    """Whether JSON data has all that `wanted` has, by the rule of PostgreSQL's `@>`."""
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(key in value and contains(value[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(value, list) and all(any(contains(item, each) for item in value) for each in wanted)
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def extract(value: Any, path: str) -> Any:
    """Return what JSON data has at a path, or None if it has nothing there."""
    for name, index in _STEP.findall(path):
        if name and isinstance(value, dict):
            value = value.get(name)
        elif index and isinstance(value, list) and -len(value) <= int(index) < len(value):
            value = value[int(index)]
        else:
            return None
    return value
