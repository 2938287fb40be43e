"""How a tool asks for a member of staff."""

from typing import Any
from uuid import UUID, uuid5

from langchain_core.tools import ToolException
from langgraph.prebuilt import ToolRuntime

from treadle import loops
from treadle.calls.runtime import SCOPE
from treadle.calls.scope import CallScope, PolicyScope, current_scope
from treadle.errors import DefinitionError, InvalidInputError
from treadle.host.execution import Execution, current_execution
from treadle.state.messages import new_id
from treadle.store import handoffs

REASON_CHARS = 2000


def request_handoff(runtime: ToolRuntime[Any, Any], reason: str = "") -> None:
    """Put the running thread in the staff's queue. The model goes on answering until someone takes it over.

    It is stored at once, outside any transaction of the tool's. Asking again changes nothing.

    Args:
        reason: What staff read in the queue. Only its first 2,000 characters are kept.
    """
    loops.call(_request(*_find_run(runtime), reason))


async def arequest_handoff(runtime: ToolRuntime[Any, Any], reason: str = "") -> None:
    """The same as `request_handoff`, for an async tool."""
    await _request(*_find_run(runtime), reason)


def _find_run(runtime: ToolRuntime[Any, Any]) -> tuple[Execution, str]:
    """Return the execution that the tool runs in, and an id that is the same whenever this call is tried."""
    if isinstance(current_scope.get(), PolicyScope):
        raise DefinitionError("A function that only decides or previews a call cannot ask for a handoff.")
    scope = runtime.config.get("configurable", {}).get(SCOPE)
    if isinstance(scope, CallScope):
        return scope.task.execution, str(uuid5(UUID(scope.key), "handoff"))
    # In a graph of the user's own, a tool that `treadle.tool` did not make has no scope.
    execution = current_execution.get()
    if execution is None:
        raise DefinitionError("request_handoff() works only in a tool that a Treadle agent is running.")
    return execution, new_id()


async def _request(execution: Execution, request_id: str, reason: str) -> None:
    if not isinstance(reason, str):
        raise DefinitionError(f"The reason for a handoff is a string, not a {type(reason).__name__}.")
    if "messages" not in execution.graph.channels:
        raise DefinitionError("Staff can take over only a graph whose state has `messages`.")
    user_id = execution.caller.user_id
    try:
        await handoffs.request(execution.database, execution.lease, user_id, reason[:REASON_CHARS], request_id)
    except InvalidInputError as error:
        raise ToolException(str(error)) from None
