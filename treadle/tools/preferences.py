"""Tools that keep a user's preferences, across threads and processes."""

import json
from typing import Annotated, cast

from langchain_core.tools import ToolException
from langgraph.prebuilt import ToolRuntime
from langgraph.store.base import BaseStore
from pydantic import StringConstraints

from treadle.calls.decorator import tool
from treadle.state.context import Context
from treadle.store.preferences import MAX_PREFERENCES, NAMESPACE, read

Key = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Value = Annotated[str, StringConstraints(max_length=1000)] | bool | int | float


def _store(runtime: ToolRuntime[Context]) -> BaseStore:
    return cast(BaseStore, runtime.store)


def _match_saved_key(key: str, known: dict[str, object]) -> str:
    """Return the saved key that matches regardless of case. A model that wrote "City" once may write "city" later."""
    if key in known:
        return key
    for saved in known:
        if saved.casefold() == key.casefold():
            return saved
    return key


@tool
async def set_preference(key: Key, value: Value, runtime: ToolRuntime[Context]) -> str:
    """Save a lasting preference of the user's, such as their city or units, for all their conversations."""
    known = await read(_store(runtime))
    key = _match_saved_key(key, known)
    if key not in known and len(known) >= MAX_PREFERENCES:
        raise ToolException(f"The user has {MAX_PREFERENCES} preferences, the most allowed. Forget one first.")
    await _store(runtime).aput(NAMESPACE, key, {"value": value})
    return f"Saved: {key} = {value}"


@tool
async def get_preference(runtime: ToolRuntime[Context], key: str = "") -> str:
    """Read one saved preference of the user's, or all of them when no key is given."""
    known = await read(_store(runtime))
    key = _match_saved_key(key.strip(), known)
    if not key:
        return json.dumps(known, ensure_ascii=False)
    if key not in known:
        return f"No preference is saved as {key!r}. Saved keys: {', '.join(known) or 'none'}."
    return str(known[key])


@tool
async def forget_preference(key: Key, runtime: ToolRuntime[Context]) -> str:
    """Delete a saved preference of the user's."""
    known = await read(_store(runtime))
    key = _match_saved_key(key, known)
    if key not in known:
        return f"No preference is saved as {key!r}. Saved keys: {', '.join(known) or 'none'}."
    await _store(runtime).adelete(NAMESPACE, key)
    return f"Forgot {key}."
