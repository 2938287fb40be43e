"""Explaining a run that failed because it had no context.

Such a run cannot be refused beforehand, since a graph may well do without the context that its schema requires.
"""

import logging
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from pydantic import BaseModel

from treadle.errors import InvalidInputError

log = logging.getLogger("treadle")


def explain(error: Exception, schema: Any, context: Any) -> None:
    """Raise an error that names the required fields, if the run had no context and `error` looks like reading it."""
    declared = _fields_of(schema)
    required = [name for name, is_required in declared.items() if is_required]
    if context or not required:  # LangGraph turns an empty context into None.
        return
    read_attribute = isinstance(error, AttributeError) and error.obj is None and error.name in (*declared, "get")
    read_key = isinstance(error, TypeError) and str(error) == "'NoneType' object is not subscriptable"
    if read_attribute or read_key:
        log.error("A run with no context raised an exception", exc_info=error)  # It may have read another None.
        raise InvalidInputError(
            f"The run failed with no context, but the graph requires {', '.join(required)}. Send `context` with the "
            "run, or give the terminal --context. The web chat sends none, so there each field needs a default."
        ) from error


def _fields_of(schema: Any) -> dict[str, bool]:
    """Return whether each field of a dataclass, a pydantic model or a TypedDict is required."""
    if is_dataclass(schema):
        return {
            each.name: each.init and each.default is MISSING and each.default_factory is MISSING
            for each in fields(schema)
        }
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return {name: each.is_required() for name, each in schema.model_fields.items()}
    return dict.fromkeys(sorted(getattr(schema, "__required_keys__", ())), True)
