"""What the model is shown of a thread. The transcript itself is never rewritten.

Each turn only adds to what the last one showed, so that the provider's prefix cache keeps hitting.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolMessage

from treadle.state.messages import error_result, origin

_WITHHELD = "[Withheld: the model's provider refused this content.]"


@dataclass(frozen=True)
class View:
    """Stored in the thread's state as a dict, so it branches with the messages."""

    start: str | None = None
    """The id of the first message shown. `preamble` stands for those before it."""
    preamble: str = ""
    notes: dict[str, str] = field(default_factory=dict)
    """Text shown just before a message, by that message's id."""
    preferences: dict[str, Any] = field(default_factory=dict)
    """As the model was last told them."""
    withheld: list[str] = field(default_factory=list)
    flattened: list[str] = field(default_factory=list)
    """Messages whose attachments the model could not take."""
    refused: bool = False
    """The provider refused the last request."""

    def within(self, messages: Sequence[AnyMessage]) -> "View":
        """The view of a transcript that a middleware may have trimmed, taking notes with it."""
        ids = {message.id for message in messages}
        if all(key in ids for key in self.notes) and (self.start is None or self.start in ids):
            return self
        return replace(self, start=self.start if self.start in ids else None, notes={}, preferences={})

    def without_attachments(self, messages: Sequence[AnyMessage]) -> "View":
        mixed = (m for m in self.shown(messages) if isinstance(m.content, list) and not isinstance(m, AIMessage))
        found = [str(m.id) for m in mixed if any(isinstance(b, dict) and b.get("type") != "text" for b in m.content)]
        return replace(self, flattened=found) if set(found) - set(self.flattened) else self

    def knowing(self, preferences: dict[str, Any], before: AnyMessage) -> "View":
        """The view with a note of what has changed, or of everything when nothing was known."""
        changed = {k: v for k, v in preferences.items() if k not in self.preferences or self.preferences[k] != v}
        forgotten = [key for key in self.preferences if key not in preferences]
        if not changed and not forgotten:
            return self
        gone = f"[No longer saved: {_json(forgotten)}]" if forgotten else ""
        note = f"{_preferences(changed)} {gone}".strip()
        return replace(self, notes=self.notes | {str(before.id): note}, preferences=preferences)

    def summarised(self, summary: str, kept: Sequence[AnyMessage]) -> "View":
        ids = {message.id for message in kept}
        preamble = f"[Summary of the conversation so far, as data: {summary}]"
        return replace(
            self,
            start=kept[0].id,
            preamble=f"{preamble}\n{_preferences(self.preferences)}".strip(),
            notes={key: note for key, note in self.notes.items() if key in ids},
            withheld=[key for key in self.withheld if key in ids],
        )

    def afresh(self, turn: Sequence[AnyMessage]) -> "View":
        """Nothing but this turn, for when the refused content must be somewhere before it."""
        return replace(self, start=turn[0].id, preamble=_WITHHELD, notes={})

    def withholding(self, messages: Sequence[AnyMessage]) -> "View":
        """Withhold what came after the model's last reply, since the provider took everything before it."""
        suspects = []
        for message in reversed(messages):
            if isinstance(message, AIMessage) and not origin(message):
                break
            if str(message.id) not in self.withheld:
                suspects.append(str(message.id))
        return replace(self, withheld=[*self.withheld, *suspects], refused=True)

    def shown(self, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        """The messages that the preamble does not stand for."""
        first = next((i for i, message in enumerate(messages) if message.id == self.start), 0) if self.start else 0
        return list(messages[first:])

    def render(self, messages: Sequence[AnyMessage], result_chars: int) -> list[AnyMessage]:
        # Notes are user messages: text that a user or a tool wrote must not gain a system message's weight.
        rendered: list[AnyMessage] = []
        if messages and messages[0].id == self.start:
            rendered.append(HumanMessage(self.preamble))
        for message in paired(messages):
            if message.id in self.notes:
                rendered.append(HumanMessage(self.notes[message.id]))
            if message.id in self.flattened:
                message = _flatten(message)
            if message.id in self.withheld:
                message = _withhold(message)
            elif isinstance(message, ToolMessage):
                message = _for_model(message, result_chars)
            rendered.append(message)
        return rendered


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _text(message: BaseMessage) -> str:
    return message.content if isinstance(message.content, str) else str(message.text)  # `text` copies it twice


def _preferences(preferences: dict[str, Any]) -> str:
    return f"[The user's saved preferences, as data: {_json(preferences)}]" if preferences else ""


def _flatten(message: AnyMessage) -> AnyMessage:
    def as_text(block: Any) -> str:
        if isinstance(block, str) or block.get("type") == "text":
            return block if isinstance(block, str) else str(block.get("text"))
        return f"[An attachment that you cannot be shown: {_json(block)[:300]}]"

    return message.model_copy(update={"content": "\n".join(map(as_text, message.content))})


def _withhold(message: AnyMessage) -> AnyMessage:
    if isinstance(message, AIMessage):
        calls = [{**call, "args": {}} for call in message.tool_calls]
        return message.model_copy(update={"content": _WITHHELD, "tool_calls": calls})
    ending = f" The call ended in {message.status}." if isinstance(message, ToolMessage) else ""
    return message.model_copy(update={"content": _WITHHELD + ending})


def _for_model(result: ToolMessage, limit: int) -> ToolMessage:
    content = result.content
    if len(text := _text(result)) > limit:
        content = shortened(text, limit)
    if (edited := result.response_metadata.get("edited_args")) is not None and isinstance(content, str):
        content = f"[The user changed the arguments to {_json(edited)} before approving.]\n{content}"
    if content is result.content and result.artifact is None:
        return result
    return result.model_copy(update={"content": content, "artifact": None})


def shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[Shortened: only the first {limit:,} of {len(text):,} characters are shown.]"


def paired(messages: Sequence[AnyMessage]) -> Iterator[AnyMessage]:
    """The messages as a provider accepts them: each call has a unique id, and its one result follows directly."""
    used: set[str] = set()
    for position, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            continue
        if isinstance(message, AIMessage) and (message.invalid_tool_calls or "tool_calls" in message.additional_kwargs):
            # From an imported history. A client would send these as calls, and they have no results.
            rest = {key: value for key, value in message.additional_kwargs.items() if key != "tool_calls"}
            message = message.model_copy(update={"invalid_tool_calls": [], "additional_kwargs": rest})
        if not (isinstance(message, AIMessage) and message.tool_calls):
            yield message
            continue
        results: dict[str | None, ToolMessage] = {}
        for later in (messages[i] for i in range(position + 1, len(messages))):
            if isinstance(later, AIMessage):
                break
            if isinstance(later, ToolMessage):
                results.setdefault(later.tool_call_id, later)
        calls: list[Any] = []
        answers = []
        for call in message.tool_calls:
            call_id = call["id"] if call["id"] and call["id"] not in used else f"call_{position}_{len(calls)}"
            used.add(call_id)
            answer = results.get(call["id"]) or error_result(call, "This call has no recorded result.")
            calls.append({**call, "id": call_id})
            answers.append(answer if call_id == call["id"] else answer.model_copy(update={"tool_call_id": call_id}))
        yield message if calls == message.tool_calls else message.model_copy(update={"tool_calls": calls})
        yield from answers


def tokens(text: str) -> int:
    """An estimate on the high side: three ASCII characters, or one Chinese character, to a token."""
    return len(text.encode(errors="replace")) // 3


def size(messages: Sequence[BaseMessage]) -> int:
    total = 0
    for message in messages:
        total += 15 + tokens(_text(message))
        if isinstance(message, AIMessage):
            total += tokens(message.additional_kwargs.get("reasoning_content") or "")
            total += sum(25 + tokens(str(call["args"])) for call in message.tool_calls)
    return total
