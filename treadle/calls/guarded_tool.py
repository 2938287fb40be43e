"""The guard travels with the tool: during a run, `invoke` and its relatives go through it, whoever calls them."""

import inspect
import threading
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool

from treadle import loops
from treadle.calls import direct, refusals
from treadle.calls.direct import ToolInput
from treadle.calls.policy import CLEARED, policy_of
from treadle.calls.refusals import CallRefusedError
from treadle.calls.runtime import SCOPE
from treadle.calls.scope import CallScope, PolicyScope, any_scope_is_open, current_scope
from treadle.host.execution import current_execution
from treadle.state.context import Context


def attach_guard(tool: BaseTool) -> None:
    """Make a tool an instance of its class's guarded subclass, which its copies then are too."""
    if not isinstance(tool, GuardedTool):
        tool.__class__ = _guarded_class(type(tool))


@cache
def _guarded_class(base: type[BaseTool]) -> Any:
    return type(base.__name__, (GuardedTool, base), {"__module__": base.__module__, "__doc__": base.__doc__})


def _new_guarded(base: type[BaseTool]) -> Any:
    return object.__new__(_guarded_class(base))


class GuardedTool:
    """A mixin for a LangChain tool. All ways of invoking a tool end in `run` or `arun`."""

    def run(self: Any, tool_input: ToolInput, *args: Any, **options: Any) -> Any:
        scope = _find_scope(self, tool_input, options.get("config"))
        if scope and loops.on_main_loop() and not policy_of(self).is_audited:
            # Async middleware cannot wait for the guard here, but such a tool needs only its permission checked.
            _check_permitted(self, scope.task.execution.caller)
            scope = None
        if scope is None:
            return super().run(tool_input, *args, **options)  # type: ignore[misc]
        return direct.run(scope, self, tool_input, options)

    async def arun(self: Any, tool_input: ToolInput, *args: Any, **options: Any) -> Any:
        scope = _find_scope(self, tool_input, options.get("config"))
        if scope is None:
            return await super().arun(tool_input, *args, **options)  # type: ignore[misc]
        return await direct.arun(scope, self, tool_input, options)

    def __reduce__(self: Any) -> Any:
        """Pickle it by its original class, since the guarded one cannot be imported."""
        _, original_class = type(self).__bases__
        return _new_guarded, (original_class,), self.__getstate__()

    async def ainvoke(self: Any, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        # These two classes would go through a thread first, and reach the guard later than the calls beside them.
        if isinstance(self, StructuredTool | Tool) and _find_scope(self, input, config):
            return await BaseTool.ainvoke(self, input, config, **options)
        return await super().ainvoke(input, config, **options)  # type: ignore[misc]


def _find_scope(tool: BaseTool, tool_input: Any, config: RunnableConfig | None) -> CallScope | None:
    """Return the scope that invokes a tool, or None if the tool runs as plain LangChain. Raise if it must not run."""
    policy = policy_of(tool)
    if policy is CLEARED:
        return None
    scope = invoking_scope(tool_input, config)
    # In a plain graph, only the guard gives a tool its caller and its idempotency key.
    if policy.is_empty and not (isinstance(scope, CallScope) and scope.task.is_plain):
        return None
    if isinstance(scope, PolicyScope):
        if policy.is_audited:
            raise CallRefusedError(
                f"Not run: a preview or an approval rule cannot invoke {tool.name}, nor can undo= or reconcile=."
            )
        _check_permitted(tool, scope.caller)
        return None
    if scope and isinstance(tool_input, dict) and scope.is_own_call(tool, tool_input):
        return None  # A subclass's `_arun` may hand its call on to its own `invoke`.
    if scope is None and (current_execution.get() or _is_pool_thread_of_a_run()):
        raise CallRefusedError(
            f"Not run: {tool.name} was invoked during a run, from a thread or a node that has lost the run's context. "
            "Pass it `runtime.config`, or use LangChain's ContextThreadPoolExecutor."
        )
    return scope


def invoking_scope(tool_input: Any, config: RunnableConfig | None) -> CallScope | PolicyScope | None:
    """Return the scope in the context, or else the one in the runtime or the config that the tool was given.

    A thread that a tool starts has no context. A worker that outlives a call has the context of that call,
    which may be another user's.
    """
    inherited = current_scope.get()
    runtime = direct.given_runtime(tool_input)
    given = _scope_in(runtime and runtime.config) or _scope_in(config)
    if given is None or isinstance(inherited, PolicyScope):
        return inherited
    if inherited is None or inherited.is_closed or inherited.task is not given.task:
        return given
    return inherited


def _check_permitted(tool: BaseTool, caller: Context) -> None:
    if not policy_of(tool).permits(caller):
        raise refusals.not_permitted(tool.name)


def _scope_in(config: Any) -> CallScope | None:
    if not config:
        return None
    scope: CallScope | None = config.get("configurable", {}).get(SCOPE)
    return scope


def _is_pool_thread_of_a_run() -> bool:
    """Whether this is a ThreadPoolExecutor's thread that a running tool seems to have started.

    A pool's threads are daemons only if a daemon starts them, and each sync tool runs in one.
    """
    if not (threading.current_thread().daemon and any_scope_is_open()):
        return False
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != "concurrent.futures.thread":
        frame = frame.f_back
    return frame is not None
