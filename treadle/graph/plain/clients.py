"""What a client may do to a thread of any graph: as on the Agent Server, it may write the state and steer the run."""

import itertools
import logging
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import InvalidUpdateError
from langgraph.graph import END
from langgraph.types import Command, StateSnapshot, StateUpdate

from treadle import private
from treadle.calls import direct
from treadle.errors import InvalidInputError, TreadleError
from treadle.graph.plain import closing, steps
from treadle.host import commands, pauses
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import Graph, read_state, starting_point, without_schemas
from treadle.host.clients import ClientRules, Supersteps, inherit_calls
from treadle.host.execution import Execution
from treadle.store import approvals, checkpoints, pruning
from treadle.store.database import Database

log = logging.getLogger("treadle.graph")


class PlainRules(ClientRules):
    def __init__(self, hosted: HostedGraph) -> None:
        self._hosted = hosted
        self._adapter = hosted.adapter

    def check_input(self, given: Any) -> Any:
        if isinstance(given, dict):
            commands.check_keys(given)
        return given

    def check_command(self, command: Command[Any]) -> Command[Any]:
        commands.check_keys(key for key, _ in commands.pairs_of(command))
        if self._hosted.factory is None:  # Otherwise the graph is not known until the run begins.
            commands.check_destinations(self._hosted.graph, command)
        return command

    def check_stream_modes(self, modes: Sequence[str]) -> None:
        """Offer every mode."""

    def check_updates(self, supersteps: Supersteps) -> Supersteps:
        return [[StateUpdate(self._check_values(each.values), each.as_node) for each in step] for step in supersteps]

    def _check_values(self, values: Any) -> Any:
        if isinstance(values, Command):
            if values.resume is not None:
                raise InvalidInputError("An update cannot resume. Send the answer with a run.")
            return self._adapter.check_input(self.check_command(values))
        if isinstance(values, dict):
            return self._adapter.check_update(self.check_input(values))
        return values

    async def apply_updates(
        self, execution: Execution, config: RunnableConfig, supersteps: Supersteps
    ) -> RunnableConfig:
        """An update drops the step's unfinished tasks, so the approvals that those waited for are withdrawn."""
        graph = execution.graph
        latest: RunnableConfig = {"configurable": {"thread_id": execution.thread_id, "checkpoint_ns": ""}}
        if not config["configurable"]["checkpoint_ns"]:
            _, config = await starting_point(graph, config)
            self._check_for_graph(graph, supersteps)
        asked_before = await pauses.approval_ids(execution.saver, latest)
        try:
            updated = await without_schemas(graph).abulk_update_state(config, supersteps)
        except TreadleError:
            raise
        except InvalidUpdateError as error:
            raise InvalidInputError(f"The update was refused: {str(error).splitlines()[0][:300]}") from None
        except Exception as error:
            log.warning("A client's update of the state was refused", exc_info=error)
            raise InvalidInputError(
                f"The update was refused: a reducer or an edge of the graph raised {type(error).__name__}."
            ) from None

        if asked_before:
            dropped = asked_before - await pauses.approval_ids(execution.saver, latest)
            await approvals.withdraw(execution.database, execution.lease, dropped, "An update of the state dropped it.")
        await _set_status(execution, latest)
        return updated

    def _check_for_graph(self, graph: Graph, supersteps: Supersteps) -> None:
        for update in itertools.chain.from_iterable(supersteps):
            if isinstance(update.values, dict):
                self._adapter.check_for_graph(graph, update.values.items())

    async def copy_state(self, execution: Execution, source: StateSnapshot) -> None:
        """Copy every checkpoint. If the original has effects or approvals, the copy's unfinished turn is ended."""
        graph = execution.graph
        source_id = source.config["configurable"]["thread_id"]
        config: RunnableConfig = {"configurable": {"thread_id": execution.thread_id}}
        await checkpoints.copy_thread(execution.database, execution.lease, source_id, execution.caller.user_id)
        copied, is_readable = await read_state(graph, config, graph.aget_state)
        # The original may have gone on since `source` was read.
        source = copied._replace(config=private.with_configurable(copied.config, {"thread_id": source_id}))

        has_calls = await inherit_calls(execution.database, execution.caller, source, execution.thread_id)
        if has_calls and copied.tasks:
            closing_results = await self._adapter.results_for_copy(execution.database, execution.caller, source)
            if not is_readable:
                saved, _ = await starting_point(graph, config)
                assert saved
                await closing.end_step(graph, config, saved, {})
            await graph.aupdate_state(config, None, as_node=END)
            if closing_results:
                await closing.add_results(graph, config, copied, closing_results)
        await _set_status(execution, config)

    async def prune(self, execution: Execution) -> None:
        async with steps.pruning(execution):
            await pruning.keep_latest(execution.database, execution.lease, execution.graph)

    def output(self, values: Any) -> Any:
        graph = self._hosted.graph
        if not isinstance(values, dict) or isinstance(graph.output_channels, str):
            return values
        # A factory's graph may have more fields than are known here.
        hidden = set(graph.stream_channels_list) - set(graph.output_channels)
        return {key: value for key, value in values.items() if key not in hidden}

    async def call_outcomes(self, database: Database, user_id: str, snapshot: StateSnapshot) -> dict[str, Any]:
        thread_id = snapshot.config["configurable"]["thread_id"]
        outcomes = {}
        for call in closing.open_calls(user_id, thread_id, snapshot.values):
            for entry in await direct.effects_within(database, thread_id, call.key):
                if entry.tool == call.tool_call["name"] or entry.outcome == "unknown":
                    outcome = {"outcome": entry.exact_outcome, "args": entry.args, "key": entry.key}
                    outcomes[str(call.tool_call["id"])] = outcome
        return outcomes


async def _set_status(execution: Execution, config: RunnableConfig) -> None:
    snapshot, _ = await read_state(execution.graph, config, execution.graph.aget_state)
    if snapshot.next:
        execution.lease.status = "interrupted"
    else:
        execution.lease.status = "idle"
