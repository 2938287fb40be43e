"""An agent's tools, checked when it is built, so that a mistake never waits for a user to find it."""

import inspect
import re
from collections.abc import Collection, Iterable, Iterator

from jsonschema import SchemaError
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, Tool
from langgraph.prebuilt import ToolRuntime

from treadle.calls import injection, json_schema
from treadle.calls.decorator import tool
from treadle.calls.signature import Signature
from treadle.errors import DefinitionError
from treadle.state.context import Context

MAX_TOOLS = 128

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_RESERVED = {
    "config": "or annotate it as RunnableConfig to get the run's config",
    "runtime": "or annotate it as ToolRuntime to get the runtime",
    "run_manager": "since LangChain keeps that name for itself",
    "callbacks": "since LangChain keeps that name for itself",
}


def to_tool(given: object) -> BaseTool:
    """Return a tool as it is, or make one of a function."""
    if isinstance(given, BaseTool):
        return given
    if isinstance(given, type) and issubclass(given, BaseTool):
        raise DefinitionError(f"{given.__name__} is a class. Pass an instance: {given.__name__}().")
    if not callable(given):
        raise DefinitionError(f"{given!r} is not a tool. Pass a function, or a LangChain BaseTool.")
    return tool(given)


class Toolbox:
    """The signatures of one agent's tools, by name."""

    def __init__(self, tools: Iterable[BaseTool], state_fields: Collection[str]) -> None:
        self._state_fields = state_fields
        self._signatures: dict[str, Signature] = {}
        for each in tools:
            if each.name in self._signatures:
                raise DefinitionError(f'Two tools are named {each.name!r}. Rename one: tool("other_name", the_tool).')
            self._signatures[each.name] = self.signature(each)
        if len(self._signatures) > MAX_TOOLS:
            raise DefinitionError(
                f"A model takes at most {MAX_TOOLS} tools, and this agent has {len(self._signatures)}. "
                "Merge some, or share them among several agents."
            )

    def __iter__(self) -> Iterator[BaseTool]:
        return (known.tool for known in self._signatures.values())

    def get(self, name: str) -> Signature | None:
        return self._signatures.get(name)

    def has(self, name: str) -> bool:
        return name in self._signatures

    def permitted(self, context: Context) -> list[BaseTool]:
        """Return the tools that this caller may use."""
        return [known.tool for known in self._signatures.values() if known.policy.permits(context)]

    def signature(self, of: BaseTool) -> Signature:
        """Return a tool's checked signature. This serves a tool that middleware brings in during a run, too."""
        known = self._signatures.get(of.name)
        if known and known.tool is of:
            return known
        try:
            signature = Signature(of)
            mistake = next(self._mistakes(signature), None)
        except SchemaError as error:
            mistake = f"its args_schema is not valid JSON Schema: {error.message}"
        except Exception as error:
            mistake = (
                f"its arguments cannot be described to a model ({str(error).splitlines()[0]}). "
                "Give them JSON types or pydantic models, and pass other objects in `runtime.context`"
            )
        if mistake:
            raise DefinitionError(f"Tool {of.name!r}: {mistake}.")
        return signature

    def _mistakes(self, signature: Signature) -> Iterator[str]:
        if not _NAME.fullmatch(signature.tool.name):
            yield (
                "a model accepts only names of 1 to 64 ASCII letters, digits, _ and -. "
                'Rename it, as in @tool("find_order"); the description may be in any language'
            )
        if not (signature.sync or signature.coroutine):
            yield "it implements neither _run nor _arun"
        schema = signature.tool.args_schema
        if isinstance(schema, dict):
            json_schema.check_schema(schema)
            if schema.get("type", "object") != "object":
                yield 'its args_schema must have "type": "object", with a property for each argument'
        takes_runtime = any(injection.marker(hint, ToolRuntime) for hint in signature.hints.values())
        if signature.policy.effect == "transaction" and not takes_runtime:
            yield 'effect="transaction" needs a `runtime: ToolRuntime` parameter, for `transaction(runtime)`'
        for name, hint in (signature.hints | signature.fields).items():
            field = injection.state_field(hint)
            if field and field not in self._state_fields:
                yield f"{name} asks for the state field {field!r}. Add it to the agent's state_schema"
        yield from _mismatches(signature)


def _mismatches(signature: Signature) -> Iterator[str]:
    """Yield the ways in which what the model is offered does not fit the function."""
    offered = set(signature.definition.get("function", {}).get("parameters", {}).get("properties", ()))
    if isinstance(signature.tool, Tool):
        needed = [each for each in signature.parameters.values() if _is_required(each)]
        if sum(not _is_supplied(each, signature) for each in needed) > 1:
            yield "with infer_schema=False it gets one string. Remove that option, or give an args_schema"
        return
    if signature.fields:
        offered = set(signature.fields) - signature.injected.keys()  # These are names, where the model sees aliases.

    plain = {name for name, hint in signature.hints.items() if hint in (str, int, float, bool, list[str], dict)}
    for name in (offered | plain) & _RESERVED.keys():
        yield f"an argument cannot be named {name!r}. Rename it, {_RESERVED[name]}"
    if offered & {"v__args", "v__kwargs"}:
        yield "a plain argument cannot be named 'args' or 'kwargs'. Rename it"
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            yield f"{name} is positional-only, and arguments come by name. Remove the /"
        if _is_required(parameter) and name not in offered and not _is_supplied(parameter, signature):
            yield f"the function needs {name!r}, which its schema lacks. Add it there, or give it a default"
    if not any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
        for name in sorted(offered - signature.parameters.keys()):
            yield f"its schema has {name!r}, which the function does not take. Make their names agree"


def _is_required(parameter: inspect.Parameter) -> bool:
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not is_variadic


def _is_supplied(parameter: inspect.Parameter, signature: Signature) -> bool:
    return (
        parameter.name in (*signature.injected, "run_manager", "callbacks")
        or signature.hints.get(parameter.name) is RunnableConfig
    )
