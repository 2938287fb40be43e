"""The Prometheus metrics. No label names a user or a thread.

Where PROMETHEUS_MULTIPROC_DIR is set, as under `treadle serve --workers`, each process keeps its values in that folder,
and any of them reports the totals of all.
"""

import asyncio
import contextlib
import math
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from treadle.errors import DatabaseError
from treadle.state.operations import Operation, total_usage
from treadle.store import webhooks
from treadle.store.database import Database

_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180)
_REFRESH_SECONDS = 10.0
_WAIT_SECONDS = 2.0

# Only a week of the ledger is counted, which its index by time can find, since the whole of it grows without end.
_BACKLOG = f"""
SELECT (
    SELECT coalesce(extract(epoch FROM clock_timestamp() - min(updated_at)), 0)::float
    FROM runs WHERE job_id IS NOT NULL AND status = 'pending'
) AS oldest_queued_seconds, (
    SELECT count(*) FROM audit WHERE outcome = 'unknown' AND started_at > now() - interval '7 days'
) AS unknown_outcomes, (
    SELECT count(*) FROM webhook_deliveries WHERE {webhooks.IS_FAILING}
) AS failing_webhooks
"""


class _Totals(MultiProcessCollector):
    """Treadle's metrics, over all processes. An application's own are in the same folder, and may name its users."""

    def collect(self) -> Iterable[Metric]:
        everything = super().collect()  # type: ignore[no-untyped-call]
        return [metric for metric in everything if metric.name.startswith("treadle_")]


class Metrics:
    """The metrics, in a registry of their own so that a process can have several apps."""

    def __init__(self) -> None:
        registry = CollectorRegistry()
        self.registry = registry
        ProcessCollector(registry=registry)
        # What a process holds adds up. What describes the database is the same for all, so the newest reading counts.
        process_gauge = partial(Gauge, registry=registry, multiprocess_mode="livesum")
        database_gauge = partial(Gauge, registry=registry, multiprocess_mode="livemostrecent")
        self.requests = Counter("treadle_requests", "HTTP requests.", ["method", "route", "status"], registry=registry)
        self.request_seconds = Histogram(
            "treadle_request_seconds", "Time until a response began.", ["route"], buckets=_BUCKETS, registry=registry
        )
        self.runs = Counter("treadle_runs", "Runs that ended here.", ["status"], registry=registry)
        self.run_seconds = Histogram(
            "treadle_run_seconds", "Time an attempt took.", buckets=_BUCKETS, registry=registry
        )
        self.running = process_gauge("treadle_runs_running", "Runs that this worker holds.")
        self.queued = database_gauge("treadle_runs_queued", "Runs that wait for any worker.")
        self.recovered = Counter("treadle_runs_recovered", "Runs taken from a lost worker.", registry=registry)
        self.loop_blocked_seconds = Counter(
            "treadle_loop_blocked_seconds", "Time that an event loop was blocked.", ["loop"], registry=registry
        )
        self.hung_calls = process_gauge(
            "treadle_tool_calls_hung", "Threads that run on after their call was given up.", ["tool"]
        )
        self.tokens = Counter("treadle_tokens", "Model tokens.", ["kind"], registry=registry)
        self.cost = Counter(
            "treadle_cost", "What requests to models cost.", ["agent", "model", "currency"], registry=registry
        )
        self.unpriced_requests = Counter(
            "treadle_unpriced_requests", "Requests whose cost is unknown.", ["agent", "model"], registry=registry
        )
        self.task_restarts = Counter(
            "treadle_task_restarts", "Restarts of background tasks.", ["task"], registry=registry
        )
        self.oldest_queued_seconds = database_gauge(
            "treadle_oldest_queued_run_seconds", "How long the oldest queued run has waited."
        )
        self.unknown_outcomes = database_gauge(
            "treadle_unknown_outcomes", "Calls of the last 7 days whose outcome is unknown."
        )
        self.webhooks = Counter(
            "treadle_webhook_attempts", "Attempts to deliver a webhook.", ["event", "result"], registry=registry
        )
        self.failing_webhooks = database_gauge("treadle_webhooks_failing", "Deliveries that keep failing.")
        self.database_outage = database_gauge(
            "treadle_database_outage", "1 while the database is down, frozen, read-only or full."
        )
        self._reading: asyncio.Task[None] | None = None
        self._read_at = -math.inf

    def count_tokens(self, operations: Sequence[Operation]) -> None:
        """Count the tokens of one attempt at a run."""
        for kind, tokens in asdict(total_usage(operations)).items():
            self.tokens.labels(kind.removesuffix("_tokens")).inc(tokens)

    def count_cost(self, operations: Sequence[Operation], agent: str, currency: str) -> None:
        """Count what one attempt at a run has cost."""
        for operation in operations:
            if operation.cost:
                self.cost.labels(agent, str(operation.model), currency).inc(float(operation.cost))
            elif operation.kind == "model" and operation.cost is None:
                self.unpriced_requests.labels(agent, str(operation.model)).inc()

    def render(self) -> bytes:
        """Return the metrics in Prometheus's text format."""
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self.registry)
        totals = CollectorRegistry()
        _Totals(totals)  # type: ignore[no-untyped-call]
        return generate_latest(totals)

    async def refresh(self, database: Database) -> None:
        """Update the gauges that describe the database. If it is slow to answer, the counts keep their last values."""
        is_due = time.monotonic() - self._read_at > _REFRESH_SECONDS
        if is_due and (self._reading is None or self._reading.done()):
            self._read_at = time.monotonic()
            self._reading = asyncio.create_task(self._read_backlog(database))
            await asyncio.wait([self._reading], timeout=_WAIT_SECONDS)
        self.database_outage.set(database.in_outage)

    async def _read_backlog(self, database: Database) -> None:
        with contextlib.suppress(DatabaseError):
            [row] = await database.fetch(_BACKLOG)
            self.oldest_queued_seconds.set(row["oldest_queued_seconds"])
            self.unknown_outcomes.set(row["unknown_outcomes"])
            self.failing_webhooks.set(row["failing_webhooks"])
