"""Whatever a tool returns becomes one result that is safe to store, and perhaps some state updates."""

import json
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import (
    AnyMessage,
    BaseMessage,
    RemoveMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)
from langgraph.channels import BaseChannel
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from treadle.state.messages import current_turn, error_result, new_id
from treadle.state.values import clean, to_json
from treadle.store.audit import Entry

MAX_STORED_CHARS = 2_000_000

_MEDIA = {"base64", "data", "file", "file_id", "image_url", "source", "url"}
CHANGED = "What it would do has changed since the user was asked. Call it again to ask anew."
REFUSALS = {
    "rejected": "Not run: the user rejected this call.",
    "declined": "Not run: the user declined this call by sending a new message instead of approving it.",
    "expired": "Not run: the request for approval expired before it was answered.",
}


@dataclass(frozen=True)
class Output:
    message: ToolMessage
    updates: list[dict[str, Any]] = field(default_factory=list)

    def for_graph(self) -> Any:
        if not self.updates:
            return self.message
        first, *rest = self.updates
        first = first | {"messages": [*first.get("messages", ()), self.message]}
        commands: list[Command[Any]] = [Command(update=update) for update in (first, *rest)]
        return commands if rest else commands[0]

    def dumps(self) -> bytes:
        return JsonPlusSerializer().dumps_typed([self.message, self.updates])[1]

    def try_updates(self, channels: dict[str, Any], state: dict[str, Any]) -> None:
        """Raise what storing or reducing an update would: once it is written, every read would fail."""
        if self.updates:
            self.dumps()
        for key, value in (pair for update in self.updates for pair in update.items()):
            channel = channels.get(key)
            if key != "messages" and isinstance(channel, BaseChannel):
                trial = channel.from_checkpoint(deepcopy(state[key])) if key in state else deepcopy(channel)
                trial.update([deepcopy(value)])


def normalise(returned: Any, call: ToolCall, history: list[AnyMessage]) -> Output:
    """Any other message that the tool adds is folded into the result: a tool's word is data."""
    messages: list[BaseMessage] = []
    updates: list[dict[str, Any]] = []
    for part in returned if isinstance(returned, list) else [returned]:
        if isinstance(part, Command):
            update = dict(part._update_as_tuples())
            added = update.pop("messages", [])
            messages += convert_to_messages(added if isinstance(added, list) else [added])
            updates += [clean(update)] if update else []
        else:
            messages += convert_to_messages([part])

    if removed := {message.id for message in messages if isinstance(message, RemoveMessage)}:
        earlier = history[: len(history) - len(current_turn(history))]
        doomed = [m for m in earlier if m.id in removed or REMOVE_ALL_MESSAGES in removed]
        updates.append({"messages": [RemoveMessage(str(message.id)) for message in doomed]})

    old = {message.id for message in history} if len(messages) > 1 else set()  # as in state["messages"] + [result]
    said = [message for message in messages if not isinstance(message, RemoveMessage) and message.id not in old]
    own = next((m for m in said if isinstance(m, ToolMessage)), None) or ToolMessage("Done.", tool_call_id="")
    content = _content(own.content) if len(said) < 2 and own in said else "\n\n".join(m.text for m in said)
    if isinstance(content, str) and len(content) > MAX_STORED_CHARS:
        content = f"{content[:MAX_STORED_CHARS]}\n[Cut: the result had {len(content):,} characters.]"
    result = ToolMessage(
        clean(content if said else own.content),
        id=new_id(),
        name=call["name"],
        tool_call_id=call["id"],
        status=own.status,
        artifact=to_json(own.artifact),
        additional_kwargs=to_json(own.additional_kwargs),
        response_metadata=to_json(own.response_metadata),
    )
    return Output(result, updates)


def _content(content: Any) -> Any:
    """A string, unless it holds an image or a file. A list would reach DeepSeek with its Chinese escaped."""
    if isinstance(content, str):
        return content
    blocks = [block for block in content if isinstance(block, dict)]
    if any(block.get("type") != "text" and _MEDIA & block.keys() for block in blocks):
        return to_json(content)
    if blocks and all(block.get("type") == "text" and isinstance(block.get("text"), str) for block in blocks):
        return "\n".join(block if isinstance(block, str) else block["text"] for block in content)
    return json.dumps(to_json(content), ensure_ascii=False)  # rows that merely have a "type"


def not_run(call: ToolCall, outcome: str, reason: str = "") -> ToolMessage:
    label = " Their reason:" if outcome == "rejected" else ""
    result = error_result(call, REFUSALS[outcome] + (f"{label} {reason}" if reason else ""))
    result.response_metadata["outcome"] = outcome
    return result


def unknown(call: ToolCall, key: str) -> ToolMessage:
    result = error_result(
        call,
        f"Outcome unknown: {call['name']} was started, and may or may not have taken effect. Do not call it "
        f"again. Tell the user that this has to be checked, and give them the reference {key}.",
    )
    result.response_metadata |= {"outcome": "unknown", "reference": key}
    return result


def done(call: ToolCall) -> ToolMessage:
    text = f"{call['name']} succeeded, but the details of its result were lost. Do not call it again."
    return ToolMessage(text, id=new_id(), name=call["name"], tool_call_id=call["id"])


def recorded(call: ToolCall, entry: Entry) -> Output:
    """The result of a call that the ledger has already."""
    if entry.result is not None:
        message, updates = JsonPlusSerializer().loads_typed(("msgpack", entry.result))
        return Output(message, updates)
    if entry.outcome in REFUSALS:
        return Output(not_run(call, entry.outcome, entry.note))
    if entry.outcome == "succeeded":
        return Output(done(call))
    if entry.outcome == "failed":
        return Output(error_result(call, f"{call['name']} failed, and took no effect."))
    return Output(unknown(call, str(entry.key)))
