"""How a tool is called: what the model may send, how that is checked, and what is added to it.

Every private name of LangChain's tools that Treadle relies on is in this file.
"""

import copy
import dis
import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, NamedTuple, get_type_hints

from jsonschema import Draft202012Validator, validators
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool, ToolException
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, Field, ValidationError, create_model, v1
from pydantic_core import InitErrorDetails, PydanticCustomError
from referencing import Registry

from treadle.calls import injection
from treadle.calls.policy import policy_of

_PROBLEMS_SHOWN = 10


class Arguments(NamedTuple):
    positional: tuple[Any, ...]
    named: dict[str, Any]


class InvalidArgumentsError(ToolException):
    """Its text tells the model which field is wrong, and why."""


class Signature:
    """Checks the model's arguments on their own, then adds the injected ones.

    LangChain validates both together, which is why it refuses `runtime` beside `extra="forbid"`.
    """

    def __init__(self, tool: BaseTool) -> None:
        self.tool = tool
        self.policy = policy_of(tool)
        self.sync, self.coroutine = _functions(tool)
        function = self.sync or self.coroutine
        self.parameters = dict(inspect.signature(function).parameters) if function else {}
        self.hints = _hints(function) if function else {}
        self._schema = tool.args_schema
        if self._schema is None and not isinstance(tool, Tool):
            self._schema = _inferred_schema(tool.name, self.parameters, self.hints)
        self.fields = get_all_basemodel_annotations(self._schema) if isinstance(self._schema, type) else {}
        annotations = [*((n, self.hints.get(n, Any)) for n in self.parameters), *self.fields.items()]
        self.injected = {n: found for n, hint in annotations if (found := injection.source(n, hint))}

    @cached_property
    def offered(self) -> BaseTool:
        """The tool as the model is told of it, with a schema that neither shows nor needs what is injected."""
        schema = self._schema
        if isinstance(schema, dict):
            shown = {k: v for k, v in schema.get("properties", {}).items() if k not in self.injected}
            schema = {"type": "object", **schema, "properties": shown}
            if "required" in schema:
                schema["required"] = [name for name in schema["required"] if name not in self.injected]
        elif schema and (hidden := self.injected.keys() & self.fields.keys()):
            make, field = (create_model, Field) if issubclass(schema, BaseModel) else (v1.create_model, v1.Field)
            loose: Any = {name: (Annotated[Any, InjectedToolArg], field(None, exclude=True)) for name in hidden}
            schema = make(schema.__name__, __base__=schema, **loose)  # type: ignore[arg-type]
        offered = self.tool.model_copy(update={"args_schema": schema})
        offered.__dict__["_injected_args_keys"] = frozenset()
        return offered

    @cached_property
    def definition(self) -> dict[str, Any]:
        """`offered`, in OpenAI's format."""
        return convert_to_openai_tool(self.offered)

    def without_injected(self, args: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in args.items() if name not in self.injected}

    def parse(self, args: dict[str, Any], runtime: ToolRuntime[Any, Any]) -> Arguments:
        """The values that the function gets. An injected name in `args` counts only if it has no source."""
        added = {name: args[name] for name in self.injected if name in args}
        added |= {n: v for n, source in self.injected.items() if (v := source(runtime)) is not injection.ABSENT}
        given = self.without_injected(args)
        try:
            if isinstance(self.offered.args_schema, dict):
                _check_json(self.offered.args_schema, given)
            for_validators = {name: value for name, value in added.items() if name in self.fields}
            positional, named = self.offered._to_args_and_kwargs(given | for_validators, runtime.tool_call_id)
        except (ValidationError, v1.ValidationError) as error:
            raise InvalidArgumentsError(self._explain(error)) from error
        except ToolException as error:
            raise InvalidArgumentsError(*error.args) from error

        kinds = {parameter.kind: name for name, parameter in self.parameters.items()}
        if inspect.Parameter.VAR_KEYWORD in kinds:
            if self.tool.args_schema is None and not positional:
                named = given | named  # with no schema of its own, a subclass takes whatever comes
        elif (starred := kinds.get(inspect.Parameter.VAR_POSITIONAL)) in named:
            leading = list(self.parameters)[: list(self.parameters).index(starred)]
            positional = (*((named | added)[name] for name in leading), *(named[starred] or ()))
            named, added = ({k: v for k, v in d.items() if k not in (*leading, starred)} for d in (named, added))
        if isinstance(self.tool, StructuredTool):
            added.pop("config", None)  # its own `_run` takes that name, and would not pass it on
        return Arguments(positional, self.without_injected(named) | added)

    def bind(self, arguments: Arguments) -> BaseTool:
        """The tool, for one call. Callbacks and error handlers are LangChain's, and `self` is the original."""
        bound = copy.copy(self.tool)
        bound.__dict__.update(
            _to_args_and_kwargs=lambda *_: (arguments.positional, dict(arguments.named)),
            _run=self.tool._run,
            _arun=self.tool._arun,
        )
        return bound

    def _explain(self, error: ValidationError | v1.ValidationError) -> str:
        handler = self.tool.handle_validation_error
        if callable(handler):
            return str(handler(error))
        if handler:
            return handler if isinstance(handler, str) else "Tool input validation error"
        problems = [
            f"- {'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg'].removeprefix('Value error, ')[:500]}"
            for e in error.errors()[:_PROBLEMS_SHOWN]
        ]
        return "\n".join([f"Invalid arguments for {self.tool.name}:", *problems])


