"""What the standard OTEL_ variables ask for. Like every setting, they may be in `.env`."""

import os
from contextlib import suppress
from functools import cache

from dotenv import dotenv_values

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT_IN_SPANS = ("span_only", "span_and_event", "true")


def read() -> dict[str, str]:
    """Return the OTEL_ variables that are not empty. The environment comes before `.env`."""
    in_file: dict[str, str | None] = {}
    with suppress(ValueError, OSError):  # The settings report a file that cannot be read.
        in_file = dotenv_values(".env", encoding="utf-8-sig")
    found = [*in_file.items(), *os.environ.items()]
    return {name: value for name, value in found if name.startswith("OTEL_") and value}


def find_endpoint() -> str | None:
    """Return the collector's address, or None if none is given or tracing is turned off."""
    variables = read()
    if variables.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return None
    if "otlp" not in variables.get("OTEL_TRACES_EXPORTER", "otlp").lower():
        return None
    return next((variables[name] for name in _ENDPOINTS if name in variables), None)


@cache
def captures_content() -> bool:
    """Return whether spans may hold messages, arguments, results and the text of errors."""
    return read().get(_CONTENT, "").strip().lower() in _CONTENT_IN_SPANS
