"""Bringing every LangChain tool to the guard during a rehearsal, including those that Treadle has never seen.

The guard travels only with a tool that `treadle.tool` has marked. So the methods by which any tool is invoked are
wrapped, for the whole process. Outside a rehearsal, a wrapper only calls the method that it replaced.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool

from treadle import loops
from treadle.calls import arguments as validating
from treadle.calls import direct, rehearsed
from treadle.calls.guarded_tool import invoking_scope
from treadle.calls.policy import CLEARED, policy_of
from treadle.calls.refusals import CallRefusedError
from treadle.calls.scope import CallScope
from treadle.calls.signature import InvalidArgumentsError, Signature
from treadle.host.execution import current_execution
from treadle.rehearsal.stand_in import RecordedTools, recorded_result
from treadle.state.messages import error_result

Method = Callable[..., Any]

_wrappers: set[Method] = set()
_installing = threading.Lock()
_listeners: dict[object, list[str]] = {}


@contextlib.contextmanager
def intercepting() -> Iterator[list[str]]:
    """Wrap every class of tool. Give a list that gets the names of the tools which are invoked outside any case."""
    with _installing:
        _install()
    listener = object()
    try:
        yield _listeners.setdefault(listener, [])
    finally:
        del _listeners[listener]


@functools.cache
def _install() -> None:
    """Wrap the classes that exist, and each that is defined later, as by an import within a node."""
    stock_hook = vars(BaseTool)["__init_subclass__"].__func__

    def on_subclass(kind: type[BaseTool], /, **options: Any) -> None:
        stock_hook(kind, **options)
        _wrap_methods(kind)

    BaseTool.__init_subclass__ = classmethod(on_subclass)  # type: ignore[assignment,method-assign]
    classes: list[type] = [BaseTool]
    for kind in classes:
        classes += kind.__subclasses__()
        _wrap_methods(kind)


def _wrap_methods(kind: type[BaseTool]) -> None:
    """Wrap what a class has in place of LangChain's methods, which it need not call. A mixin may have given it that."""
    wrap_by_name = {"run": _wrap_run, "arun": _wrap_arun, "invoke": _wrap_invoke, "ainvoke": _wrap_ainvoke}
    for name, wrap in wrap_by_name.items():
        method = getattr(kind, name, None)
        only_calls_run = method in (BaseTool.invoke, BaseTool.ainvoke)
        if callable(method) and method not in _wrappers and not only_calls_run:
            wrapper = functools.wraps(method)(wrap(method))
            _wrappers.add(wrapper)
            setattr(kind, name, wrapper)


def _wrap_run(stock: Method) -> Method:
    def run(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if not _is_intercepted(self, tool_input, options.get("config")):
            return stock(self, tool_input, *args, **options)
        scope = invoking_scope(tool_input, options.get("config"))
        if isinstance(scope, CallScope) and not loops.on_main_loop():
            return direct.run(scope, self, tool_input, options)
        result = _answer_without_guard(self, tool_input, options)
        if result is _RUN_IT:
            return stock(self, tool_input, *args, **options)
        return result

    return run


def _wrap_arun(stock: Method) -> Method:
    async def arun(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        if not _is_intercepted(self, tool_input, options.get("config")):
            return await stock(self, tool_input, *args, **options)
        scope = invoking_scope(tool_input, options.get("config"))
        if isinstance(scope, CallScope):
            return await direct.arun(scope, self, tool_input, options)
        result = _answer_without_guard(self, tool_input, options)
        if result is _RUN_IT:
            return await stock(self, tool_input, *args, **options)
        return result

    return arun


def _wrap_invoke(stock: Method) -> Method:
    def invoke(self: BaseTool, input: Any, config: Any = None, **options: Any) -> Any:
        method = BaseTool.invoke if _is_intercepted(self, input, config) else stock
        return method(self, input, config, **options)

    return invoke


def _wrap_ainvoke(stock: Method) -> Method:
    async def ainvoke(self: BaseTool, input: Any, config: Any = None, **options: Any) -> Any:
        method = BaseTool.ainvoke if _is_intercepted(self, input, config) else stock
        return await method(self, input, config, **options)

    return ainvoke


def _is_intercepted(tool: BaseTool, tool_input: Any, config: Any) -> bool:
    if not rehearsed.is_rehearsed(current_execution.get()) or policy_of(tool) is CLEARED:
        return False
    scope = invoking_scope(tool_input, config)
    # An allowed subclass's `_arun` may hand its call on to its own `invoke`.
    return not (isinstance(scope, CallScope) and isinstance(tool_input, dict) and scope.is_own_call(tool, tool_input))


_RUN_IT: Any = object()


def _answer_without_guard(tool: BaseTool, tool_input: Any, options: dict[str, Any]) -> Any:
    """Answer code that has no scope, or that would block the guard's loop. Only an unaudited tool gets here."""
    execution = current_execution.get()
    stand_in = execution and rehearsed.find_stand_in(execution)
    if not isinstance(stand_in, RecordedTools):
        for names in list(_listeners.values()):
            names.append(tool.name)
        raise CallRefusedError(f"Not run: {tool.name} was invoked during a rehearsal, without the context of a case.")
    signature = Signature(tool)
    tool_input = signature.as_arguments(tool_input)
    injected = {name: value for name, value in tool_input.items() if name in signature.injected}
    call_id = options.get("tool_call_id")
    try:
        made = stand_in.note(validating.validate(signature, signature.without_injected(tool_input), injected), call_id)
        if made.is_allowed and not signature.policy.is_audited:
            return _RUN_IT
        return recorded_result(made, call_id)
    except (InvalidArgumentsError, CallRefusedError) as refusal:
        if call_id is None:
            raise
        return error_result(ToolCall(name=tool.name, args={}, id=call_id), str(refusal))
