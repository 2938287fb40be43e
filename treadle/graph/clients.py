"""What a client may do to a thread of the chat agent. It speaks as the user, and never chooses what runs next."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START
from langgraph.types import Command, StateSnapshot, StateUpdate

from treadle import private
from treadle.attachments import blocks
from treadle.errors import ConflictError, InvalidInputError
from treadle.graph import client_input, repair
from treadle.graph.model_step import PRIVATE_FIELDS
from treadle.host import pauses
from treadle.host.adapter import GraphAdapter
from treadle.host.checkpoints import Graph, names_checkpoint, starting_point
from treadle.host.clients import ClientRules, Supersteps, inherit_calls
from treadle.host.execution import Execution
from treadle.store import attachments, ledger, pruning
from treadle.store.database import Database
from treadle.store.saver import Saver

_INNER_MODES = ("tasks", "checkpoints", "debug", "events")


class ChatRules(ClientRules):
    def __init__(self, graph: Graph, adapter: GraphAdapter) -> None:
        self._graph = graph
        self._adapter = adapter

    def check_input(self, given: Any) -> dict[str, Any] | None:
        if given is None or given == {}:
            return None
        return client_input.check_values(self._graph, given)

    def check_command(self, command: Command[Any]) -> Any:
        if command.resume is None and not command.goto:
            return self.check_input(command.update)
        if command.update:
            raise InvalidInputError("command.update is not supported beside resume or goto.")
        if not command.goto:
            return Command(resume=command.resume)
        if command.goto != [END]:
            raise InvalidInputError(
                f"With this agent, command.goto can only be {END!r}, which declines what is pending."
            )
        return Command(resume=command.resume, goto=END)

    def check_stream_modes(self, modes: Sequence[str]) -> None:
        for mode in modes:
            if mode in _INNER_MODES:
                raise InvalidInputError(
                    f"This agent does not offer the stream_mode {mode!r}, which would show its prompt or private state."
                )

    def check_updates(self, supersteps: Supersteps) -> Supersteps:
        updates = [update for step in supersteps for update in step]
        if len(updates) != 1:
            raise InvalidInputError("This agent takes one update at a time, so supersteps may hold only one.")
        [update] = updates
        if update.as_node not in (None, START, "model"):
            raise InvalidInputError(f"With this agent, as_node can only be {START!r} or 'model'.")
        values = client_input.check_values(self._graph, update.values or {})
        return [[StateUpdate(self._adapter.check_update(values))]]

    async def apply_updates(
        self, execution: Execution, config: RunnableConfig, supersteps: Supersteps
    ) -> RunnableConfig:
        """What runs next follows from the values: if they bring messages, a run with no input answers those."""
        values = supersteps[0][0].values or {}
        graph = execution.graph
        attachment_ids = blocks.ids_in(values.get("messages", []))
        if attachment_ids:
            owner = execution.caller.user_id
            await execution.database.run(
                lambda connection: attachments.link(connection, owner, execution.thread_id, attachment_ids)
            )
        saved, config = await starting_point(graph, config)
        if saved and private.is_unfinished(saved, graph.trigger_to_nodes):
            if not (values.get("messages") or names_checkpoint(config)):
                snapshot = await pauses.without_started(execution.database, await graph.aget_state(config))
                if snapshot.interrupts:
                    raise ConflictError("A call is pending, and an update would decline it. Answer it first.")
            config = await self._adapter.close_turn(execution, config, saved, "message")
        messages = await repair.with_free_ids(graph, config, values.get("messages", []), new_turn=False)
        as_node = "model"
        if messages:
            as_node = START
        execution.lease.status = "idle"
        return await graph.aupdate_state(config, values | {"messages": messages}, as_node=as_node)

    async def copy_state(self, execution: Execution, source: StateSnapshot) -> None:
        """Copy only the current state, with its pending calls declined."""
        saved = await Saver(execution.database).aget_tuple(source.config)  # The execution's own reads only the copy.
        closing_results = await self._adapter.results_for_copy(execution.database, execution.caller, source)
        await inherit_calls(execution.database, execution.caller, source, execution.thread_id)
        values = dict(source.values)
        if saved:
            values |= {key: value for key, value in saved.checkpoint["channel_values"].items() if key in PRIVATE_FIELDS}
        values["messages"] = [*values.get("messages", []), *closing_results]

        config: RunnableConfig = {"configurable": {"thread_id": execution.thread_id}}
        await execution.graph.aupdate_state(config, values, as_node="model")
        await execution.graph.aupdate_state(config, None, as_node=END)

    async def prune(self, execution: Execution) -> None:
        await pruning.keep_latest(execution.database, execution.lease, execution.graph)

    def output(self, values: Any) -> Any:
        return values

    async def call_outcomes(self, database: Database, user_id: str, snapshot: StateSnapshot) -> dict[str, Any]:
        thread_id = snapshot.config["configurable"]["thread_id"]
        outcomes = {}
        for call in repair.open_calls(user_id, thread_id, snapshot.values.get("messages", [])):
            entry = await ledger.find(database, call.key)
            if entry:
                outcome = {"outcome": entry.exact_outcome, "args": entry.args, "key": entry.key}
                outcomes[str(call.tool_call["id"])] = outcome
                continue
            for nested in await ledger.nested_effects(database, thread_id, call.key):
                if nested.outcome == "unknown":
                    outcome = {"outcome": "unknown", "args": call.tool_call["args"], "key": nested.key}
                    outcomes[str(call.tool_call["id"])] = outcome
        return outcomes
