"""The parameters of a tool that the agent fills in, and the model never sees."""

from collections.abc import Callable
from typing import Any, get_args, get_origin

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, InjectedToolCallId
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime

Source = Callable[[ToolRuntime[Any, Any]], Any]

ABSENT: Any = object()
"""What a source gives when the parameter should keep its default."""


def marker(annotation: Any, kind: type) -> Any:
    """Return the `kind` that an annotation is, or carries in an `Annotated` or a union. Otherwise return None."""
    plain = get_origin(annotation) or annotation
    if isinstance(annotation, kind) or (isinstance(plain, type) and issubclass(plain, kind)):
        return annotation
    return next(filter(None, (marker(part, kind) for part in get_args(annotation))), None)


def state_field(annotation: Any) -> str | None:
    """Return the state field that an `InjectedState("field")` annotation names."""
    return getattr(marker(annotation, InjectedState), "field", None)


def the_runtime(runtime: ToolRuntime[Any, Any]) -> Any:
    return runtime


def the_config(runtime: ToolRuntime[Any, Any]) -> Any:
    return runtime.config


def from_caller(runtime: ToolRuntime[Any, Any]) -> Any:
    """The source of a value that only a middleware, or code that invokes the tool, can supply."""
    return ABSENT


def source(name: str, annotation: Any) -> Source | None:
    """Return where this parameter's value comes from, or None if it is the model's to give."""
    if marker(annotation, ToolRuntime) or (name == "runtime" and annotation is Any):
        return the_runtime
    if RunnableConfig in get_args(annotation):  # LangChain itself supplies one that is not optional.
        return the_config
    field = state_field(annotation)
    if field:
        return lambda runtime: runtime.state.get(field, ABSENT)
    if marker(annotation, InjectedState):
        return lambda runtime: runtime.state
    if marker(annotation, InjectedStore):
        return lambda runtime: runtime.store
    if marker(annotation, InjectedToolCallId):
        return lambda runtime: runtime.tool_call_id
    if marker(annotation, InjectedToolArg):
        return from_caller
    return None
