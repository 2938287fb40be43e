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
    """The `kind` that an annotation is, or carries in an `Annotated` or a union. Else None."""
    plain = get_origin(annotation) or annotation
    if isinstance(annotation, kind) or (isinstance(plain, type) and issubclass(plain, kind)):
        return annotation
    return next(filter(None, (marker(part, kind) for part in get_args(annotation))), None)


def state_field(annotation: Any) -> str | None:
    return getattr(marker(annotation, InjectedState), "field", None)


def source(name: str, annotation: Any) -> Source | None:
    """Where this parameter's value comes from, or None if it is the model's to give."""
    if marker(annotation, ToolRuntime) or (name == "runtime" and annotation is Any):
        return lambda runtime: runtime
    if RunnableConfig in get_args(annotation):  # LangChain itself supplies one that is not optional
        return lambda runtime: runtime.config
    if field := state_field(annotation):
        return lambda runtime: runtime.state.get(field, ABSENT)
    if marker(annotation, InjectedState):
        return lambda runtime: runtime.state
    if marker(annotation, InjectedStore):
        return lambda runtime: runtime.store
    if marker(annotation, InjectedToolCallId):
        return lambda runtime: runtime.tool_call_id
    if marker(annotation, InjectedToolArg):
        return from_middleware
    return None


def from_middleware(runtime: ToolRuntime[Any, Any]) -> Any:
    return ABSENT
