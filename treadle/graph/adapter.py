"""The chat agent's adapter: what the host needs to know about a graph of a `model` node and a `tools` node."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.prebuilt import ToolRuntime
from langgraph.store.base import BaseStore
from langgraph.types import Command, StateSnapshot

from treadle.calls.signature import InvalidArgumentsError
from treadle.calls.toolbox import Toolbox
from treadle.errors import InvalidAnswerError, InvalidInputError
from treadle.graph import repair, validation
from treadle.graph.execution import ChatExecution, current_chat
from treadle.graph.model_call import REPLY_OF
from treadle.host import private
from treadle.host.adapter import Ending, GraphAdapter
from treadle.host.checkpoints import at_latest
from treadle.host.execution import Execution
from treadle.host.validation import check_caller
from treadle.settings import Limits
from treadle.state.context import Context
from treadle.state.values import check_json

_TITLE_CHARS = 80


class ChatAdapter(GraphAdapter):
    """Fits the graph that `Agent` builds to the host."""

    def __init__(self, toolbox: Toolbox, context_schema: type[Context], limits: Limits) -> None:
        self._toolbox = toolbox
        self._context_schema = context_schema
        self._limits = limits

    def check_caller(self, given: Any) -> Context:
        return check_caller(given, self._context_schema)

    def build_context(self, caller: Context) -> Context:
        return caller

    def check_input(self, given: Any) -> dict[str, Any] | Command[Any] | None:
        return validation.check_input(given, self._limits)

    def check_update(self, given: Any) -> dict[str, Any]:
        return validation.check_update(given, self._limits)

    def check_edit(
        self, name: str, args: dict[str, Any], snapshot: StateSnapshot, caller: Context, store: BaseStore
    ) -> None:
        if signature := self._toolbox.get(name):
            runtime = ToolRuntime(snapshot.values, caller, snapshot.config, lambda _: None, "edit", store)
            try:
                check_json(args)
                signature.parse(signature.without_injected(args), runtime)
            except (InvalidArgumentsError, InvalidInputError) as error:
                raise InvalidAnswerError(f"The edit was refused, and the call is still pending. {error}") from None

    def title(self, new_input: dict[str, Any]) -> str:
        for message in new_input["messages"]:
            if isinstance(message, HumanMessage):
                words = message.text[: _TITLE_CHARS * 4].split()
                return " ".join(words)[:_TITLE_CHARS]
        return ""

    async def close_turn(
        self, execution: Execution, config: RunnableConfig, saved: CheckpointTuple, ending: Ending
    ) -> RunnableConfig:
        return await repair.close_turn(execution, self._toolbox, config, saved, ending)

    async def results_for_copy(self, source: Execution, snapshot: StateSnapshot) -> list[Any]:
        messages = snapshot.values.get("messages", [])
        outputs = await repair.open_results(source, self._toolbox, snapshot, messages, record=False)
        return [output.message for output in outputs]

    async def prepare_input(
        self, execution: Execution, config: RunnableConfig, new_input: dict[str, Any]
    ) -> dict[str, Any]:
        prepared = dict(new_input)
        if prepared.pop(validation.BROUGHT_IDS, False):
            messages = prepared["messages"]
            prepared["messages"] = await repair.with_free_ids(execution.graph, config, messages, new_turn=True)
        return prepared

    @contextlib.asynccontextmanager
    async def executing(self, execution: Execution, config: RunnableConfig) -> AsyncIterator[None]:
        chat = ChatExecution(execution, self._toolbox)
        current_chat.set(chat)
        try:
            yield
        except Exception:
            if chat.update_after_failure:
                await execution.graph.aupdate_state(at_latest(config), chat.update_after_failure, as_node="tools")
            raise

    def is_streamed(self, mode: str, data: Any, thread_id: str) -> bool:
        """Leave out the models that a tool or a middleware calls. A client would show their text as the answer."""
        if mode != "messages":
            return True
        _, metadata = data
        return "ls_model_type" not in metadata or metadata.get(REPLY_OF) == thread_id

    def runs_alone(self, task_path: str) -> bool:
        """Only tool calls run in parallel here, and each of those is sent, not triggered by an edge."""
        return private.is_triggered_by_edge(task_path)
