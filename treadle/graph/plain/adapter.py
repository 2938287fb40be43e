"""The adapter for a graph of which nothing is assumed."""

import contextlib
from typing import Any

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Command, StateSnapshot

from treadle.graph.plain import validation
from treadle.graph.plain.clients import PlainRules
from treadle.graph.validation import as_list
from treadle.host.adapter import EditEnvironment, Ending, GraphAdapter, HostedGraph
from treadle.host.checkpoints import Graph
from treadle.host.execution import Execution
from treadle.host.validation import check_caller, check_context
from treadle.settings import Limits
from treadle.state.context import Context, is_caller_schema
from treadle.state.messages import new_id, title_of
from treadle.state.user import AuthUser
from treadle.store.approvals import Approval, EditedArguments
from treadle.store.database import Database


class PlainAdapter(GraphAdapter):
    """Fits any graph to the host. `graph` shows its shape: a factory may make another for each run."""

    is_plain = True

    def __init__(self, name: str, graph: Graph, limits: Limits) -> None:
        self._name = name
        self._graph = graph
        self._limits = limits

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
        return "messages" in self._graph.channels

    def check_input(self, given: Any) -> dict[str, Any] | Command[Any] | None:
        return validation.check_input(self._graph, given, self._limits)

    def check_update(self, given: Any) -> dict[str, Any]:
        return validation.check_update(self._graph, given, self._limits)

    async def check_edit(
        self, approval: Approval, args: dict[str, Any], environment: EditEnvironment
    ) -> EditedArguments:
        return EditedArguments(args)

    def essential_input(self, new_input: dict[str, Any]) -> dict[str, Any]:
        return new_input

    def title(self, new_input: dict[str, Any]) -> str:
        try:
            return title_of(convert_to_messages(as_list(new_input["messages"])))
        except Exception:
            return ""  # It has no messages, or they are not LangChain's.

    async def close_turn(
        self, execution: Execution, config: RunnableConfig, saved: CheckpointTuple, ending: Ending
    ) -> RunnableConfig:
        return config

    async def begin_turn(
        self, execution: Execution, config: RunnableConfig, saved: CheckpointTuple | None, new_input: dict[str, Any]
    ) -> tuple[Any, RunnableConfig]:
        return new_input.get(validation.WHOLE_INPUT, new_input), config

    async def results_for_copy(self, database: Database, caller: Context, snapshot: StateSnapshot) -> list[Any]:
        return []

    def executing(self, execution: Execution, config: RunnableConfig) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def is_streamed(self, mode: str, data: Any, thread_id: str) -> bool:
        return True

    def stores_differences(self) -> bool:
        return True
