"""One job's attempt at one run."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained, GraphRecursionError
from langgraph.runtime import RunControl
from psycopg.types.json import Jsonb

from treadle.errors import DatabaseError, LeaseLostError, ThreadBusyError, ThreadNotFoundError, TreadleError
from treadle.graph.compiled import AgentGraph
from treadle.host.execution import Execution, Invocation
from treadle.host.validation import check_config
from treadle.runs import notices, records, resumption
from treadle.runs.frames import Framer, frame
from treadle.runs.journal import Journal, Writer
from treadle.runs.records import COLUMNS, Order, Record, Status
from treadle.state.turn import Usage
from treadle.state.values import clean
from treadle.store.database import lease_lost

log = logging.getLogger("treadle.runs")

current_record: ContextVar[Record | None] = ContextVar("treadle_record", default=None)
"""So that every log line can name its run and thread."""

_FINISH = f"""
UPDATE runs SET
    status = CASE WHEN error IS NULL THEN %(status)s ELSE status END, error = coalesce(error, %(error)s),
    checkpoint_id = %(checkpoint_id)s, job_id = NULL, request = NULL, updated_at = clock_timestamp()
WHERE id = %(id)s AND job_id = %(job_id)s AND (cancel IS DISTINCT FROM 'rollback' OR %(wound_up)s)
RETURNING {COLUMNS}, pg_notify('{notices.CHANGED}', id || ' ' || %(journal)s)
"""


class Attempt:
    def __init__(self, graph: AgentGraph, journal: Journal, record: Record, tool_loop: asyncio.AbstractEventLoop):
        assert record.request is not None
        self.record = record
        self._graph, self._journal, self._tool_loop = graph, journal, tool_loop
        self._database = graph._host.database
        self._order = Order.loads(record.request)
        self._control = RunControl()
        self._playing: asyncio.Task[Any] | None = None
        self._stopped = record.cancel is not None
        self._run: Execution | None = None
        self._writer: Writer | None = None

    @property
    def usage(self) -> Usage:
        return self._run.usage if self._run else Usage()

    def pause(self) -> None:
        """Stop between two steps, where nothing is in flight."""
        self._control.request_drain()

    def stop(self) -> None:
        if self._playing and not self._stopped:
            self._playing.cancel()
        self._stopped = True

    async def make(self, hand_over: Callable[[bool], Awaitable[None]]) -> Status | None:
        """How the run ended, or None if it is another job's now. `hand_over` is told whether to count a crash."""
        status, error = "interrupted", None
        try:
            if not self._stopped and await self._play():
                status = "success"
        except (GraphDrained, ThreadBusyError):
            self._stopped = True
        except (LeaseLostError, DatabaseError) as failure:
            log.warning("The attempt was cut short: %s", failure)
            await hand_over(True)
            return None
        except (resumption.SupersededError, ThreadNotFoundError):
            return await self._finish("interrupted", None, wound_up=True)
        except Exception as failure:
            status, error = "error", _describe(failure, self.record)
        if status != "interrupted" and (ended := await self._finish(status, error, wound_up=False)):
            return ended

        now = await records.find(self._database, self.record.id)
        if now is None or now.job_id != self.record.job_id:
            return None
        if now.cancel is None:
            await hand_over(False)
            return None
        try:
            return await self._wind_up(now)
        except (LeaseLostError, DatabaseError, ThreadBusyError) as failure:
            # Were the job just to end, the thread's next run would overtake this one.
            log.warning("Winding up was cut short: %s", failure)
            await asyncio.sleep(1)  # no limit of crashes ends these tries
            await hand_over(True)
            return None

    async def _play(self) -> bool:
        """False if it was stopped."""
        record, framer = self.record, Framer(self.record.modes)
        stored = 0
        if record.attempts > 1:
            rows = await self._database.fetch("SELECT max(last_event) FROM run_events WHERE run_id = %s", [record.id])
            stored = rows[0]["max"] or 0
        self._writer = writer = Writer(record.id, record.job_id or 0, stored)
        about = {"run_id": record.id, "thread_id": record.thread_id, "attempt": record.attempts}
        self._journal.add(writer, frame("metadata", about))

        def emit(chunk: Any) -> None:
            for framed in framer.frames(chunk):
                self._journal.add(writer, framed)
            if framer.begins_answer(chunk):
                self._journal.hurry()

        options = {"stream_mode": framer.graph_modes, "subgraphs": self._order.subgraphs, "control": self._control}
        try:
            request = self._request(options, again=record.attempts > 1)
            self._playing = asyncio.create_task(self._graph._host.run(self._graph._hosted, request, emit))
            if self._stopped:
                self._playing.cancel()
            await asyncio.wait([self._playing])
        finally:
            await self._journal.flush(writer)
        return not self._playing.cancelled() and (self._playing.result() or True)

    def _request(self, options: dict[str, Any], *, again: bool) -> Invocation:
        async def revise(run: Execution, given: Any, config: RunnableConfig) -> tuple[Any, RunnableConfig]:
            await self._confirm_job()
            self._run = run
            return await resumption.remainder(run, self.record, given, config) if again else (given, config)

        order = self._order
        config: Any = order.config | {"metadata": order.config.get("metadata", {}) | {"run_id": str(self.record.id)}}
        context = self._graph._hosted.adapter.check_caller(order.context)
        config = check_config(self._graph.config, config)
        return Invocation(
            order.input, config, context, self._tool_loop, options, may_create_thread=False, on_lease=revise
        )

    async def _confirm_job(self) -> None:
        """Call with the thread held. The lease fences only a worker that took it before its run was taken over."""
        mine = [self.record.id, self.record.job_id]
        if not await self._database.fetch("SELECT 1 FROM runs WHERE id = %s AND job_id = %s", mine):
            raise lease_lost()

    async def _wind_up(self, record: Record) -> Status | None:
        """After a cancel: take the run out of its thread, or else make sure that its message is there."""
        is_message = isinstance(self._order.input, dict)
        try:
            request = self._request({"interrupt_before": "*", "stream_mode": "custom"}, again=True)
            async with self._graph._host.hold(self._graph._hosted, record.thread_id, request.caller) as run:
                await self._confirm_job()
                # An answer cannot be taken back: its call may have been refused or run already.
                undoable = record.cancel == "rollback" and (is_message or record.started_at is None)
                if undoable and await resumption.roll_back(run, record):
                    await self._database.fetch(
                        "DELETE FROM runs WHERE id = %s AND job_id = %s RETURNING pg_notify(%s, id::text)",
                        [record.id, record.job_id, notices.CHANGED],
                    )
                    return "interrupted"
                begun, _ = await resumption.progress(run, record)
                run.lease.status = "error" if record.error else None
            if is_message and not begun:
                await self._graph._host.run(self._graph._hosted, request, lambda _: None)
        except (LeaseLostError, DatabaseError, ThreadBusyError):
            raise  # these pass, so the caller tries again
        except Exception as failure:
            _describe(failure, record)
        return await self._finish("interrupted", None, wound_up=True)

    async def _finish(self, status: str, error: dict[str, str] | None, *, wound_up: bool) -> Status | None:
        params = {
            "id": self.record.id,
            "job_id": self.record.job_id,
            "status": status,
            "error": Jsonb(error) if error else None,
            "checkpoint_id": self._run.lease.checkpoint_id if self._run else None,
            "wound_up": wound_up,
            "journal": self._journal.name,
        }
        if not (rows := await self._database.fetch(_FINISH, params)):
            self._journal.changed(str(self.record.id))  # a first try may have committed as its connection broke
            return None
        del rows[0]["pg_notify"]
        self._journal.ended(record := Record(**rows[0]), self._writer)
        return record.status


def _describe(error: Exception, record: Record) -> dict[str, str]:
    """Log an error, and say as much of it as a client may know."""
    if isinstance(error, TreadleError | GraphRecursionError):
        log.warning("The run failed with %s", type(error).__name__)
        return {"error": type(error).__name__, "message": clean(str(error))}
    log.error("The run raised an exception", exc_info=error)
    return {"error": "InternalError", "message": f"The run hit an internal error (reference {record.id})."}
