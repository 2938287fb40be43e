"""The adapter for a graph of which nothing is assumed."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, StateSnapshot

from treadle.calls import direct, edits, registry
from treadle.calls.previews import PolicyRunner
from treadle.calls.scope import current_scope
from treadle.calls.signature import Signature
from treadle.calls.toolbox import Toolbox
from treadle.errors import InvalidInputError, ModelError, ModelModerationError, TreadleError
from treadle.graph.execution import ChatExecution, current_chat
from treadle.graph.plain import closing, results, tasks, validation
from treadle.graph.plain.clients import PlainRules
from treadle.graph.plain.watcher import Watcher
from treadle.graph.validation import as_list
from treadle.host.adapter import EditEnvironment, Ending, GraphAdapter, HostedGraph
from treadle.host.checkpoints import Graph, has_fields, names_checkpoint
from treadle.host.execution import Execution
from treadle.host.factory import GraphFactory
from treadle.host.validation import check_caller, check_context
from treadle.models import failures
from treadle.settings import Limits
from treadle.state.context import Context, is_caller_schema
from treadle.state.messages import new_id, title_of
from treadle.state.user import AuthUser
from treadle.store.approvals import Approval, EditedArguments
from treadle.store.database import Database


class PlainAdapter(GraphAdapter):
    """Fits any graph to the host. `graph` shows its shape: a factory may make another for each run."""

    is_plain = True

    def __init__(self, name: str, graph: Graph, limits: Limits, factory: GraphFactory | None) -> None:
        tasks.install()
        self._name = name
        self._graph = graph
        self._limits = limits
        self._factory = factory

    def client_rules(self, hosted: HostedGraph) -> PlainRules:
        return PlainRules(hosted)

    def check_caller(self, given: Any) -> Context:
        schema: Any = self._graph.context_schema
        if not is_caller_schema(schema):
            schema = Context
        return check_caller(given, schema)

    def build_context(self, graph: Graph, caller: Context, given: Any) -> Any:
        schema: Any = graph.context_schema
        if is_caller_schema(schema):
            return check_caller(caller, schema)
        return check_context(given, schema)

    def build_config(
        self,
        config: RunnableConfig,
        caller: Context,
        assistant_id: str | None = None,
        auth_user: dict[str, Any] | None = None,
    ) -> RunnableConfig:
        """Put the caller and the run where the Agent Server does, over whatever the config had there."""
        user = AuthUser.of(caller, auth_user)
        metadata = config.get("metadata") or {}
        names = {"graph_id": self._name, "assistant_id": assistant_id or self._name}
        configurable = {
            "user_id": caller.user_id,
            **config["configurable"],
            **names,
            "run_id": metadata.get("run_id") or new_id(),
            "langgraph_auth_user": user,
            "langgraph_auth_user_id": user.identity,
            "langgraph_auth_permissions": list(user.permissions),
        }
        return {**config, "configurable": configurable, "metadata": metadata | names}

    def has_messages(self) -> bool:
        graph: Graph | None = self._graph
        if self._factory:
            graph = self._factory.last_built
        return graph is None or "messages" in graph.channels  # Until a factory has made its graph, assume so.

    def check_input(self, given: Any) -> dict[str, Any] | Command[Any] | None:
        return validation.check_input(self._graph, given, self._limits)

    def check_update(self, given: Any) -> dict[str, Any]:
        return validation.check_update(self._graph, given, self._limits)

    def check_for_graph(self, graph: Graph, update: Iterable[tuple[str, Any]]) -> None:
        if self._factory:
            for key, value in update:
                validation.check_update(graph, {key: value}, self._limits)

    async def check_edit(
        self, approval: Approval, args: dict[str, Any], environment: EditEnvironment
    ) -> EditedArguments:
        tool = registry.find(approval.tool_reference)
        if tool is None:
            return EditedArguments(args)  # The guard checks it when the call is made again.
        signature = Signature(tool)
        caller = environment.caller
        snapshot = environment.snapshot
        context = direct.context_for(signature, caller, None)
        runtime = ToolRuntime(snapshot.values, context, snapshot.config, lambda _: None, "edit", environment.store)
        runner = PolicyRunner(caller, environment.tool_loop, self._limits.tool_seconds)
        return await edits.check(approval, args, signature, signature.injected_values(runtime, {}), runner)

    def essential_input(self, new_input: dict[str, Any]) -> dict[str, Any]:
        return new_input | {validation.DROPS_REFUSED: True}

    def title(self, new_input: dict[str, Any]) -> str:
        return title_of(_messages_of(new_input))

    async def close_turn(
        self, execution: Execution, config: RunnableConfig, saved: CheckpointTuple, ending: Ending
    ) -> RunnableConfig:
        return await closing.close_turn(execution, config, saved, ending, answered_ids=())

    async def begin_turn(
        self, execution: Execution, config: RunnableConfig, saved: CheckpointTuple | None, new_input: dict[str, Any]
    ) -> tuple[Any, RunnableConfig]:
        graph = execution.graph
        prepared = dict(new_input)
        drops_refused = prepared.pop(validation.DROPS_REFUSED, False)
        if has_fields(graph):
            for key, refusal in (await self._find_refusals(graph, saved, prepared)).items():
                if not drops_refused:
                    raise refusal
                del prepared[key]

        if saved and closing.may_be_open(graph, saved):
            answered_ids = [each.tool_call_id for each in _messages_of(prepared) if isinstance(each, ToolMessage)]
            config = await closing.close_turn(execution, config, saved, "message", answered_ids)
        elif not names_checkpoint(config):
            execution.saver.expect(saved)
        return prepared.get(validation.WHOLE_INPUT, prepared), config

    async def _find_refusals(
        self, graph: Graph, saved: CheckpointTuple | None, new_input: dict[str, Any]
    ) -> dict[str, InvalidInputError]:
        """Return the fields of new input that this run's graph refuses, by its schema or by its reducers."""
        if validation.WHOLE_INPUT in new_input:
            return {validation.WHOLE_INPUT: InvalidInputError("The input must be a dict of the state's fields.")}
        refusals = {}
        fields = validation.input_fields(graph, new_input)
        for key, error in (await validation.find_refusals(graph, saved, fields)).items():
            refusals[key] = InvalidInputError(f"The state field {key!r} refused its input: {str(error)[:300]}")
        for key, value in fields.items():
            try:
                self.check_for_graph(graph, [(key, value)])
            except InvalidInputError as refusal:
                refusals[key] = refusal
        return refusals

    async def results_for_copy(self, database: Database, caller: Context, snapshot: StateSnapshot) -> list[Any]:
        thread_id = snapshot.config["configurable"]["thread_id"]
        calls = closing.open_calls(caller.user_id, thread_id, snapshot.values)
        return [await results.closing_result(database, call, "copy") for call in calls]

    @contextlib.asynccontextmanager
    async def executing(self, execution: Execution, config: RunnableConfig) -> AsyncIterator[None]:
        current_chat.set(ChatExecution(execution, Toolbox((), ())))  # A tool from `as_tool` needs a parent.
        current_scope.set(None)  # A tool of another thread may have started this run.
        watcher = Watcher(execution)
        try:
            with watcher.watching():
                yield
        except Exception as error:
            if error in watcher.model_failures and not isinstance(error, TreadleError):
                raise _as_model_error(error) from error
            raise

    def is_streamed(self, mode: str, data: Any, thread_id: str) -> bool:
        return True

    def stores_differences(self) -> bool:
        return True


def _as_model_error(error: Exception) -> ModelError:
    """Return the error that tells a client why a model call failed, where they would see only an internal one."""
    classified = failures.classify(error)
    if isinstance(classified, ModelModerationError):
        return ModelModerationError("The model's provider refused this content.")  # Nothing withholds it later.
    return classified


def _messages_of(new_input: dict[str, Any]) -> list[BaseMessage]:
    try:
        return convert_to_messages(as_list(new_input["messages"]))
    except Exception:
        return []  # It has no messages, or they are not LangChain's.
