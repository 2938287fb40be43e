"""Tools that read and set the thread's own state."""

from collections import Counter
from typing import Annotated, Any

from langchain_core.messages import ToolMessage
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from pydantic import StringConstraints

from treadle.calls.decorator import tool
from treadle.state.context import Context
from treadle.state.schema import AgentState

Language = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=50)]


@tool
def set_language(language: Language, runtime: ToolRuntime[Context]) -> Command[Any]:
    """Set the language for the rest of this conversation, when the user asks for one."""
    result = ToolMessage(f"The language is now {language}.", tool_call_id=runtime.tool_call_id)
    return Command(update={"preferred_language": language, "messages": [result]})


@tool
def count_messages(runtime: ToolRuntime[Context, AgentState]) -> str:
    """Count the messages in this conversation so far."""
    kinds = Counter(message.type for message in runtime.state["messages"])
    return (
        f"{kinds.total()} messages: {kinds['human']} from the user, "
        f"{kinds['ai']} from the assistant, {kinds['tool']} from tools."
    )


@tool
def get_current_user(runtime: ToolRuntime[Context]) -> dict[str, Any]:
    """Say who the user is: their id, permissions and time zone."""
    # The fields are named one by one, since a subclass of Context may hold credentials.
    context = runtime.context
    return {
        "user_id": context.user_id,
        "permissions": sorted(context.permissions),
        "timezone": context.timezone,
    }
