"""Whatever a tool returns becomes one result that is safe to store, and perhaps some state updates."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from langchain_core.messages import AnyMessage, BaseMessage, RemoveMessage, ToolCall, ToolMessage, convert_to_messages
from langgraph.channels import BaseChannel
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from treadle import private
from treadle.calls import refusals, unfinished
from treadle.host.reducers import try_update
from treadle.state.messages import current_turn, new_id
from treadle.state.values import clean, to_json
from treadle.store.ledger import LedgerEntry

MAX_STORED_CHARS = 2_000_000

_MEDIA_KEYS = {"base64", "data", "file", "file_id", "image_url", "source", "url"}


@dataclass(frozen=True)
class ToolOutput:
    """The result of one of the model's calls, and the state updates that go with it."""

    message: ToolMessage
    updates: list[dict[str, Any]] = field(default_factory=list)

    def for_graph(self) -> Any:
        """Return it as a ToolNode expects it."""
        if not self.updates:
            return self.message
        first, *rest = self.updates
        first = first | {"messages": [*first.get("messages", ()), self.message]}
        if not rest:
            return Command(update=first)
        return [Command(update=update) for update in (first, *rest)]

    def dumps(self) -> bytes:
        """Return it as the ledger stores it."""
        return JsonPlusSerializer().dumps_typed([self.message, self.updates])[1]

    @classmethod
    def loads(cls, stored: bytes | None, call: ToolCall) -> Self:
        """Return a result from the ledger, as the answer to this call. None stands for a success that was not kept."""
        if stored is None:
            text = refusals.result_lost(call["name"])
            return cls(ToolMessage(text, id=new_id(), name=call["name"], tool_call_id=call["id"]))
        message, updates = JsonPlusSerializer().loads_typed(("msgpack", stored))
        message.tool_call_id = call["id"]  # A sub-agent that starts again makes its calls under new ids.
        return cls(message, updates)

    def check_updates(self, channels: dict[str, Any], state: dict[str, Any]) -> None:
        """Raise what storing or reducing an update would raise. Once it was written, every read would fail."""
        if self.updates:
            self.dumps()
        for update in self.updates:
            for key, value in update.items():
                if key != "messages" and isinstance(channels.get(key), BaseChannel):
                    try_update(channels, key, [value], state)


def normalise(returned: Any, call: ToolCall, history: Sequence[AnyMessage]) -> ToolOutput:
    """Return what a tool returned as one result. Other messages are folded into that, since a tool's word is data."""
    messages, updates = _split(returned)

    removed_ids = {message.id for message in messages if isinstance(message, RemoveMessage)}
    if removed_ids:
        updates.append({"messages": _removals(removed_ids, history)})

    added = [message for message in messages if not isinstance(message, RemoveMessage)]
    if len(messages) > 1:
        # A tool may return the whole transcript, as in state["messages"] + [result].
        old_ids = {message.id for message in history}
        added = [message for message in added if message.id not in old_ids]

    own = next((message for message in added if isinstance(message, ToolMessage)), None)
    if own is None:
        own = ToolMessage("Done.", tool_call_id="")
    if added in ([], [own]):
        content = _content(own.content)
    else:
        content = "\n\n".join(message.text for message in added)

    result = ToolMessage(
        clean(_within_limit(content)),
        id=new_id(),
        name=call["name"],
        tool_call_id=call["id"],
        status=own.status,
        artifact=to_json(own.artifact),
        additional_kwargs=to_json(own.additional_kwargs),
        response_metadata=to_json(own.response_metadata),
    )
    return ToolOutput(result, updates)


def from_ledger(entry: LedgerEntry, call: ToolCall) -> ToolOutput:
    """Return the result of a call that the ledger has."""
    recorded = unfinished.recorded_result(entry, call)
    if recorded:
        return ToolOutput(recorded)
    if entry.result is not None or entry.outcome == "succeeded":
        return ToolOutput.loads(entry.result, call)
    return ToolOutput(refusals.from_ledger(entry).as_result(call))


def _split(returned: Any) -> tuple[list[BaseMessage], list[dict[str, Any]]]:
    """Return the messages in what a tool returned, and its updates of other fields."""
    if not isinstance(returned, list):
        returned = [returned]
    messages: list[BaseMessage] = []
    updates: list[dict[str, Any]] = []
    for part in returned:
        if not isinstance(part, Command):
            messages += convert_to_messages([part])
            continue
        update = private.update_of(part)
        added = update.pop("messages", [])
        if not isinstance(added, list):
            added = [added]
        messages += convert_to_messages(added)
        if update:
            updates.append(clean(update))
    return messages, updates


def _removals(ids: set[str | None], history: Sequence[AnyMessage]) -> list[RemoveMessage]:
    """Return the removals that a tool may make. The current turn stays, or its call would lose its reply."""
    earlier = history[: len(history) - len(current_turn(history))]
    removes_all = REMOVE_ALL_MESSAGES in ids
    return [RemoveMessage(str(message.id)) for message in earlier if removes_all or message.id in ids]


def _content(content: Any) -> Any:
    """Return content as a string, unless it holds an image or a file.

    A list would reach DeepSeek with its Chinese escaped.
    """
    if isinstance(content, str):
        return content
    blocks = [block for block in content if isinstance(block, dict)]
    if any(block.get("type") != "text" and _MEDIA_KEYS & block.keys() for block in blocks):
        return to_json(content)
    if blocks and all(block.get("type") == "text" and isinstance(block.get("text"), str) for block in blocks):
        return "\n".join(_block_text(block) for block in content)
    return json.dumps(to_json(content), ensure_ascii=False)  # These are rows that merely have a "type".


def _within_limit(content: Any) -> Any:
    """Cut a result's text, or that of each of its blocks, to what may be stored."""
    if isinstance(content, list):
        return [_within_limit(block) for block in content]
    if isinstance(content, dict) and content.get("type") == "text":
        return content | {"text": _within_limit(content.get("text"))}
    if isinstance(content, str) and len(content) > MAX_STORED_CHARS:
        return f"{content[:MAX_STORED_CHARS]}\n[Cut: the result had {len(content):,} characters.]"
    return content


def _block_text(block: str | dict[str, Any]) -> str:
    if isinstance(block, str):
        return block
    return str(block["text"])
