"""Which of a sync and an async function a tool really has."""

import ast
import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool

from treadle import private

Function = Callable[..., Any]


def functions_of(tool: BaseTool) -> tuple[Function | None, Function | None]:
    """Return the sync and the async function, or None for one that the tool lacks."""
    if isinstance(tool, StructuredTool | Tool) and (tool.func or tool.coroutine):
        return tool.func, tool.coroutine
    sync, coroutine = private.tool_methods(tool)
    return _unless_placeholder(sync), _unless_placeholder(coroutine)


def _unless_placeholder(method: Function | None) -> Function | None:
    if method is None or _is_placeholder(getattr(method, "__func__", method)):
        return None
    return method


@lru_cache(maxsize=1024)
def _is_placeholder(function: Function) -> bool:
    """Whether a function's source ends by raising NotImplementedError, and never returns.

    LangChain makes every subclass define `_run`, so an async tool has such a one. Trying it, and then the other on
    an error, could do an effect twice.
    """
    try:
        source = inspect.getsource(function)
        if source[0].isspace():
            source = f"if True:\n{source}"  # A string in it may be indented less than the method is.
        nodes = list(ast.walk(ast.parse(source)))
    except (OSError, TypeError, SyntaxError):
        return False
    definition = next((node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)), None)
    if definition is None or any(isinstance(node, ast.Return) for node in nodes):
        return False
    last = definition.body[-1]
    return isinstance(last, ast.Raise) and ast.unparse(last).startswith("raise NotImplementedError")
