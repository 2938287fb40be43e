"""A span that is current from its start to its end, and whose failure never reaches the work that it describes."""

from datetime import datetime
from typing import Any

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode

from treadle.masking import without_secrets
from treadle.tracing import content, environment, provider

Attributes = dict[str, Any]

_MAX_NAME_CHARS = 256


class Span:
    """Starts a span. By default, its parent is the current one.

    Args:
        span_id: An id that another process can work out too, if it may have to stand in for this one.
    """

    def __init__(
        self,
        tracer: trace.Tracer,
        name: str,
        attributes: Attributes,
        *,
        kind: SpanKind = SpanKind.INTERNAL,
        parent: Context | None = None,
        span_id: int | None = None,
        started_at: datetime | None = None,
    ) -> None:
        start_time = None
        if started_at:
            start_time = int(started_at.timestamp() * 1e9)
        self._span: trace.Span = trace.INVALID_SPAN
        token = provider.chosen_span_id.set(span_id)
        with provider.failing_quietly():
            self._span = tracer.start_span(_as_name(name), parent, kind, _tidy(attributes), start_time=start_time)
        provider.chosen_span_id.reset(token)
        self.context = trace.set_span_in_context(self._span, parent)
        """The context for its children."""
        self._outer_context: Context | None = None

    @property
    def is_recording(self) -> bool:
        """False if the sampler has left it out."""
        return self._span.is_recording()

    def make_current(self) -> None:
        """Make it the parent of the spans that any code starts in this context, until it ends."""
        self._outer_context = context.get_current()
        context.attach(self.context)

    def rename(self, name: str) -> None:
        self._span.update_name(_as_name(name))

    def describe(self, attributes: Attributes) -> None:
        """Add the attributes that have a value."""
        self._span.set_attributes(_tidy(attributes))

    def add_content(self, attributes: dict[str, str]) -> None:
        """Add attributes that `content.py` has made, and so has bounded already."""
        self._span.set_attributes(attributes)

    def fail(self, cause: BaseException | str) -> None:
        """Mark it as failed, by an exception or by a word for the failure."""
        mark_failed(self._span, cause)

    def end(self) -> None:
        # A callback may end it in another context than its own, where a token could not be detached.
        if self._outer_context is not None and trace.get_current_span() is self._span:
            context.attach(self._outer_context)
        with provider.failing_quietly():
            self._span.end()


def mark_failed(span: trace.Span, cause: BaseException | str) -> None:
    """Give a span the status of an error. An exception's text may quote a message, so it counts as content."""
    if not span.is_recording():
        return
    error_type = cause
    description = None
    if isinstance(cause, BaseException):
        error_type = type(cause).__name__
        if environment.captures_content():
            with provider.failing_quietly():
                description = content.shorten(without_secrets(str(cause)))
    span.set_attribute("error.type", str(error_type))
    span.set_status(StatusCode.ERROR, description)


def _as_name(text: str) -> str:
    return content.shorten(text.strip(), _MAX_NAME_CHARS)


def _tidy(attributes: Attributes) -> Attributes:
    """Drop the empty values, and bound the names and ids, since a model may have written them."""
    present = {name: value for name, value in attributes.items() if value is not None and value != ""}
    return {name: _as_name(value) if isinstance(value, str) else value for name, value in present.items()}
