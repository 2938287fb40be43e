"""Where spans go: to the application's own TracerProvider, to one that Treadle sets up, or nowhere."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING

from opentelemetry import trace

from treadle.errors import ConfigurationError
from treadle.tracing import environment

if TYPE_CHECKING:
    from treadle.tracing.export import Export

log = logging.getLogger("treadle.tracing")

chosen_span_id: ContextVar[int | None] = ContextVar("treadle_span_id", default=None)
"""The id for a span that is being started, in place of a random one. Only Treadle's own provider reads it."""

_setting_up = threading.Lock()


def get_tracer() -> trace.Tracer | None:
    """Return Treadle's tracer, or None while tracing is off. The first call sets up the export, if one is asked for."""
    with _setting_up:
        export = _set_up_export()
    if export:
        export.flush_at_exit()
    if not _can_load_provider():
        return None
    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    return _tracer()


def flush() -> None:
    """Send the spans that are waiting, if the export is Treadle's. This blocks for a short time at most."""
    export = _set_up_export()
    if export:
        export.flush()


def check() -> str:
    """Send one span to the collector, and return a sentence on it. Raise ConfigurationError if that fails."""
    with _needing_extra():
        from treadle.tracing import export

        export.send_trial_span()
    content = "with" if environment.captures_content() else "without"
    return f"{environment.find_endpoint()} took a span. Traces go there, {content} the text of messages"


@contextlib.contextmanager
def failing_quietly() -> Iterator[None]:
    """Log an exception and go on. An application's span processor may raise one, and that must not fail a turn."""
    try:
        yield
    except Exception:
        log.exception("A span could not be recorded")


@cache
def _tracer() -> trace.Tracer:
    return trace.get_tracer("treadle", version("treadle"))


@cache
def _can_load_provider() -> bool:
    """Return False if OTEL_PYTHON_TRACER_PROVIDER names one that is not installed, which makes the API raise."""
    try:
        trace.get_tracer_provider()
    except Exception as error:
        log.warning("Tracing is off. The provider in OTEL_PYTHON_TRACER_PROVIDER cannot be loaded: %r", error)
        return False
    return True


@cache
def _set_up_export() -> "Export | None":
    if not _can_load_provider():
        return None
    has_provider = not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    if has_provider or environment.find_endpoint() is None:
        return None
    try:
        with _needing_extra():
            from treadle.tracing.export import Export

            export = Export(chosen_span_id.get)
    except Exception as error:  # A whole cluster often shares these variables, so they must not stop the service.
        log.warning("Tracing is off. %s", error)
        return None
    trace.set_tracer_provider(export.provider)
    return export


@contextlib.contextmanager
def _needing_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ConfigurationError(
            "An OTLP endpoint is set, and sending traces needs Treadle's `otel` extra: pip install 'treadle[otel]'. "
            "To go without traces, set OTEL_TRACES_EXPORTER=none."
        ) from error
