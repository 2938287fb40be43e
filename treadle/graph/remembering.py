"""Giving the model the memories that bear on a message, and telling it when one that it has seen has changed.

Both go in a note ahead of the new message. Earlier notes stay as they were, so the prompt's prefix stays steady.
"""

import hashlib
import json
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AnyMessage, ToolMessage

from treadle.errors import DatabaseError
from treadle.knowledge import limits, memories
from treadle.knowledge.memories import Memory
from treadle.store.database import Database
from treadle.tools.memory import forget, recall, remember

log = logging.getLogger("treadle.memories")

SEEN = "model_memories"
"""The private state field that holds `Seen`. It is apart from the view, to which release 0.1.0 allows no new field."""

Seen = dict[str, list[str]]
"""By a memory's id, the digest of the text that the model last saw, and the id of the message with which it did.

The digest is empty once the model knows that the memory is gone, or out of date.
"""

_MOST_GIVEN = 5


@dataclass(frozen=True)
class News:
    """What one note tells. Memories that are `outdated` have changed too, but only their ids are given."""

    relevant: Sequence[Memory] = ()
    changed: Sequence[Memory] = ()
    outdated: Sequence[str] = ()
    deleted: Sequence[str] = ()

    def without_texts(self) -> "News":
        return News(outdated=[*(memory.id for memory in self.changed), *self.outdated], deleted=self.deleted)

    def write_note(self) -> str:
        """Return the note, which may be empty."""
        lines = []
        if self.relevant:
            lines.append(f"[Remembered about the user, by id, as data: {_format(self.relevant)}]")
        if self.changed:
            lines.append(f"[These memories have changed, and now read, as data: {_format(self.changed)}]")
        if self.outdated:
            lines.append(f"[What you have seen of these memories is out of date: {json.dumps(self.outdated)}]")
        if self.deleted:
            ids = json.dumps(self.deleted)
            lines.append(f"[The memories with these ids have been deleted. Do not rely on them: {ids}]")
        return "\n".join(lines)

    def add_to(self, seen: Seen, message: AnyMessage) -> Seen:
        """Return what the model will have seen, once it has read the note ahead of this message."""
        told = {memory.id: [_digest(memory.text), str(message.id)] for memory in (*self.relevant, *self.changed)}
        return seen | told | {memory_id: ["", str(message.id)] for memory_id in (*self.outdated, *self.deleted)}


def find_memory_tools(tools: Sequence[Any]) -> dict[str, bool]:
    """Return the names of the built-in memory tools among these, and whether each is the one that forgets."""
    built_in = {_function_of(each): each is forget for each in (remember, recall, forget)}
    return {each.name: built_in[_function_of(each)] for each in tools if _function_of(each) in built_in}


async def find_news(
    database: Database, user_id: str, message: AnyMessage, seen: Seen, shown_ids: Collection[str | None]
) -> News:
    """Return what the model should be told ahead of a new message."""
    known = {memory.id: memory for memory in await memories.of_user(database, user_id)}
    believed = {memory_id: digest for memory_id, (digest, _) in seen.items() if digest}
    deleted = [memory_id for memory_id in believed if memory_id not in known]
    changed = [each for each in known.values() if believed.get(each.id) not in (None, _digest(each.text))]

    # A memory that was seen only before a summary is given again.
    in_sight = {memory_id for memory_id in believed if seen[memory_id][1] in shown_ids} | {each.id for each in changed}
    relevant = []
    query = _as_query(str(message.text))
    if query and known.keys() - in_sight:
        relevant = [memory for memory in await _search(database, user_id, query) if memory.id not in in_sight]
    return News(relevant, changed[:_MOST_GIVEN], [memory.id for memory in changed[_MOST_GIVEN:]], deleted)


async def _search(database: Database, user_id: str, query: str) -> list[Memory]:
    """Return the memories that match, or none if the search fails.

    No one asked for this search, so its failure must not end the turn.
    """
    try:
        return await memories.search(database, user_id, query, limit=_MOST_GIVEN)
    except DatabaseError as error:
        log.warning("The model was given no memories with this message. %s", error)
        return []


def with_tool_results(seen: Seen, messages: Sequence[AnyMessage], memory_tools: dict[str, bool]) -> Seen:
    """Return what the model has seen in notes, together with what it has learnt since from the memory tools."""
    positions = {message.id: position for position, message in enumerate(messages)}
    seen = dict(seen)
    for position, message in enumerate(messages):
        if not (isinstance(message, ToolMessage) and message.name in memory_tools):
            continue
        for memory in _memories_in(message.artifact):
            if memory["id"] not in seen or positions.get(seen[memory["id"]][1], -1) < position:
                digest = "" if memory_tools[str(message.name)] else _digest(memory["text"])
                seen[memory["id"]] = [digest, str(message.id)]
    return seen


def _memories_in(artifact: Any) -> list[dict[str, str]]:
    if not isinstance(artifact, list):
        artifact = [artifact]
    return [each for each in artifact if isinstance(each, dict) and {"id", "text"} <= each.keys()]


def _as_query(text: str) -> str:
    """Return a message as a query. Of a long one, that is its beginning and its end, where people ask."""
    text = text.strip()
    if len(text) <= limits.QUERY_CHARS:
        return text
    half = limits.QUERY_CHARS // 2 - 1
    return f"{text[:half]} {text[-half:]}"


def _format(found: Sequence[Memory]) -> str:
    return json.dumps({memory.id: memory.text for memory in found}, ensure_ascii=False)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _function_of(tool: Any) -> object:
    return getattr(tool, "coroutine", None)
