"""The built-in tools that release 0.1.0 did not have give way, so that no program breaks by gaining them."""

from collections.abc import Sequence
from typing import Any

from treadle.calls.toolbox import MAX_TOOLS
from treadle.tools.reminders import cancel_reminder, list_reminders, set_reminder

_NEWCOMERS = (set_reminder, list_reminders, cancel_reminder)


def give_way(offered: Sequence[Any], other_names: Sequence[str]) -> list[Any]:
    """Return the tools without each newcomer whose name is taken, or without them all if they do not fit.

    Args:
        other_names: The tools that the model gets besides, such as a middleware's.
    """
    own = [each for each in offered if not _is_newcomer(each)]
    own_names = {*other_names, *map(_name_of, own)}
    # Beside another `set_reminder`, the other two would tell the model that its reminders do not exist.
    if set_reminder.name in own_names:
        return own
    copied_names = {_name_of(each) for each in offered if _is_newcomer(each) and not _is_original(each)}
    kept = []
    for each in offered:
        is_name_taken = _is_newcomer(each) and each.name in own_names
        is_replaced_by_copy = _is_original(each) and each.name in copied_names
        if not (is_name_taken or is_replaced_by_copy):
            kept.append(each)
    if len(kept) + len(other_names) > MAX_TOOLS:
        return own
    return kept


def _is_original(tool: Any) -> bool:
    return any(tool is each for each in _NEWCOMERS)


def _is_newcomer(tool: Any) -> bool:
    """Whether this is one of the new tools, or a copy of one that has more rules and the same name."""
    return any(
        getattr(tool, "coroutine", None) is getattr(each, "coroutine", each) and tool.name == each.name
        for each in _NEWCOMERS
    )


def _name_of(tool: Any) -> str | None:
    if isinstance(tool, dict):
        return tool.get("name") or tool.get("function", {}).get("name")  # type: ignore[no-any-return]
    return str(tool.name)