def _functions(tool: BaseTool) -> tuple[Callable[..., Any] | None, Callable[..., Any] | None]:
    """The sync and the async function, where the tool really has one."""
    if isinstance(tool, StructuredTool | Tool) and (tool.func or tool.coroutine):
        return tool.func, tool.coroutine

    def real(method: Any) -> Any:
        code = inspect.unwrap(method).__code__
        returns = any(step.opname in ("RETURN_VALUE", "RETURN_CONST") for step in dis.get_instructions(code))
        is_stub = "NotImplementedError" in code.co_names and not returns
        return None if is_stub or method.__func__ is BaseTool._arun else method

    return real(tool._run), real(tool._arun)


def _hints(function: Any) -> dict[str, Any]:
    """Type hints, each resolved alone: one name that is imported for type checkers only must not hide the rest."""
    target = inspect.unwrap(getattr(function, "func", function))
    hints: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.annotation is not parameter.empty:
            holder = type("Holder", (), {"__annotations__": {name: parameter.annotation}})
            try:
                hints |= get_type_hints(holder, getattr(target, "__globals__", {}), {}, include_extras=True)
            except NameError:
                hints[name] = ToolRuntime if "ToolRuntime" in str(parameter.annotation) else Any
    return hints


def _inferred_schema(name: str, parameters: dict[str, inspect.Parameter], hints: dict[str, Any]) -> Any:
    """A schema for a subclass that declares none. LangChain shows the model one, and then checks nothing."""
    fields: Any = {
        key: (hints.get(key, Any), ... if parameter.default is parameter.empty else parameter.default)
        for key, parameter in parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and key not in ("run_manager", "callbacks")
        and hints.get(key) is not RunnableConfig
        and not injection.source(key, hints.get(key, Any))
    }
    return create_model(name, __config__={"arbitrary_types_allowed": True}, **fields)


def json_validator(schema: dict[str, Any]) -> Any:
    kind = validators.validator_for(schema, Draft202012Validator)
    # An empty registry: a $ref must never make this process fetch an address.
    return kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)


def _check_json(schema: dict[str, Any], args: dict[str, Any]) -> None:
    """Raise pydantic's error, which is what a `handle_validation_error` function expects."""
    problems = [
        InitErrorDetails(
            type=PydanticCustomError("json_schema", "{why}", {"why": error.message}),
            loc=tuple(error.absolute_path),
            input=error.instance,
        )
        for error in json_validator(schema).iter_errors(args)
    ]
    if problems:
        raise ValidationError.from_exception_data("arguments", problems)
