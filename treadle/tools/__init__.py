"""The built-in tools. Mix them with your own: `Agent(tools=[*builtin_tools(), track])`."""

from langchain_core.tools import BaseTool

from treadle.tools.calculate import calculate
from treadle.tools.clock import get_current_time
from treadle.tools.conversation import count_messages, get_current_user, set_language
from treadle.tools.preferences import forget_preference, get_preference, set_preference

__all__ = [
    "builtin_tools",
    "calculate",
    "count_messages",
    "forget_preference",
    "get_current_time",
    "get_current_user",
    "get_preference",
    "set_language",
    "set_preference",
]


def builtin_tools() -> list[BaseTool]:
    """The tools of an agent that is given none."""
    return [
        get_current_time,
        calculate,
        set_preference,
        get_preference,
        forget_preference,
        set_language,
        count_messages,
        get_current_user,
    ]
