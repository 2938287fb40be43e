"""The invoker of a direct call: it runs the tool as LangChain would, and stores and replays what that returns."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command

from treadle import loops
from treadle.calls import refusals, unfinished
from treadle.calls.call import Invoker
from treadle.calls.refusals import CallRefusedError
from treadle.state.messages import error_result


class DirectInvoker(Invoker):
    """Code that has called a tool's `run` or `arun`, and gets exactly what LangChain would return."""

    is_direct = True

    def __init__(
        self,
        name: str,
        options: dict[str, Any],
        loop: asyncio.AbstractEventLoop,
        thread: loops.LentThread | None,
    ) -> None:
        self.options = options
        self.call_id: str | None = options.get("tool_call_id")
        self.loop = loop
        self.is_sync = thread is not None
        self._name = name
        self._thread = thread

    def run_in_callers_thread(self, work: Callable[[], Any]) -> Future[Any]:
        if self._thread is None:
            return loops.in_thread(work)
        return self._thread.submit(work)

    def describe_unknown(self, name: str) -> str:
        return f"There is no tool named {name!r}."

    def invoke(self, tool: BaseTool, args: dict[str, Any], config: RunnableConfig, *, sync: bool) -> Any:
        tool.handle_tool_error = False  # The handler would make a failure look like a value, before the ledger saw it.
        options: dict[str, Any] = self.options | {"config": config}
        if sync:
            return tool.run(args, **options)
        return tool.arun(args, **options)

    def dump(self, returned: Any) -> tuple[bool, bytes | None]:
        succeeded = not (isinstance(returned, ToolMessage) and returned.status == "error")
        try:
            stored = _dump({"returned": returned, "call_id": self.call_id, "is_tuple": type(returned) is tuple})
            # Code that wants a value must never be given a different one, such as a dict in place of its model.
            if self.call_id is None and _returned(_load(stored)) != returned:
                return succeeded, None
            return succeeded, stored
        except Exception:
            return succeeded, None

    def dump_error(self, error: ToolException) -> bytes:
        return _dump({"error": str(error), "class": _class_name(type(error))})

    def load(self, stored: bytes | None) -> Any:
        if stored is None:
            lost = refusals.result_lost(self._name)
            if self.call_id is None:
                raise CallRefusedError(lost)
            return self._for_this_call(lost, None)
        record = _load(stored)
        if "error" in record:
            raise _rebuild_error(record["class"], record["error"])
        return self._for_this_call(_returned(record), record["call_id"])

    def from_message(self, message: ToolMessage) -> Any:
        if self.call_id is not None:
            return message
        if unfinished.is_unfinished(message):
            raise unfinished.no_value(message)
        if message.status == "error":
            raise ToolException(message.content)
        return message.content

    def without_updates(self, returned: Any) -> Any:
        return returned

    def as_error(self, content: Any) -> Any:
        """Return an error as LangChain does: a message if the call has an id, and otherwise the bare content."""
        if self.call_id is None:
            return content
        return error_result(ToolCall(name=self._name, args={}, id=self.call_id), content)

    def _for_this_call(self, returned: Any, earlier_id: str | None) -> Any:
        """Return a replayed result as the answer to this call, whose id may be new."""
        if self.call_id is None:
            return returned
        if earlier_id is None and not isinstance(returned, ToolMessage | Command):
            return ToolMessage(str(returned), name=self._name, tool_call_id=self.call_id)
        for part in returned if isinstance(returned, list) else [returned]:
            messages = [part]
            if isinstance(part, Command) and isinstance(part.update, dict):
                messages = part.update.get("messages", [])
            for message in messages:
                if isinstance(message, ToolMessage) and message.tool_call_id == earlier_id:
                    message.tool_call_id = self.call_id
                    message.id = None  # With its old id, it would replace the first result in a history.
        return returned


def _dump(record: dict[str, Any]) -> bytes:
    return JsonPlusSerializer().dumps_typed(record)[1]


def _load(stored: bytes) -> Any:
    return JsonPlusSerializer().loads_typed(("msgpack", stored))


def _returned(record: dict[str, Any]) -> Any:
    if record["is_tuple"]:
        return tuple(record["returned"])
    return record["returned"]


def _class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _rebuild_error(class_name: str, text: str) -> ToolException:
    """Return an error of the class that was first raised, so that the same `except` catches it. Nothing is imported."""
    kinds = [ToolException]
    for kind in kinds:
        kinds += kind.__subclasses__()
    kind = next((kind for kind in reversed(kinds) if _class_name(kind) == class_name), ToolException)
    return kind.__new__(kind, text)  # Its constructor may take other arguments.
