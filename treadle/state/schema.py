"""The state that the model node and the tools share."""

from collections.abc import Sequence
from typing import Annotated, Any, NotRequired, Required

from langchain_core.messages import AnyMessage
from langgraph.channels import LastValue
from typing_extensions import TypedDict

from treadle import private

# Each snapshot stores all the messages again, so snapshots are as rare as LangGraph allows.
_MESSAGES = private.messages_channel(snapshot_frequency=5000)


class AgentState(TypedDict):
    """A thread's state. Subclass it to add fields, and pass the class as `state_schema`."""

    messages: Required[Annotated[list[AnyMessage], _MESSAGES]]
    preferred_language: NotRequired[str]


class LastWrite(LastValue[Any]):
    """A plain field. When parallel calls both set it, the later call wins and the run goes on."""

    def update(self, values: Sequence[Any]) -> bool:
        return super().update(values[-1:])
