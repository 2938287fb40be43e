"""Tools that keep a user's preferences, across threads and processes."""

import json
from collections.abc import Iterable
from typing import cast

from langchain_core.tools import ToolException
from langgraph.prebuilt import ToolRuntime
from langgraph.store.base import BaseStore

from treadle.calls.decorator import tool
from treadle.errors import InvalidInputError
from treadle.state.context import Context
from treadle.store.preferences import NAMESPACE, Name, Text, match_saved_name, name_to_save_under, read

Value = Text | bool | int | float


def _store(runtime: ToolRuntime[Context]) -> BaseStore:
    return cast(BaseStore, runtime.store)


def _describe_missing(key: str, known: Iterable[str]) -> str:
    return f"No preference is saved as {key!r}. Saved keys: {', '.join(known) or 'none'}."


@tool
async def set_preference(key: Name, value: Value, runtime: ToolRuntime[Context]) -> str:
    """Save a lasting preference of the user's, such as their city or units, for all their conversations."""
    try:
        key = name_to_save_under(key, await read(_store(runtime)))
    except InvalidInputError as error:
        raise ToolException(str(error)) from None
    await _store(runtime).aput(NAMESPACE, key, {"value": value})
    return f"Saved: {key} = {value}"


@tool
async def get_preference(runtime: ToolRuntime[Context], key: str = "") -> str:
    """Read one saved preference of the user's, or all of them when no key is given."""
    known = await read(_store(runtime))
    key = match_saved_name(key.strip(), known)
    if not key:
        return json.dumps(known, ensure_ascii=False)
    if key not in known:
        return _describe_missing(key, known)
    return str(known[key])


@tool
async def forget_preference(key: Name, runtime: ToolRuntime[Context]) -> str:
    """Delete a saved preference of the user's."""
    known = await read(_store(runtime))
    key = match_saved_name(key, known)
    if key not in known:
        return _describe_missing(key, known)
    await _store(runtime).adelete(NAMESPACE, key)
    return f"Forgot {key}."
