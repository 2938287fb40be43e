"""The tools whose arguments and results staff do not see, since they are a customer's Store, memory or documents."""

from collections.abc import Container, Iterable

from langchain_core.tools import BaseTool

from treadle import tools

_BUILT_IN = (
    tools.search_knowledge,
    tools.remember,
    tools.recall,
    tools.forget,
    tools.set_preference,
    tools.get_preference,
    tools.forget_preference,
    # These show the reminders of the customer's other threads. `set_reminder` shows only what was said in this one.
    tools.list_reminders,
    tools.cancel_reminder,
)


class PrivateTools(Container[object]):
    """The names of one agent's private tools.

    Args:
        own: The agent's tools, among which a built-in one may have another name.
        setting: The names that the operator adds, separated by commas, or "*" for every tool.
    """

    def __init__(self, own: Iterable[BaseTool], setting: str) -> None:
        functions = [_function_of(each) for each in _BUILT_IN]
        renamed = [each for each in own if _function_of(each) in functions]
        self._names = {each.name for each in (*_BUILT_IN, *renamed)} | {name.strip() for name in setting.split(",")}

    def __contains__(self, name: object) -> bool:
        """A tool whose name is not known counts as private."""
        return not isinstance(name, str) or name in self._names or "*" in self._names


def _function_of(tool: BaseTool) -> object:
    return getattr(tool, "coroutine", None)
