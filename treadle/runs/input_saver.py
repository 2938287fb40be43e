"""Putting a run's message in its thread, when the run itself ended before it did."""

import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from treadle import loops
from treadle.errors import DatabaseError, LeaseLostError, ThreadBusyError
from treadle.graph.validation import as_list
from treadle.host import commands, held
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import at_latest, state_schema
from treadle.host.execution import Execution, Invocation
from treadle.host.host import Host
from treadle.host.validation import check_config
from treadle.runs.run import GraphOptions, Run, RunRequest
from treadle.runs.thread_state import thread_config
from treadle.state.context import Context
from treadle.store import checkpoints

log = logging.getLogger("treadle.runs")

_RUN_NO_NODE = {"interrupt_before": "*", "stream_mode": "custom"}


class _PausedError(Exception):
    """The input is a timer's and has no message, so nothing of it is worth ending the thread's pause for."""


class InputSaver:
    """Saves the message of one run that failed, was cancelled or was given up.

    A deploy may have changed any of the user's code since the run was accepted, so the message depends on none of it.
    No node runs, and the caller is a plain `Context`.
    """

    def __init__(
        self,
        host: Host,
        hosted: HostedGraph,
        run: Run,
        request: RunRequest,
        options: GraphOptions,
        confirm_job: Callable[[], Awaitable[None]],
    ) -> None:
        self._host = host
        self._hosted = hosted
        self._run = run
        self._request = request
        self._options = options
        self._confirm_job = confirm_job
        self._execution: Execution | None = None

    @property
    def checkpoint_id(self) -> str | None:
        """The checkpoint that has the message, if it had to be kept."""
        if self._execution is None:
            return None
        return self._execution.lease.checkpoint_id

    @property
    def _is_kept_out_by_pause(self) -> bool:
        return self._execution is not None and held.would_end_pause_unasked(self._execution)

    async def save(self, *, failed: bool) -> None:
        """Put the message in the thread, unless it is there.

        A run that was only cancelled keeps its other state fields too, if their reducers take them.
        """
        given = self._input_to_keep()
        if given is None or await self._is_applied():
            return
        if not failed:
            try:
                await self._apply(given)
                return
            except (DatabaseError, LeaseLostError, ThreadBusyError):
                raise
            except Exception:
                log.exception("The cancelled run's input cannot be applied, so only its message is kept")
        await self._apply(self._hosted.adapter.essential_input(given))
        if failed and not self._is_kept_out_by_pause:
            async with self._host.hold(self._hosted, self._run.thread_id, Context(self._run.user_id)) as execution:
                execution.lease.status = "error"

    def _input_to_keep(self) -> dict[str, Any] | None:
        """Return the run's input. Of a command, that is the messages in its update, unless it is an answer."""
        given = self._request.input
        if not isinstance(given, Command):
            return given
        if self._request.is_answer:
            return None
        updates = [as_list(value) for key, value in commands.pairs_of(given) if key == "messages"]
        if not any(updates):
            return None
        return {"messages": [message for update in updates for message in update]}

    async def _is_applied(self) -> bool:
        """Whether the run got past its first checkpoint, which holds the input but does not show it."""
        progress = await checkpoints.get_run_progress(self._host.database, self._run.thread_id, self._run.id)
        if not progress.has_begun and isinstance(self._request.input, Command):
            began_at = thread_config(self._run.thread_id, self._request.config["configurable"].get("checkpoint_id"))
            return commands.is_stored(await self._host.saver.aget_tuple(began_at), str(self._run.id))
        if not progress.has_begun:
            return False
        if progress.is_superseded:
            return True  # The next turn applied it, as it closed this one.
        if state_schema(self._hosted.graph) is None:
            return True  # An `@entrypoint` runs from that checkpoint, beside which its finished tasks are stored.
        latest = await self._host.saver.aget_tuple(thread_config(self._run.thread_id))
        return latest is None or latest.metadata.get("source") != "input"

    async def _apply(self, graph_input: dict[str, Any]) -> None:
        config = self._request.config_for(self._run.id)
        invocation = Invocation(
            graph_input,
            check_config(self._hosted.graph.config, config),
            Context(self._run.user_id),
            loops.tool_loop(),
            _RUN_NO_NODE,
            run_id=str(self._run.id),
            may_create_thread=False,
            on_lease=self._on_lease,
            only_keeps_input=True,
            vouched_at=self._options.read_vouched_at(),
        )
        with contextlib.suppress(_PausedError):
            await self._host.run(self._hosted, invocation, lambda _: None)

    async def _on_lease(
        self, execution: Execution, graph_input: Any, config: RunnableConfig
    ) -> tuple[Any, RunnableConfig]:
        await self._confirm_job()
        if await self._is_applied():
            raise LeaseLostError("Another run went on with the thread meanwhile.")
        self._execution = execution
        if self._is_kept_out_by_pause:
            if not held.is_message(graph_input):
                raise _PausedError
            return graph_input, config
        # An input that the state refused would be refused again whenever the thread is read.
        await checkpoints.delete_of_run(self._host.database, execution.lease, self._run.id)
        if await self._host.saver.aget_tuple(config) is None:
            return graph_input, at_latest(config)  # The checkpoint that the run named has been rolled back.
        return graph_input, config
