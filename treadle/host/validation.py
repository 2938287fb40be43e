"""Checks on a run's caller and config. They come before anything is written, since a write cannot be undone."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel, ValidationError

from treadle import private
from treadle.errors import InvalidInputError
from treadle.state.context import Context
from treadle.state.values import check_id, clean


def check_caller(given: Any, schema: type[Context]) -> Context:
    """Return the caller as an instance of `schema`. A dict or a plain `Context` is converted."""
    if given is None:
        raise InvalidInputError('A run needs a user. Pass context=Context(user_id="...").')
    if type(given) is Context and schema is not Context:
        given = vars(given)
    if isinstance(given, Mapping):
        try:
            given = schema(**given)
        except TypeError as error:
            raise InvalidInputError(f"The context does not make a {schema.__name__}: {error}.") from None
    if not isinstance(given, schema):
        raise InvalidInputError(f"The context must be a {schema.__name__}, not a {type(given).__name__}.")
    Context.__post_init__(given)  # A subclass may have replaced these checks.
    return given


def check_context(given: Any, schema: Any) -> Any:
    """Return a graph's own context as an instance of its schema, if that is a dataclass or a pydantic model.

    Keys that the schema lacks are dropped. With no context, the graph gets the schema's defaults, if it has them all.
    """
    is_model = isinstance(schema, type) and issubclass(schema, BaseModel)
    if not (is_model or is_dataclass(schema)) or not isinstance(given, Mapping | None):
        return given
    values = dict(given or {})
    if not is_model:
        values = {each.name: values[each.name] for each in fields(schema) if each.init and each.name in values}
    try:
        return schema(**values)
    except (TypeError, ValueError) as error:
        if not given:
            return None
        cause = str(error)
        if isinstance(error, ValidationError):
            cause = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise InvalidInputError(f"The context does not make a {schema.__name__}: {cause[:300]}.") from None


def check_thread_id(given: object) -> str:
    """Return a thread id as text. A UUID or a number is converted."""
    if isinstance(given, UUID | int):
        given = str(given)
    return check_id("thread id", given)


def check_config(*configs: RunnableConfig | None) -> RunnableConfig:
    """Merge a run's configs, and leave out whatever could replace the saver or the store."""
    merged = private.merge_with_ambient(*configs)
    given = merged["configurable"]
    if private.is_nested(merged):
        raise InvalidInputError(
            "An agent's graph cannot be a subgraph: the parent would store its thread, without Treadle's "
            "promises. Call `agent.thread(...).run(...)` inside the parent's node instead, or give "
            "`agent.as_tool(...)` to another Treadle agent."
        )
    if given.get("thread_id") is None:
        raise InvalidInputError('A run needs a thread. Pass config={"configurable": {"thread_id": "..."}}.')
    if given.get("checkpoint_ns"):
        raise InvalidInputError("A run cannot start inside a checkpoint_ns.")

    kept = {key: value for key, value in given.items() if _may_be_set(key) and value is not None}
    kept["thread_id"] = check_thread_id(given["thread_id"])
    metadata = dict(merged.get("metadata") or {})
    return {**merged, "configurable": clean(kept), "metadata": clean(metadata)}


def _may_be_set(key: str) -> bool:
    return not key.startswith("__") and key != "checkpoint_map"
