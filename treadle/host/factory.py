"""A function that makes a graph, called as LangGraph's Agent Server calls it."""

import asyncio
import contextlib
import inspect
import logging
import re
import threading
import types
import typing
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph_sdk.runtime import AccessContext, ServerRuntime

from treadle import loops, private
from treadle.errors import ConflictError, DefinitionError
from treadle.host.checkpoints import Graph
from treadle.host.validation import check_context

log = logging.getLogger("treadle.graph")

_FIRST_BUILD_SECONDS = 30
_RUNTIME_TYPES = re.compile(r"\b(Server|_Execution|_Read)Runtime\b")


@dataclass(frozen=True)
class Access:
    """Why a graph is wanted, and for whom."""

    purpose: AccessContext
    config: RunnableConfig = field(default_factory=lambda: RunnableConfig(configurable={}))
    context: Any = None
    """The graph's own context, as the caller gave it."""
    kept_fields: Collection[str] = ()
    """The fields of a failed run's input, if the graph is wanted to keep that."""


def as_graph(given: object) -> Graph | None:
    """Return a compiled graph as it is, and compile one that is not. Return None for anything else."""
    if isinstance(given, StateGraph):
        return given.compile()
    if isinstance(given, Pregel):
        return given
    return None


class GraphFactory:
    """Calls a function that takes the config, a `ServerRuntime`, both or neither.

    It may be sync or async, and may return the graph or a context manager that gives it.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._config_name, self._runtime_name, self._context_schema = _read_signature(function, self._name)
        self.last_built: Graph | None = None
        """It may have been made for any user, and hold their secrets. Only its shape may be used as it is."""
        self._last_user_id: str | None = None

    def last_graph_for(self, user_id: str) -> Graph | None:
        """Return the last graph, to read and write this user's state with. Never run its nodes.

        If it was made for another user, it loses its config and its routers, which could put their data in that state.
        """
        if self.last_built is None or self._last_user_id in (None, user_id):
            return self.last_built
        graph = private.replace_routers(self.last_built, self._refuse_to_route)
        graph.config = None
        return graph

    def _refuse_to_route(self, _: Any) -> None:
        raise ConflictError(f"The next step cannot be chosen, because the factory {self._name} failed. Try again.")

    def build_for_inspection(self) -> Graph | None:
        """Return the graph that the factory makes for no user and no config, or None if it needs either."""
        access = Access("assistants.read")

        async def finish(made: Any) -> Graph:
            async with asyncio.timeout(_FIRST_BUILD_SECONDS), self._enter(made, None) as graph:
                return graph

        try:
            # This is called in the caller's thread, which may be importing the factory's module.
            return loops.call(finish(self._function(**self._arguments(access, InMemoryStore()))))
        except DefinitionError:
            raise
        except Exception as error:
            log.warning("The factory %s made no graph without a user and a config: %r", self._name, error)
            return None

    @contextlib.asynccontextmanager
    async def open(self, access: Access, store: BaseStore, user_id: str) -> AsyncIterator[Graph]:
        """Make a graph for a user, and keep whatever the factory has opened for it."""
        call = partial(self._function, **self._arguments(access, store))
        if inspect.iscoroutinefunction(self._function):
            made = call()
        else:
            made = await _in_thread(call)
        async with self._enter(made, user_id) as graph:
            yield graph

    @contextlib.asynccontextmanager
    async def _enter(self, made: Any, user_id: str | None) -> AsyncIterator[Graph]:
        async with contextlib.AsyncExitStack() as stack:
            if inspect.isawaitable(made):
                made = await made
            if isinstance(made, contextlib.AbstractAsyncContextManager):
                made = await stack.enter_async_context(made)
            elif isinstance(made, contextlib.AbstractContextManager):
                made = await stack.enter_async_context(_entered_in_thread(made))
            graph = as_graph(made)
            if graph is None:
                raise DefinitionError(f"The factory {self._name} must give a graph, and gave a {type(made).__name__}.")
            self.last_built = graph
            self._last_user_id = user_id
            yield graph

    def _arguments(self, access: Access, store: BaseStore) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        if self._config_name:
            arguments[self._config_name] = private.with_configurable(access.config, {})
        if self._runtime_name:
            context = None
            if access.purpose == "threads.create_run":
                context = check_context(access.context, self._context_schema)
            user = access.config["configurable"].get("langgraph_auth_user")
            arguments[self._runtime_name] = private.server_runtime(access.purpose, user, store, context)
        return arguments


async def _in_thread(work: Callable[[], Any]) -> Any:
    return await asyncio.wrap_future(loops.in_thread(work))


@contextlib.asynccontextmanager
async def _entered_in_thread(manager: contextlib.AbstractContextManager[Any]) -> AsyncIterator[Any]:
    """Enter and leave a sync context manager in one thread of its own, to which its connections may be bound."""
    loop = asyncio.get_running_loop()
    entered: asyncio.Future[Any] = loop.create_future()
    may_leave = threading.Event()

    def hold() -> None:
        with manager as value:
            loop.call_soon_threadsafe(entered.set_result, value)
            may_leave.wait()

    held = asyncio.wrap_future(loops.in_thread(hold))
    try:
        await asyncio.wait([entered, held], return_when=asyncio.FIRST_COMPLETED)
        if not entered.done():
            await held  # This raises what the factory raised.
        yield entered.result()
    finally:
        may_leave.set()
        if entered.done():
            await held


def _read_signature(function: Callable[..., Any], name: str) -> tuple[str | None, str | None, Any]:
    """Return the names of the parameters that take the config and the runtime, and the runtime's context schema."""
    config_name = None
    runtime_name = None
    context_schema = None
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        hint = _resolve(parameter.annotation, function)
        is_unannotated = hint is parameter.empty
        is_required = parameter.default is parameter.empty
        is_runtime = _RUNTIME_TYPES.search(str(hint)) or (is_unannotated and parameter.name == "runtime")
        is_config = is_required or parameter.name == "config" or "RunnableConfig" in str(hint)
        if is_runtime and runtime_name is None:
            runtime_name = parameter.name
            context_schema = _context_schema_in(hint)
        elif is_config and config_name is None:
            config_name = parameter.name
        elif is_required:
            raise DefinitionError(
                f"The factory {name} needs {parameter.name!r}, but a factory takes only the config and a "
                "ServerRuntime. Give that parameter a default, or annotate it as ServerRuntime."
            )
    return config_name, runtime_name, context_schema


def _resolve(annotation: Any, function: Callable[..., Any]) -> Any:
    """Return the type that a quoted annotation names. It stays text if it was imported only for a type checker."""
    if not isinstance(annotation, str):
        return annotation
    holder = types.SimpleNamespace(__annotations__={"hint": annotation})
    try:
        return typing.get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}))["hint"]
    except Exception:
        return annotation


def _context_schema_in(hint: Any) -> Any:
    """Return the `Schema` of `ServerRuntime[Schema]`, or None if the hint has none."""
    if typing.get_origin(hint) is ServerRuntime:
        return typing.get_args(hint)[0]
    return next(filter(None, map(_context_schema_in, typing.get_args(hint))), None)
