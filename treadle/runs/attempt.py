"""One job's attempt at one run."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained, GraphRecursionError
from langgraph.runtime import RunControl
from langgraph.types import Command

from treadle import private
from treadle.calls.refusals import CallRefusedError
from treadle.deferred import work as deferred
from treadle.deferred.work import Work
from treadle.errors import (
    ConflictError,
    DatabaseError,
    LeaseLostError,
    PermissionDeniedError,
    ThreadBusyError,
    ThreadNotFoundError,
    TreadleError,
)
from treadle.host import answers, breakpoints, commands, held, rating
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import at_latest
from treadle.host.execution import Execution, Invocation
from treadle.host.host import Host
from treadle.host.validation import check_config
from treadle.runs import callback_events
from treadle.runs.event_log import EventLog, EventWriter
from treadle.runs.input_saver import InputSaver
from treadle.runs.recovery import Recovery
from treadle.runs.repository import RunRepository
from treadle.runs.run import GraphOptions, Run, RunRequest, RunStatus
from treadle.runs.sse import ChunkEncoder, encode_event
from treadle.state.context import Context
from treadle.state.operations import Operation
from treadle.state.values import clean
from treadle.store import approvals, checkpoints, ledger
from treadle.store.database import lease_lost
from treadle.tracing import runs as run_spans

log = logging.getLogger("treadle.runs")

_MAX_BUFFERED_BYTES = 2_000_000  # Each `values` event holds the whole thread, and steps can outrun their storage.
_TRANSIENT_ERRORS = (LeaseLostError, DatabaseError, ThreadBusyError)


class _SupersededError(Exception):
    """Between two attempts, a caller outside the queue went on with the thread."""


class _AtBreakpointError(Exception):
    """An earlier attempt reached a breakpoint, so nothing is left of the run."""


class RunAttempt:
    """Executes a run that its job has started, and then finishes it or hands it over to a new job."""

    def __init__(
        self,
        run: Run,
        *,
        host: Host,
        hosted: HostedGraph,
        repository: RunRepository,
        event_log: EventLog,
        recovery: Recovery,
        tool_loop: asyncio.AbstractEventLoop,
        group_approvals: bool,
    ) -> None:
        assert run.request is not None
        self.run = run
        self._request, unreadable_request = RunRequest.loads(run.request)
        self._graph_options, unreadable_options = GraphOptions.of(run)
        self._refusal = unreadable_request or unreadable_options
        self._host = host
        self._hosted = hosted
        self._repository = repository
        self._event_log = event_log
        self._recovery = recovery
        self._tool_loop = tool_loop
        self._group_approvals = group_approvals
        self._input_saver = InputSaver(host, hosted, run, self._request, self._graph_options, self._confirm_job)
        self._control = RunControl()
        self._stopped = run.cancel is not None
        self._graph_task: asyncio.Task[Any] | None = None
        self._execution: Execution | None = None
        self._writer: EventWriter | None = None

    @property
    def operations(self) -> list[Operation]:
        """What this attempt has done."""
        if self._execution is None:
            return []
        return self._execution.lease.operations

    def stop_after_step(self) -> None:
        """Stop between two steps, where nothing is in flight."""
        self._control.request_drain()

    def stop(self) -> None:
        """Stop at once."""
        if self._graph_task and not self._stopped:
            self._graph_task.cancel()
        self._stopped = True

    async def execute(self) -> RunStatus | None:
        """Make the attempt. Return the run's final status, or None if it is another job's now."""
        status: RunStatus = "interrupted"
        error = None
        try:
            if not self._stopped:
                status = await self._stream()
        except (GraphDrained, ThreadBusyError):
            self._stopped = True
        except (LeaseLostError, DatabaseError) as failure:
            log.warning("The attempt was cut short: %s", failure)
            await self._hand_over(crashed=True)
            return None
        except (_SupersededError, ThreadNotFoundError):
            return await self._finish("interrupted", cancel_handled=True)
        except Exception as failure:
            status = "error"
            run_spans.note_failure(failure)
            error = _report_failure(failure, self.run)

        if error:
            try:
                await self._input_saver.save(failed=True)
            except _TRANSIENT_ERRORS as failure:
                log.warning("Keeping the failed run's message was cut short: %s", failure)
                await self._hand_over(crashed=True)
                return None
            except Exception as failure:
                _report_failure(failure, self.run)

        if status != "interrupted":
            final_status = await self._finish(status, error=error)
            if final_status:
                return final_status
        return await self._handle_unfinished()

    async def _stream(self) -> RunStatus:
        """Run the graph, and store its events. Return "success", or "interrupted" if it was stopped."""
        run = self.run
        encoder = ChunkEncoder(run.modes, group_approvals=self._group_approvals)
        writer = await self._event_log.open_writer(run)
        self._writer = writer
        metadata = {"run_id": run.id, "thread_id": run.thread_id, "attempt": run.attempts}
        self._event_log.append(writer, encode_event("metadata", metadata))

        async def drain() -> None:
            if sum(map(len, writer.buffer)) > _MAX_BUFFERED_BYTES:
                await self._event_log.flush(writer)

        def emit(chunk: Any) -> None:
            for encoded in encoder.encode(chunk):
                self._event_log.append(writer, encoded)
            if encoder.starts_reply(chunk):
                self._event_log.write_now(writer)

        options = {"stream_mode": encoder.graph_modes, "subgraphs": self._request.subgraphs, "control": self._control}
        options |= self._breakpoint_options
        try:
            if self._refusal:
                raise self._refusal
            # An answer goes on to the guard, whose refusal closes the approval that the revoked key gave.
            if run.key_is_revoked and not self._request.is_answer:
                raise PermissionDeniedError("The API key that sent this run has been revoked. Its message is kept.")
            invocation = self._build_invocation(options, may_have_begun=run.attempts > 1)
            invocation = replace(invocation, drain=drain)
            self._graph_task = asyncio.create_task(self._run_graph(invocation, emit))
            if self._stopped:
                self._graph_task.cancel()
            await asyncio.wait([self._graph_task])
        finally:
            for encoded in encoder.encode_end():
                self._event_log.append(writer, encoded)
            await self._event_log.flush(writer)
        if self._graph_task.cancelled():
            return "interrupted"
        self._graph_task.result()  # This raises if the graph failed.
        return "success"

    async def _run_graph(self, invocation: Invocation, emit: Callable[[Any], None]) -> None:
        run = partial(self._host.run, self._hosted, emit=emit)
        try:
            if self.run.purpose:
                work = Work(self.run.purpose, str(self.run.subject), self._request.context["owner"])
                await deferred.do(self._host, self._hosted, work, invocation, emit)
            elif callback_events.MODE in self.run.modes:
                await callback_events.run_with_events(run, invocation, emit)
            else:
                await run(invocation)
        except _AtBreakpointError:
            emit(("updates", {"__interrupt__": ()}))

    @property
    def _breakpoint_options(self) -> dict[str, Any]:
        options = self._graph_options
        return {"interrupt_before": options.interrupt_before, "interrupt_after": options.interrupt_after}

    def _build_invocation(self, options: dict[str, Any], *, may_have_begun: bool) -> Invocation:
        request = self._request
        config = request.config_for(self.run.id)
        if self._hosted.is_plain:
            config["run_name"] = self._hosted.name
        caller = Context(self.run.user_id)
        if self.run.purpose is None:
            caller = self._hosted.adapter.check_caller(request.context)
        return Invocation(
            request.input,
            check_config(self._hosted.graph.config, config),
            caller,
            self._tool_loop,
            options,
            run_id=str(self.run.id),
            may_create_thread=False,
            answers_are_recorded=True,
            on_lease=partial(self._on_lease, may_have_begun=may_have_begun),
            key_id=self.run.key_id,
            context=self._graph_options.context,
            assistant_id=self.run.assistant_id,
            auth_user=self.run.auth_user,
            streams_only_output=self._hosted.is_plain,
            vouched_at=self._graph_options.read_vouched_at(),
        )

    async def _on_lease(
        self, execution: Execution, graph_input: Any, config: RunnableConfig, *, may_have_begun: bool
    ) -> tuple[Any, RunnableConfig]:
        await self._confirm_job()
        self._execution = execution
        if self._graph_options.checkpoint_map:
            config = private.with_configurable(config, {"checkpoint_map": self._graph_options.checkpoint_map})
        if may_have_begun:
            graph_input, config = await self._remaining_work(execution, graph_input, config)
        cannot_be_kept = graph_input is not None and not held.is_message(graph_input)
        # A worker's own work has an absent user too, but the answer to a review is meant to end the pause.
        if cannot_be_kept and self.run.purpose is None and held.would_end_pause_unasked(execution):
            raise ConflictError("The thread paused just as this run was due. Its input was not used, so send it again.")
        if commands.steers(graph_input):
            graph_input = await commands.once(execution.graph, config, graph_input, str(self.run.id))
        return graph_input, config

    async def _confirm_job(self) -> None:
        """Raise if the run has been taken over. Call it with the lease held.

        The lease alone fences only a worker that took it before the takeover.
        """
        if not await self._repository.has_same_job(self.run):
            raise lease_lost()

    async def _remaining_work(
        self, execution: Execution, graph_input: Any, config: RunnableConfig
    ) -> tuple[Any, RunnableConfig]:
        """Return the input and config that finish what an earlier attempt began."""
        assert execution.operation is not None
        progress = await self._get_progress()
        if progress.is_superseded:
            execution.operation.end("cancelled")
            raise _SupersededError
        stops = breakpoints.of_run(execution.graph, self._breakpoint_options)
        if await breakpoints.has_stopped(execution.graph, self.run.thread_id, str(self.run.id), stops):
            execution.lease.status = "interrupted"
            execution.operation.end("paused")
            raise _AtBreakpointError
        if progress.has_begun:
            return None, at_latest(config)
        if not (isinstance(graph_input, Command) and graph_input.resume is not None):
            return graph_input, config

        # A call may have finished with no checkpoint after it yet, and then its answer has been used.
        snapshot = await execution.graph.aget_state(config)
        pending = {interrupt.id for interrupt in snapshot.interrupts}
        if answers.is_bare(graph_input.resume):
            if pending:  # It was given at a breakpoint, and the graph has come to its next question.
                return None, at_latest(config)
            return graph_input, config
        unused = {key: answer for key, answer in graph_input.resume.items() if key in pending}
        if not unused:
            return None, at_latest(config)
        return replace(graph_input, resume=unused), config

    async def _handle_unfinished(self) -> RunStatus | None:
        """Find out why the run stopped or could not be finished: a takeover, a stopping worker, or a cancel."""
        current = await self._repository.find_run(self.run.id)
        if current is None or current.job_id != self.run.job_id:
            return None
        if current.cancel is None:
            await self._hand_over(crashed=False)
            return None
        try:
            return await self._finish_cancelled(current)
        except _TRANSIENT_ERRORS as failure:
            log.warning("Finishing the cancelled run was cut short: %s", failure)
            # Wait before retrying, since the crash limit does not apply to a cancelled run.
            await asyncio.sleep(1)
            # If the job simply ended, the thread's next run would overtake this one.
            await self._hand_over(crashed=True)
            return None

    async def _finish_cancelled(self, run: Run) -> RunStatus | None:
        """Roll a cancelled run back if that was requested and is safe, or else make sure that its message is stored."""
        is_message = isinstance(self._request.input, dict)
        # An answer cannot be taken back, since its decision was recorded when its run was accepted.
        is_answer = self._request.is_answer
        may_roll_back = run.cancel == "rollback" and not is_answer and (is_message or run.started_at is None)
        try:
            async with self._host.hold(self._hosted, run.thread_id, Context(run.user_id)) as execution:
                await self._confirm_job()
                if may_roll_back and await self._roll_back(execution, run):
                    await self._repository.delete_rolled_back_run(run)
                    return "interrupted"
                if run.error:
                    execution.lease.status = "error"
            await self._input_saver.save(failed=run.error is not None)
        except _TRANSIENT_ERRORS:
            raise
        except Exception as failure:
            _report_failure(failure, run)
        return await self._finish("interrupted", cancel_handled=True)

    async def _roll_back(self, execution: Execution, run: Run) -> bool:
        """Delete the run's checkpoints. Return False, and delete nothing, if that would hide an effect."""
        progress = await self._get_progress()
        if progress.is_superseded or await self._may_have_had_effect(run):
            return False
        if progress.has_begun and run.started_at:
            await approvals.withdraw_since(self._host.database, execution.lease, run.started_at)
        if run.started_at:
            await checkpoints.delete_of_run(self._host.database, execution.lease, run.id)
            await rating.drop_rolled_back(self._host, self._hosted, execution.caller, run.thread_id, run.started_at)
            restored = await execution.graph.aget_state({"configurable": {"thread_id": run.thread_id}})
            if restored.interrupts:
                execution.lease.status = "interrupted"
        return True

    async def _may_have_had_effect(self, run: Run) -> bool:
        if run.started_at is None:
            return False
        entries = await ledger.started_in_thread(self._host.database, run.user_id, run.thread_id)
        return any(entry.started_at >= run.started_at for entry in entries)

    async def _get_progress(self) -> checkpoints.RunProgress:
        return await checkpoints.get_run_progress(self._host.database, self.run.thread_id, self.run.id)

    async def _hand_over(self, *, crashed: bool) -> None:
        assert self.run.job_id is not None
        await self._recovery.hand_over(self.run.id, self.run.job_id, crashed=crashed)

    async def _finish(
        self, status: RunStatus, *, error: dict[str, str] | None = None, cancel_handled: bool = False
    ) -> RunStatus | None:
        """Finish the run, and tell this process's readers. Return None if the repository refused."""
        checkpoint_id = self._input_saver.checkpoint_id
        if self._execution and not checkpoint_id:
            checkpoint_id = self._execution.lease.checkpoint_id
        finished = await self._repository.finish_run(
            self.run,
            status,
            error=error,
            checkpoint_id=checkpoint_id,
            cancel_handled=cancel_handled,
            sender=self._event_log.sender,
        )
        if finished is None:
            # A first try may have committed just as its connection broke.
            self._event_log.announce_change(self.run.id)
            return None
        if self._writer:
            self._event_log.announce_end(finished, self._writer.last_stored_id)
        else:
            self._event_log.announce_change(finished.id)
        return finished.status


def _report_failure(error: Exception, run: Run) -> dict[str, str]:
    """Log an error, and return as much of it as a client may know."""
    if isinstance(error, TreadleError | GraphRecursionError | CallRefusedError):
        log.warning("The run failed with %s", type(error).__name__)
        return {"error": type(error).__name__, "message": clean(str(error))}
    log.error("The run raised an exception", exc_info=error)
    return {"error": "InternalError", "message": f"The run hit an internal error (reference {run.id})."}
