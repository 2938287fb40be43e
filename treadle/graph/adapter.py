"""The chat agent's adapter: what the host needs to know about a graph of a `model` node and a `tools` node."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, StateSnapshot

from treadle import private
from treadle.calls import edits, registry
from treadle.calls.previews import PolicyRunner
from treadle.calls.scope import current_scope
from treadle.calls.signature import Signature
from treadle.calls.toolbox import Toolbox
from treadle.graph import repair, validation
from treadle.graph.clients import ChatRules
from treadle.graph.execution import ChatExecution, current_chat
from treadle.graph.model_call import REPLY_OF
from treadle.graph.model_watcher import ModelWatcher
from treadle.host import pauses
from treadle.host.adapter import EditEnvironment, Ending, GraphAdapter, HostedGraph
from treadle.host.checkpoints import Graph, at_latest, names_checkpoint
from treadle.host.execution import Execution
from treadle.host.validation import check_caller
from treadle.settings import Limits
from treadle.state.context import Context
from treadle.state.messages import title_of
from treadle.store.approvals import Approval, EditedArguments
from treadle.store.database import Database


class ChatAdapter(GraphAdapter):
    """Fits the graph that `Agent` builds to the host."""

    is_plain = False

    def __init__(self, toolbox: Toolbox, context_schema: type[Context], limits: Limits) -> None:
        self._toolbox = toolbox
        self._context_schema = context_schema
        self._limits = limits

    def client_rules(self, hosted: HostedGraph) -> ChatRules:
        return ChatRules(hosted.graph, self)

    def check_caller(self, given: Any) -> Context:
        return check_caller(given, self._context_schema)

    def build_context(self, graph: Graph, caller: Context, given: Any) -> Context:
        return caller

    def build_config(
        self,
        config: RunnableConfig,
        caller: Context,
        assistant_id: str | None = None,
        auth_user: dict[str, Any] | None = None,
    ) -> RunnableConfig:
        return config

    def has_messages(self) -> bool:
        return True

    def check_input(self, given: Any) -> dict[str, Any] | Command[Any] | None:
        return validation.check_input(given, self._limits)

    def check_update(self, given: Any) -> dict[str, Any]:
        return validation.check_update(given, self._limits)

    def check_for_graph(self, graph: Graph, update: Iterable[tuple[str, Any]]) -> None:
        """This graph has no factory."""

    async def check_edit(
        self, approval: Approval, args: dict[str, Any], environment: EditEnvironment
    ) -> EditedArguments:
        signature = self._find_signature(approval)
        if signature is None:
            return EditedArguments(args)  # The guard checks it when the call is made again.
        caller = environment.caller
        snapshot = environment.snapshot
        runtime = ToolRuntime(snapshot.values, caller, snapshot.config, lambda _: None, "edit", environment.store)
        runner = PolicyRunner(caller, environment.tool_loop, self._limits.tool_seconds)
        return await edits.check(approval, args, signature, signature.injected_values(runtime, {}), runner)

    def essential_input(self, new_input: dict[str, Any]) -> dict[str, Any]:
        """Return only the messages. Any other field may have a reducer of the user's."""
        return {key: value for key, value in new_input.items() if key in ("messages", validation.BROUGHT_IDS)}

    def title(self, new_input: dict[str, Any]) -> str:
        return title_of(new_input["messages"])

    async def close_turn(
        self, execution: Execution, config: RunnableConfig, saved: CheckpointTuple, ending: Ending
    ) -> RunnableConfig:
        return await repair.close_turn(execution, self._toolbox, config, saved, ending)

    async def results_for_copy(self, database: Database, caller: Context, snapshot: StateSnapshot) -> list[Any]:
        await pauses.read(database, snapshot, caller.user_id)  # This stores any question from release 0.1.0.
        thread_id = snapshot.config["configurable"]["thread_id"]
        calls = repair.open_calls(caller.user_id, thread_id, snapshot.values.get("messages", []))
        outputs = [await repair.closing_result(database, self._toolbox, call, "copy") for call in calls]
        return [output.message for output in outputs]

    async def begin_turn(
        self, execution: Execution, config: RunnableConfig, saved: CheckpointTuple | None, new_input: dict[str, Any]
    ) -> tuple[Any, RunnableConfig]:
        if saved and private.is_unfinished(saved, execution.graph.trigger_to_nodes):
            config = await self.close_turn(execution, config, saved, "message")
        elif not names_checkpoint(config):
            execution.saver.expect(saved)
        prepared = dict(new_input)
        if prepared.pop(validation.BROUGHT_IDS, False):
            messages = prepared["messages"]
            prepared["messages"] = await repair.with_free_ids(execution.graph, config, messages, new_turn=True)
        return prepared, config

    @contextlib.asynccontextmanager
    async def executing(self, execution: Execution, config: RunnableConfig) -> AsyncIterator[None]:
        chat = ChatExecution(execution, self._toolbox)
        current_chat.set(chat)
        current_scope.set(None)  # A tool of another thread may have started this run.
        watcher = ModelWatcher(execution)
        if execution.limits.daily_cost and execution.operation and execution.operation.begins_turn:
            await watcher.read_spending()  # A call that was approved or deferred is left to finish.
        try:
            with watcher.watching():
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

    def stores_differences(self) -> bool:
        """Its messages channel stores only each step's additions already."""
        return False

    def _find_signature(self, approval: Approval) -> Signature | None:
        if not approval.is_nested and self._toolbox.has(approval.tool):
            return self._toolbox.get(approval.tool)
        tool = registry.find(approval.tool_reference)
        if tool is None:
            return None
        return Signature(tool)
