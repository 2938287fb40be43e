"""Searching threads by their state, and picking parts out of it. No index has the state, so each thread is read."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from treadle.errors import ConflictError, InvalidInputError, ThreadNotFoundError
from treadle.runs.agents import ServedAgents
from treadle.runs.sse import encode_json
from treadle.state.messages import messages_in, origin
from treadle.store import thread_search, word_match
from treadle.store.threads import ThreadDetails

MAX_THREADS_READ = 1000
RECENT_THREADS_READ = 200

_NAME = r"[^.\[\]]+"
_INDEX = r"-?[0-9]{1,9}"
_STEP = re.compile(rf"({_NAME})|\[({_INDEX})\]")

PATH_PATTERN = rf"^(values|metadata|interrupts)(\.{_NAME}|\[{_INDEX}\])*$"
"""A path into a thread, such as `values.messages[-1].content`."""


async def search(
    agents: ServedAgents,
    query: thread_search.ThreadQuery,
    wanted: dict[str, Any],
    sort_by: thread_search.SortColumn = "created_at",
    *,
    descending: bool = True,
    limit: int = MAX_THREADS_READ,
    offset: int = 0,
) -> AsyncIterator[ThreadDetails]:
    """Yield one page of the threads that match the query, and whose state has all that `wanted` has."""
    if await thread_search.count(agents.database, query) > MAX_THREADS_READ:
        raise InvalidInputError(
            f"A search by values reads each thread, and may read {MAX_THREADS_READ:,}. "
            "Narrow it with metadata, status or ids."
        )
    matches = 0
    async for thread in thread_search.search(
        agents.database, query, sort_by, descending=descending, limit=MAX_THREADS_READ, offset=0
    ):
        try:
            snapshot = await agents.get(thread.agent).states.get_own(query.user_id, thread)
        except (ThreadNotFoundError, ConflictError):
            continue  # It has been deleted, or its state cannot be read.
        if not _contains(_as_json(snapshot.values), wanted):
            continue
        matches += 1
        if matches > offset:
            yield thread
        if matches == offset + limit:
            return


async def find_by_text(agents: ServedAgents, query: thread_search.ThreadQuery, text: str) -> list[str]:
    """Return the ids of the recently used threads in which the user and the model have said all of these words."""
    patterns = word_match.patterns_of(text)
    found = []
    async for thread in thread_search.search(
        agents.database, replace(query, title=""), "updated_at", descending=True, limit=RECENT_THREADS_READ, offset=0
    ):
        try:
            snapshot = await agents.get(thread.agent).states.get_own(query.user_id, thread)
        except (ThreadNotFoundError, ConflictError):
            continue
        said = [each.text for each in messages_in(snapshot.values) if each.type in ("human", "ai") and not origin(each)]
        if await asyncio.to_thread(word_match.matches, patterns, "\n".join([thread.title, *said])):
            found.append(thread.id)
    return found


def extract(view: dict[str, Any], paths: dict[str, str]) -> dict[str, Any]:
    """Return what a thread's view has at each path, or None where it has nothing."""
    data = _as_json(view)
    return {name: _value_at(data, path) for name, path in paths.items()}


def _as_json(value: Any) -> Any:
    """Return a value as a client sees it, with a message as an object."""
    return json.loads(encode_json(value))


def _contains(value: Any, wanted: Any) -> bool:
    """Whether JSON data has all that `wanted` has, by the rule of PostgreSQL's `@>`."""
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(key in value and _contains(value[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(value, list) and all(any(_contains(item, each) for item in value) for each in wanted)
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _value_at(value: Any, path: str) -> Any:
    for name, index in _STEP.findall(path):
        if name and isinstance(value, dict):
            value = value.get(name)
        elif index and isinstance(value, list) and -len(value) <= int(index) < len(value):
            value = value[int(index)]
        else:
            return None
    return value
