"""How one trace follows a run: from its caller's header, through its row, to each worker that attempts it.

    submit_run            It ends at once, so that it has been sent whatever becomes of the workers.
      attempt_run         There is one for each attempt.
        invoke_agent

A span is sent when it ends, so a worker that is killed leaves finished spans whose parents never arrive, and some
backends drop those. So the ids of an attempt's two spans follow from the run's row, and the worker that recovers the
run sends them in its place.
"""

import contextlib
import contextvars
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from treadle.tracing import provider
from treadle.tracing.span import Attributes, Span, mark_failed

TraceContext = dict[str, str]
"""The W3C headers `traceparent` and `tracestate`."""

HEADERS = ("traceparent", "tracestate")

_MAX_HEADER_CHARS = 512
_PROPAGATOR = TraceContextTextMapPropagator()
_AGENT_SPAN_IDS = "treadle.agent_span_ids"


@dataclass(frozen=True)
class Attempt:
    """One worker's attempt at a run."""

    run_id: UUID
    thread_id: str
    agent: str | None
    number: int
    trace_context: TraceContext | None
    """None if the process that accepted the run did not trace."""

    def span_id(self, span_name: str) -> int:
        seed = f"{self.run_id} {self.number} {span_name}"
        return int.from_bytes(hashlib.sha256(seed.encode()).digest()[:8])


@contextlib.contextmanager
def joining(headers: Mapping[str, str]) -> Iterator[None]:
    """Continue the trace that a request's headers name, unless an application around Treadle has done so already."""
    current = trace.get_current_span().get_span_context()
    if provider.get_tracer() is None or (current.is_valid and not current.is_remote):
        yield
        return
    sent = {name: headers[name] for name in HEADERS if 0 < len(headers.get(name, "")) <= _MAX_HEADER_CHARS}
    token = context.attach(_PROPAGATOR.extract(sent, Context()))
    try:
        yield
    finally:
        context.detach(token)


def submit(run_id: UUID, thread_id: str, agent: str, purpose: str | None) -> TraceContext | None:
    """Record that a run is accepted, and return what its row must keep. That is None while tracing is off."""
    tracer = provider.get_tracer()
    if tracer is None:
        return None
    attributes = _describe_run(run_id, thread_id, agent) | {"treadle.run.purpose": purpose}
    span = Span(tracer, f"submit_run {agent}", attributes, kind=SpanKind.PRODUCER)
    span.end()
    stored: TraceContext = {}
    _PROPAGATOR.inject(stored, span.context)
    return stored or None


@contextlib.contextmanager
def attempting(attempt: Attempt) -> Iterator[None]:
    """Make the block a span in the run's trace."""
    tracer = provider.get_tracer()
    if tracer is None:
        yield
        return
    span = _start(tracer, attempt)
    span.context = context.set_value(_AGENT_SPAN_IDS, [attempt.span_id("invoke_agent")], span.context)
    span.make_current()
    try:
        yield
    except Exception as error:
        span.fail(error)
        raise
    finally:
        span.end()


def note_failure(error: Exception) -> None:
    """Mark the current attempt as failed. It may have failed before its agent began, as when a factory raises."""
    mark_failed(trace.get_current_span(), error)


def note_status(status: str) -> None:
    """Say how the current attempt has left its run."""
    trace.get_current_span().set_attribute("treadle.run.status", status)


def take_agent_span_id() -> int | None:
    """Return the id for the current attempt's first `invoke_agent` span, or None for any other."""
    span_ids = context.get_value(_AGENT_SPAN_IDS)
    if isinstance(span_ids, list) and span_ids:
        return int(span_ids.pop())
    return None


def record_lost(attempt: Attempt, started_at: datetime) -> None:
    """Send the spans that an attempt's worker left open when it died."""
    tracer = provider.get_tracer()
    if tracer is None or attempt.trace_context is None:
        return
    attempt_span = _start(tracer, attempt, started_at)
    agent_span = Span(
        tracer,
        f"invoke_agent {attempt.agent or ''}",
        _describe_run(attempt.run_id, attempt.thread_id, attempt.agent)
        | {"gen_ai.operation.name": "invoke_agent", "treadle.outcome": "lost"},
        parent=attempt_span.context,
        span_id=attempt.span_id("invoke_agent"),
        started_at=started_at,
    )
    attempt_span.describe({"treadle.run.status": "lost"})
    for span in (agent_span, attempt_span):
        span.fail("WorkerLostError")
        span.end()


def current_trace_id() -> str | None:
    """Return the id of the trace that is being recorded, as a backend shows it."""
    current = trace.get_current_span().get_span_context()
    if current.is_valid:
        return trace.format_trace_id(current.trace_id)
    return None


def empty_context_in_trace() -> contextvars.Context:
    """Return a context that has the current span, and no other variable. Even the caller's baggage is left behind."""
    empty = contextvars.Context()
    empty.run(context.attach, trace.set_span_in_context(trace.get_current_span(), Context()))
    return empty


def _start(tracer: trace.Tracer, attempt: Attempt, started_at: datetime | None = None) -> Span:
    return Span(
        tracer,
        f"attempt_run {attempt.agent or ''}",
        _describe_run(attempt.run_id, attempt.thread_id, attempt.agent) | {"treadle.run.attempt": attempt.number},
        kind=SpanKind.CONSUMER,
        parent=_PROPAGATOR.extract(attempt.trace_context or {}, Context()),
        span_id=attempt.span_id("attempt_run"),
        started_at=started_at,
    )


def _describe_run(run_id: UUID, thread_id: str, agent: str | None) -> Attributes:
    return {"treadle.run.id": str(run_id), "gen_ai.conversation.id": thread_id, "gen_ai.agent.name": agent}
