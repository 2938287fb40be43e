"""A user's preferences: ordinary items in their store, which the model is told without asking."""

import json
from typing import Annotated, Any

from langgraph.store.base import BaseStore
from pydantic import StringConstraints

from treadle.errors import InvalidInputError
from treadle.store.items import UserStore

NAMESPACE = ("preferences",)
MAX_PREFERENCES = 100
_MAX_BYTES = 100_000  # Every turn reads them all, and the Store takes much larger items.

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Text = Annotated[str, StringConstraints(max_length=1000)]


async def read(store: BaseStore) -> dict[str, Any]:
    """Return the user's preferences, sorted by name."""
    if isinstance(store, UserStore):
        values = await store.values_in(NAMESPACE, limit=MAX_PREFERENCES, max_bytes=_MAX_BYTES)
    else:  # A tool's unit test may give it any store, whose search includes the namespaces below this one.
        items = await store.asearch(NAMESPACE, limit=2**31 - 1, refresh_ttl=False)
        values = {item.key: item.value for item in items if item.namespace == NAMESPACE}
    return {key: values[key].get("value", values[key]) for key in sorted(values)}


def match_saved_name(name: str, known: dict[str, Any]) -> str:
    """Return the saved name that matches regardless of case. Whoever wrote "City" once may write "city" later."""
    if name in known:
        return name
    for saved in known:
        if saved.casefold() == name.casefold():
            return saved
    return name


def name_to_save_under(name: str, known: dict[str, Any]) -> str:
    """Return the name under which a preference is saved, or raise InvalidInputError if there is no room for it."""
    name = match_saved_name(name, known)
    if name not in known and len(known) >= MAX_PREFERENCES:
        raise InvalidInputError(f"The user has {MAX_PREFERENCES} preferences, the most allowed. Forget one first.")
    return name


def value_from_text(text: str, old: Any) -> Any:
    """Read what a person typed. It keeps the old value's type only if that changes none of its characters.

    So a number that becomes 01067, or 1.10, is saved as text. Spaces between the items of a list do not count.
    """
    if old is None or isinstance(old, str):
        return text
    try:
        value = json.loads(text)
        written = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    is_same_type = type(value) is type(old) or {type(value), type(old)} == {int, float}
    if is_same_type and "".join(written.split()) == "".join(text.split()):
        return value
    return text
