"""`@tool`: LangChain's decorator, plus a policy."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, Literal, TypedDict, Unpack, overload

from langchain_core.runnables import Runnable
from langchain_core.tools import ArgsSchema, BaseTool
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import ToolRuntime

from treadle.calls import guarded_tool, injection, registry
from treadle.calls.policy import Aftercall, Approver, Policy, Predicate, Preview, policy_of, set_policy
from treadle.errors import DefinitionError

ToolSource = Callable[..., Any] | Runnable[Any, Any]

_ERROR_HANDLERS = ("handle_tool_error", "handle_validation_error")


class _Options(TypedDict, total=False):
    permission: str | None
    approval: bool | Predicate
    approver: str | Approver | None
    preview: Preview | None
    effect: bool | Literal["transaction"]
    idempotent: bool
    timeout: float | None
    reconcile: Aftercall | None
    grace: float | None
    undo: Aftercall | None
    undo_on_failure: bool
    background: bool
    description: str | None
    return_direct: bool
    args_schema: ArgsSchema | None
    infer_schema: bool
    response_format: Literal["content", "content_and_artifact"]
    parse_docstring: bool
    error_on_invalid_docstring: bool
    extras: dict[str, Any] | None
    handle_tool_error: bool | str | Callable[[Any], Any]
    handle_validation_error: bool | str | Callable[[Any], str]


@overload
def tool(name_or_callable: ToolSource, **options: Unpack[_Options]) -> BaseTool: ...
@overload
def tool(name_or_callable: str, runnable: ToolSource, **options: Unpack[_Options]) -> BaseTool: ...
@overload
def tool(name_or_callable: str | None = None, **options: Unpack[_Options]) -> Callable[[ToolSource], BaseTool]: ...
def tool(
    name_or_callable: str | ToolSource | None = None, runnable: ToolSource | None = None, **options: Unpack[_Options]
) -> BaseTool | Callable[[ToolSource], BaseTool]:
    """Make a tool of a function, or a copy of a tool with more rules. It takes LangChain's arguments too.

    During a run, the rules hold whoever invokes the tool. Outside any run, it is an ordinary LangChain tool.

    Args:
        permission: Only users who hold it are offered the tool, or can call it.
        approval: A person decides first: always, or when `approval(args, context)` is true.
        approver: That person is someone else, who holds this permission. `approver(args, context)` may give the
            permission, or None for the thread's owner. With no `approval`, they are always asked.
        preview: `preview(args, context)` tells that person what will happen. If it raises ToolException,
            the call is refused and no one is asked.
        effect: The tool changes something, so a call never runs twice. With "transaction", it writes to
            Treadle's own PostgreSQL through `transaction(runtime)`, and commits exactly once.
        idempotent: The effect may be sent again, since the other side drops a repeated `idempotency_key`.
        timeout: Seconds that a call may take, in place of the agent's `tool_seconds`.
        reconcile: `reconcile(effect)` asks the provider about an unknown outcome. It returns the result, or None if
            that is not known yet, or raises ToolException if the effect did not happen.
        grace: Seconds for which a call may still land, so that "it did not happen" is not believed. By default,
            twice its timeout.
        undo: `undo(effect)` takes the effect back. It runs at most once.
        undo_on_failure: If the tool fails, the effects that it has invoked are undone, the last first.
        background: A call runs as a job of its own while the chat goes on, and its result arrives as an update.
    """
    if not isinstance(name_or_callable, str | None):
        return _build_tool(None, name_or_callable, dict(options))
    name = name_or_callable
    if runnable is not None:
        return _build_tool(name, runnable, dict(options))
    return lambda source: _build_tool(name, source, dict(options))


def _build_tool(name: str | None, source: Any, options: dict[str, Any]) -> BaseTool:
    label = name or getattr(source, "name", None) or getattr(source, "__name__", None) or repr(source)
    unknown = options.keys() - _Options.__annotations__.keys()
    if unknown:
        known = ", ".join(_Options.__annotations__)
        raise DefinitionError(f"Tool {label!r}: there is no option {min(unknown)}=. There are: {known}.")
    rules = {field.name: options.pop(field.name) for field in fields(Policy) if field.name in options}
    policy = replace(policy_of(source), **rules)
    mistake = policy.find_mistake()
    if mistake:
        raise DefinitionError(f"Tool {label!r}: {mistake}.")

    if isinstance(source, BaseTool):
        built = source.model_copy(update=options | {"name": label})
    else:
        try:
            built = _from_function(name, source, options)
        except (ValueError, TypeError, NameError, AttributeError) as error:
            raise DefinitionError(f"Tool {label!r}: {error}") from error
    set_policy(built, policy)
    if not policy.is_empty:
        guarded_tool.attach_guard(built)
        registry.add(built)
    elif _takes_runtime(built):
        guarded_tool.attach_guard(built)
    return built


def _takes_runtime(built: BaseTool) -> bool:
    model_fields = getattr(built.args_schema, "model_fields", {})
    return any(injection.marker(field.annotation, ToolRuntime) for field in model_fields.values())


def _from_function(name: str | None, source: Any, options: dict[str, Any]) -> BaseTool:
    handlers = {key: options.pop(key) for key in _ERROR_HANDLERS if key in options}
    decorate: Any = langchain_tool(name, **options) if name else langchain_tool(**options)
    built: BaseTool = decorate(source)
    return built.model_copy(update=handlers)
