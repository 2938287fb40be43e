"""How a tool is called: what a caller may send, how that is checked, and what is added to it."""

import copy
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, get_type_hints

import pydantic
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool, ToolException
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, PydanticUserError, ValidationError, create_model, v1
from pydantic.json_schema import GenerateJsonSchema

from treadle import private
from treadle.calls import injection, json_schema, values
from treadle.calls.functions import functions_of
from treadle.calls.policy import CLEARED, policy_of, set_policy

_PROBLEMS_SHOWN = 10
_BY_NAME_OPTIONS = ("populate_by_name", "validate_by_name", "allow_population_by_field_name")


class InvalidArgumentsError(ToolException):
    """A tool's schema refused its arguments. The text tells the model which field is wrong, and why."""


@dataclass(frozen=True)
class ParsedArguments:
    """A caller's arguments as the tool's schema has read them, with nothing injected yet."""

    positional: tuple[Any, ...]
    named: dict[str, Any]


class Signature:
    """A tool's parameters. It checks the caller's arguments on their own, and adds the injected ones afterwards.

    LangChain validates both together, which is why it refuses `runtime` beside `extra="forbid"`.
    """

    def __init__(self, tool: BaseTool) -> None:
        self.tool = tool
        self.policy = policy_of(tool)
        self.sync, self.coroutine = functions_of(tool)
        self.parameters: dict[str, inspect.Parameter] = {}
        self.hints: dict[str, Any] = {}
        function = self.sync or self.coroutine
        if function:
            self.parameters = dict(inspect.signature(function).parameters)
            self.hints = _type_hints(function)

        self._schema = tool.args_schema
        if self._schema is None and not isinstance(tool, Tool):
            self._schema = _inferred_schema(tool.name, self.parameters, self.hints)
        self.fields: dict[str, Any] = {}
        if isinstance(self._schema, type):
            self.fields = get_all_basemodel_annotations(self._schema)

        self.injected: dict[str, injection.Source] = {}
        parameter_hints = [(name, self.hints.get(name, Any)) for name in self.parameters]
        for name, hint in [*parameter_hints, *self.fields.items()]:
            source = injection.source(name, hint)
            if source:
                self.injected[name] = source

    @cached_property
    def offered(self) -> BaseTool:
        """The tool as the model is told of it, with a schema that neither shows nor needs what is injected."""
        offered = self.tool.model_copy(update={"args_schema": self._schema_without_injected()})
        private.forget_injected_arguments(offered)
        return offered

    @cached_property
    def definition(self) -> dict[str, Any]:
        """`offered`, in OpenAI's format."""
        definition = convert_to_openai_tool(self.offered)
        if self.is_recursive:
            # LangChain writes out each reference, and leaves an empty schema where one leads back.
            definition["function"]["parameters"] = json_schema.with_root_spelt_out(self._schema_with_references)
        return definition

    @cached_property
    def definition_text(self) -> str:
        """`definition`, as JSON."""
        return json.dumps(self.definition, ensure_ascii=False, default=str)

    @cached_property
    def is_recursive(self) -> bool:
        """Whether an argument has parts of its own type, as a tree does."""
        return json_schema.is_recursive(self._schema_with_references)

    @cached_property
    def _schema_with_references(self) -> dict[str, Any]:
        schema: Any = self.offered.tool_call_schema
        if isinstance(schema, dict):
            return schema
        if issubclass(schema, BaseModel):
            return dict(schema.model_json_schema())
        return dict(schema.schema())

    @cached_property
    def args_schema(self) -> dict[str, Any]:
        """The JSON Schema that a model or a form fills in. It is empty for a tool that takes Python objects."""
        try:
            return dict(self.definition.get("function", {}).get("parameters", {}))
        except (PydanticUserError, ValueError):
            return {}

    @cached_property
    def model_fields(self) -> dict[str, Any]:
        """The fields of the tool's pydantic model, if it has one."""
        return values.fields_of(self.offered.args_schema)

    @cached_property
    def public_names(self) -> dict[str, str]:
        """The name by which a caller gives each field."""
        return {name: values.spellings(name, field)[0] for name, field in self.model_fields.items()}

    def as_arguments(self, tool_input: str | dict[str, Any]) -> dict[str, Any]:
        """Return a tool's input by name. Bare text is its first argument, as in LangChain."""
        if not isinstance(tool_input, str):
            return tool_input
        first_name = next(iter(self.args_schema.get("properties", ())), "__arg1")
        return {first_name: tool_input}

    def without_injected(self, args: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in args.items() if name not in self.injected}

    def injected_values(self, runtime: ToolRuntime[Any, Any], supplied: dict[str, Any]) -> dict[str, Any]:
        """Return the values of the injected parameters. Trusted code may supply any but the runtime itself."""
        found = {}
        for name, source in self.injected.items():
            is_runtime = source in (injection.the_runtime, injection.the_config)
            if name in supplied and not is_runtime:
                found[name] = supplied[name]
                continue
            value = source(runtime)
            if value is not injection.ABSENT:
                found[name] = value
        return found

    def only_from_caller(self, supplied: dict[str, Any]) -> dict[str, Any]:
        """Return the supplied values that only a caller can give, such as those of an `InjectedToolArg`."""
        return {name: value for name, value in supplied.items() if self.injected[name] is injection.from_caller}

    def parse(self, given: dict[str, Any], injected: dict[str, Any]) -> ParsedArguments:
        """Validate a caller's arguments. The schema's validators can read the injected values too."""
        schema = self.offered.args_schema
        for_validators = {name: value for name, value in injected.items() if name in self.fields}
        try:
            if isinstance(schema, dict):
                given = json_schema.validate(schema, given)
                if self.policy.is_audited:
                    given = json_schema.with_defaults(schema, given)
            positional, named = private.parse_arguments(self.offered, given | for_validators)
            if self.policy.is_audited:
                named = values.read_lazy_lists(self.without_injected(named))
        except (ValidationError, v1.ValidationError) as error:
            raise InvalidArgumentsError(self._explain(error)) from error
        except ToolException as error:
            raise InvalidArgumentsError(*error.args) from error
        if self._takes_any_name and not positional:
            named = given | named
        return ParsedArguments(positional, self.without_injected(named))

    def refuse_unnamed(self, given: dict[str, Any]) -> None:
        """Raise InvalidArgumentsError for an argument that the schema does not name, and so would ignore."""
        problems = []
        for path, names in json_schema.unnamed_arguments(self._naming_schema, given):
            known = ", ".join(name for name in names if name not in self.injected) or "none"
            problems.append((path, f"There is no such argument. The arguments here are: {known}"))
        if problems:
            raise InvalidArgumentsError(self._list_problems(problems))

    def bind(
        self,
        arguments: ParsedArguments,
        injected: dict[str, Any],
        wrap: Callable[[Any], Any],
        wrap_async: Callable[[Any], Any],
    ) -> BaseTool:
        """Return the tool for one call that has passed the guard.

        Its callbacks and error handlers are LangChain's, and its function's `self` is the original tool.
        """
        positional = arguments.positional
        named = arguments.named | injected
        if isinstance(self.tool, StructuredTool) and "config" in injected:
            del named["config"]  # Its own `_run` takes that name, and would not pass it on.
        starred = self._parameter_of_kind(inspect.Parameter.VAR_POSITIONAL)
        if starred in named and not self._parameter_of_kind(inspect.Parameter.VAR_KEYWORD):
            names = list(self.parameters)
            leading = [named.pop(name) for name in names[: names.index(starred)]]
            positional = (*leading, *(named.pop(starred) or ()))

        bound = copy.copy(self.tool)
        set_policy(bound, CLEARED)
        private.fix_arguments(bound, self.tool, (positional, named), wrap, wrap_async)
        return bound

    @property
    def _takes_any_name(self) -> bool:
        """Whether this is a subclass with `**kwargs` and no schema of its own."""
        return self.tool.args_schema is None and bool(self._parameter_of_kind(inspect.Parameter.VAR_KEYWORD))

    def _parameter_of_kind(self, kind: object) -> str:
        return next((name for name, parameter in self.parameters.items() if parameter.kind is kind), "")

    @cached_property
    def _naming_schema(self) -> dict[str, Any]:
        """A JSON Schema that has every name which the tool takes."""
        if self._schema is None or self._takes_any_name:
            return {}
        if isinstance(self._schema, dict):
            return self._schema
        model: Any = self.offered.args_schema
        if issubclass(model, BaseModel):
            return dict(model.model_json_schema(schema_generator=_NamingSchemaGenerator))
        schema: dict[str, Any] = copy.deepcopy(model.schema())
        _add_spellings(schema, model, vars(model.__config__))
        return schema

    def _schema_without_injected(self) -> Any:
        schema = self._schema
        if isinstance(schema, dict):
            shown = {"type": "object", **schema, "properties": self.without_injected(schema.get("properties", {}))}
            if "required" in schema:
                shown["required"] = [name for name in schema["required"] if name not in self.injected]
            return shown
        hidden = self.injected.keys() & self.fields.keys()
        if schema is None or not hidden:
            return schema
        library: Any = pydantic if issubclass(schema, BaseModel) else v1
        optional = {name: (Annotated[Any, InjectedToolArg], library.Field(None, exclude=True)) for name in hidden}
        return library.create_model(schema.__name__, __base__=schema, **optional)

    def _explain(self, error: ValidationError | v1.ValidationError) -> str:
        handler = self.tool.handle_validation_error
        if callable(handler):
            return str(handler(error))
        if isinstance(handler, str) and handler:
            return handler
        if handler:
            return "Tool input validation error"
        problems = [(each["loc"], each["msg"].removeprefix("Value error, ")) for each in error.errors()]
        return self._list_problems(problems)

    def _list_problems(self, problems: list[tuple[json_schema.Path, str]]) -> str:
        lines = [f"Invalid arguments for {self.tool.name}:"]
        for path, problem in problems[:_PROBLEMS_SHOWN]:
            place = ".".join(map(str, path))[:200] or "arguments"
            lines.append(f"- {place}: {problem[:500]}")
        return "\n".join(lines)


