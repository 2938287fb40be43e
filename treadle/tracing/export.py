"""Sending spans to an OTLP collector. The SDK reads the endpoint, the headers, the sampler and the rest itself."""

import os
import queue
import threading
from collections.abc import Callable, Sequence
from multiprocessing.util import Finalize

from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Status

from treadle.errors import ConfigurationError
from treadle.tracing import environment

_FLUSH_SECONDS = 2
_TRIAL_SECONDS = 5
_DELAY_MILLISECONDS = 500  # A process that is killed loses what it has not sent, and the SDK would wait for 5 s.
_BATCH_WITH_CONTENT = 32  # A collector takes 4 MB at a time by default.
_EXCEPTION_TEXTS = ("exception.message", "exception.stacktrace")


class Export:
    """A TracerProvider that sends its spans from a thread of its own, and drops them if the collector falls behind.

    Args:
        find_span_id: Gives the id for a span that is being started, or None for a random one.
    """

    def __init__(self, find_span_id: Callable[[], int | None]) -> None:
        os.environ.update(environment.read())  # The SDK does not read `.env`.
        delay = None
        if not os.environ.get("OTEL_BSP_SCHEDULE_DELAY"):
            delay = _DELAY_MILLISECONDS
        batch = None
        if environment.captures_content() and not os.environ.get("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"):
            batch = _BATCH_WITH_CONTENT
        processor = BatchSpanProcessor(_Exporter(), schedule_delay_millis=delay, max_export_batch_size=batch)
        # The SDK's own shutdown would wait for a silent collector for up to 30 s.
        self.provider = TracerProvider(resource=_resource(), id_generator=_Ids(find_span_id), shutdown_on_exit=False)
        self.provider.add_span_processor(processor)
        self._flushes: queue.SimpleQueue[threading.Event] = queue.SimpleQueue()
        self._flushing_pid: int | None = None

    def flush_at_exit(self) -> None:
        """Have this process flush when it ends. A forked child calls this for itself."""
        if self._flushing_pid == os.getpid():
            return
        self._flushing_pid = os.getpid()
        self._flushes = queue.SimpleQueue()
        # The thread starts now, since Python 3.12 starts none while it exits.
        threading.Thread(target=self._serve_flushes, name="treadle-traces", daemon=True).start()
        # Unlike a handler of `atexit`, this also runs in a child that `multiprocessing` has forked.
        Finalize(None, self.flush, exitpriority=0)

    def flush(self) -> None:
        """Send the spans that are waiting, or give up after a short time. The SDK's flush ignores its timeout."""
        done = threading.Event()
        self._flushes.put(done)
        done.wait(_FLUSH_SECONDS)

    def _serve_flushes(self) -> None:
        while True:
            done = self._flushes.get()
            self.provider.force_flush()
            done.set()


def send_trial_span() -> None:
    """Send a span named `treadle doctor`, and raise ConfigurationError unless the collector takes it."""
    os.environ.update(environment.read())
    exporter = _open_otlp_exporter(_TRIAL_SECONDS)
    provider = TracerProvider(ALWAYS_ON, _resource(), shutdown_on_exit=False)
    span = provider.get_tracer("treadle").start_span("treadle doctor")
    span.end()
    assert isinstance(span, ReadableSpan)
    result = exporter.export([span])
    exporter.shutdown()
    if result != SpanExportResult.SUCCESS:
        raise ConfigurationError(
            f"{environment.find_endpoint()} did not take a span over {_read_protocol()}. "
            "Check the address, OTEL_EXPORTER_OTLP_PROTOCOL and OTEL_EXPORTER_OTLP_HEADERS."
        )


class _Ids(RandomIdGenerator):
    def __init__(self, find_span_id: Callable[[], int | None]) -> None:
        self._find_span_id = find_span_id

    def generate_span_id(self) -> int:
        return self._find_span_id() or super().generate_span_id()


class _Exporter(SpanExporter):
    """The OTLP exporter, with a connection for each process, and without the text of errors unless that is wanted."""

    def __init__(self) -> None:
        self._by_pid = {os.getpid(): _open_otlp_exporter()}

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        if not environment.captures_content():
            spans = [_without_error_text(span) for span in spans]
        if os.getpid() not in self._by_pid:
            self._by_pid[os.getpid()] = _open_otlp_exporter()
        return self._by_pid[os.getpid()].export(spans)


def _read_protocol() -> str:
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    return (protocol or "http/protobuf").strip()


def _open_otlp_exporter(timeout: float | None = None) -> SpanExporter:
    protocol = _read_protocol()
    if protocol == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        return over_http.OTLPSpanExporter(timeout=timeout)
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter(timeout=timeout)
    raise ConfigurationError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc, and not {protocol!r}.")


def _resource() -> Resource:
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        return resource.merge(Resource({SERVICE_NAME: "treadle"}))
    return resource


def _without_error_text(span: ReadableSpan) -> ReadableSpan:
    """Remove the text of errors from another library's span. The MCP client's has a tool's whole error there."""
    if not (span.status.description or span.events):
        return span
    events = []
    for event in span.events:
        kept = {name: value for name, value in (event.attributes or {}).items() if name not in _EXCEPTION_TEXTS}
        events.append(Event(event.name, kept, event.timestamp))
    return ReadableSpan(
        name=span.name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=span.attributes,
        events=events,
        links=span.links,
        kind=span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
