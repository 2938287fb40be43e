"""Finding a nested tool without the code that invoked it: to check an edit, or to run or undo its call later.

No agent lists a tool that only other code invokes.
"""

import threading
from weakref import WeakValueDictionary

from langchain_core.tools import BaseTool

from treadle.calls.policy import policy_of
from treadle.host.execution import current_execution

_REFERENCE = "_treadle_reference"

_tools: WeakValueDictionary[int, BaseTool] = WeakValueDictionary()
_lock = threading.Lock()


def add(tool: BaseTool) -> None:
    """Note a tool that has a policy. One that is made during a run is left out, since it may be one user's own."""
    if current_execution.get():
        vars(tool)[_REFERENCE] = None
        return
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or type(tool)
    vars(tool)[_REFERENCE] = " ".join([tool.name, _qualified_name(function), _qualified_name(policy_of(tool).preview)])
    with _lock:
        _tools[id(tool)] = tool


def reference(tool: BaseTool) -> str | None:
    """Return the text by which any process that has this tool can find it."""
    return vars(tool).get(_REFERENCE)


def find(wanted: str | None) -> BaseTool | None:
    """Return the tool of this reference, unless there are several that would check an edit differently."""
    found = [tool for tool in _all() if reference(tool) == wanted]
    kinds = {(id(tool.args_schema), id(policy_of(tool).preview)) for tool in found}
    if len(kinds) != 1:
        return None
    return found[0]


def find_only(wanted: str) -> BaseTool | None:
    """Return the tool of this reference, unless there are several that would run differently."""
    found = [tool for tool in _all() if reference(tool) == wanted]
    if any((_function_of(tool), policy_of(tool)) != (_function_of(found[0]), policy_of(found[0])) for tool in found):
        return None
    return next(iter(found), None)


def has_name(name: str) -> bool:
    """Whether this process has a tool of this name that has a policy."""
    return any(tool.name == name for tool in _all())


def _all() -> list[BaseTool]:
    with _lock:
        return list(_tools.values())


def _function_of(tool: BaseTool) -> object:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or id(tool)


def _qualified_name(function: object) -> str:
    # The module is left out, since a file has another name when it is run as a script.
    return str(getattr(function, "__qualname__", type(function).__name__))
