"""`@tool`: LangChain's decorator, plus the rules under which a tool may run."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypedDict, Unpack, overload

from langchain_core.runnables import Runnable
from langchain_core.tools import ArgsSchema, BaseTool
from langchain_core.tools import tool as langchain_tool

from treadle.errors import DefinitionError
from treadle.state.context import Context

Predicate = Callable[[dict[str, Any], Any], bool | Awaitable[bool]]
Preview = Callable[[dict[str, Any], Any], str | Awaitable[str]]
Source = Callable[..., Any] | Runnable[Any, Any]

_KEY = "_treadle_policy"
_HANDLERS = ("handle_tool_error", "handle_validation_error")


@dataclass(frozen=True)
class Policy:
    permission: str | None = None
    approval: bool | Predicate = False
    preview: Preview | None = None
    effect: bool | Literal["transaction"] = False
    idempotent: bool = False
    timeout: float | None = None

    def permits(self, context: Context) -> bool:
        return self.permission is None or self.permission in context.permissions

    def mistake(self) -> str | None:
        if self.permission is not None and not (isinstance(self.permission, str) and self.permission):
            return 'permission= takes one name, such as "refunds"'
        if not isinstance(self.approval, bool) and not _takes_two(self.approval):
            return "approval= takes True, or a function of (args, context)"
        if self.preview is not None and not _takes_two(self.preview):
            return "preview= takes a function of (args, context)"
        if self.effect not in (True, False, "transaction"):
            return 'effect= takes True or "transaction"'
        if self.idempotent and self.effect is not True:
            return "idempotent=True describes an effect, and goes with effect=True"
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            return "timeout= takes a number of seconds above 0"
        return None


def _takes_two(predicate: Any) -> bool:
    try:
        inspect.signature(predicate).bind(None, None)
    except (TypeError, ValueError):
        return False
    return True


def policy_of(tool: object) -> Policy:
    return getattr(tool, "__dict__", {}).get(_KEY) or Policy()


class _Options(TypedDict, total=False):
    permission: str | None
    approval: bool | Predicate
    preview: Preview | None
    effect: bool | Literal["transaction"]
    idempotent: bool
    timeout: float | None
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
def tool(name_or_callable: Source, **options: Unpack[_Options]) -> BaseTool: ...
@overload
def tool(name_or_callable: str, runnable: Source, **options: Unpack[_Options]) -> BaseTool: ...
@overload
def tool(name_or_callable: str | None = None, **options: Unpack[_Options]) -> Callable[[Source], BaseTool]: ...
def tool(
    name_or_callable: str | Source | None = None, runnable: Source | None = None, **options: Unpack[_Options]
) -> BaseTool | Callable[[Source], BaseTool]:
    """Make a tool of a function, or a copy of a tool with more rules. Takes LangChain's arguments too.

    Args:
        permission: Only users who hold it are offered the tool, or can call it.
        approval: A person decides first: always, or when `approval(args, context)` is true.
        preview: `preview(args, context)` tells that person what will happen. If it raises ToolException,
            the call is refused and no one is asked.
        effect: The tool changes something, so a call never runs twice. With "transaction", it writes to
            Treadle's own PostgreSQL through `transaction(runtime)`, and commits exactly once.
        idempotent: The effect may be sent again, since the other side drops a repeated `idempotency_key`.
        timeout: Seconds that a call may take, in place of the agent's `tool_seconds`.
    """
    if not isinstance(name_or_callable, str | None):
        return _make(None, name_or_callable, dict(options))
    name = name_or_callable
    if runnable is not None:
        return _make(name, runnable, dict(options))
    return lambda source: _make(name, source, dict(options))


def _make(name: str | None, source: Any, options: dict[str, Any]) -> BaseTool:
    label = name or getattr(source, "name", None) or getattr(source, "__name__", None) or repr(source)
    if unknown := options.keys() - _Options.__annotations__.keys():
        known = ", ".join(_Options.__annotations__)
        raise DefinitionError(f"Tool {label!r}: there is no option {min(unknown)}=. There are: {known}.")
    rules = {field.name: options.pop(field.name) for field in fields(Policy) if field.name in options}
    policy = replace(policy_of(source), **rules)
    if mistake := policy.mistake():
        raise DefinitionError(f"Tool {label!r}: {mistake}.")

    if isinstance(source, BaseTool):
        made = source.model_copy(update=options | {"name": label})
    else:
        handlers = {key: options.pop(key) for key in _HANDLERS if key in options}
        try:
            decorate: Any = langchain_tool(name, **options) if name else langchain_tool(**options)
            made = decorate(source).model_copy(update=handlers)
        except (ValueError, TypeError, NameError, AttributeError) as error:
            raise DefinitionError(f"Tool {label!r}: {error}") from error
    vars(made)[_KEY] = policy  # copies keep it, and unlike `metadata`, no assignment replaces it by accident
    return made