class _NamingSchemaGenerator(GenerateJsonSchema):
    """Makes a schema that has every spelling of every field, and takes any Python object as it is."""

    def model_schema(self, schema: Any) -> Any:
        generated = super().model_schema(schema)
        _add_spellings(generated, schema["cls"], schema["cls"].model_config)
        return generated

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Any:
        return {}

    def emit_warning(self, kind: Any, detail: str) -> None:
        """Say nothing of a default that JSON cannot hold, since only the names matter here."""


def _add_spellings(schema: dict[str, Any], model: type, config: Any) -> None:
    properties = schema.get("properties")
    if properties is None:
        return
    takes_field_names = any(config.get(option) for option in _BY_NAME_OPTIONS)
    for name, field in values.fields_of(model).items():
        names = values.spellings(name, field)
        rule = properties.get(names[0], True)
        if takes_field_names:
            names.append(name)
        for spelling in names:
            properties.setdefault(spelling, rule)


def _type_hints(function: Any) -> dict[str, Any]:
    """Resolve each type hint alone, so that a name which is imported only for type checkers hides no other."""
    target = inspect.unwrap(getattr(function, "func", function))
    hints: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.annotation is parameter.empty:
            continue
        holder = type("Holder", (), {"__annotations__": {name: parameter.annotation}})
        try:
            hints |= get_type_hints(holder, getattr(target, "__globals__", {}), {}, include_extras=True)
        except NameError:
            hints[name] = ToolRuntime if "ToolRuntime" in str(parameter.annotation) else Any
    return hints


def _inferred_schema(tool_name: str, parameters: dict[str, inspect.Parameter], hints: dict[str, Any]) -> Any:
    """Return a schema for a subclass that declares none. LangChain shows the model one, and then checks nothing."""
    fields: dict[str, Any] = {}
    for name, parameter in parameters.items():
        hint = hints.get(name, Any)
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        is_langchains = name in ("run_manager", "callbacks") or hint is RunnableConfig
        if is_variadic or is_langchains or injection.source(name, hint):
            continue
        if parameter.default is parameter.empty:
            fields[name] = (hint, ...)
        else:
            fields[name] = (hint, parameter.default)
    return create_model(tool_name, __config__={"arbitrary_types_allowed": True}, **fields)
