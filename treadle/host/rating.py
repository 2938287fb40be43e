"""Rating an answer. This only reads its thread, so it takes no lease, and waits for no run."""

from datetime import datetime
from typing import Any

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig

from treadle.errors import InvalidInputError, NotFoundError
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import fields_of
from treadle.host.host import Host
from treadle.state.context import Context
from treadle.state.messages import origin
from treadle.state.ratings import COMMENT_CHARS, Rating, Score
from treadle.state.values import check_id, clean
from treadle.store import checkpoints, ratings, threads

_BRANCHES = 50
"""How many of a thread's newest branches are searched for an answer. The web chat shows as many."""


async def rate(
    host: Host, hosted: HostedGraph, caller: Context, thread_id: str, message_id: str, score: Score, comment: str
) -> Rating:
    """Store the caller's rating of an answer in their thread, in place of any that it has."""
    check_id("message id", message_id)
    if type(score) is not int or score not in (1, -1):
        raise InvalidInputError("A score is 1 for a good answer, or -1 for a bad one.")
    if not isinstance(comment, str) or len(comment) > COMMENT_CHARS:
        raise InvalidInputError(f"A comment is text of at most {COMMENT_CHARS:,} characters.")

    thread = await threads.get(host.database, thread_id, caller.user_id, agent=hosted.name)
    message = await _find_message(host, hosted, caller, thread_id, message_id)
    if message is None:
        raise _no_message(message_id)
    if not _is_answer(message):
        raise InvalidInputError(f"Message {message_id!r} is not an answer. Only the agent's own words can be rated.")
    rating = await ratings.put(host.database, thread, hosted.name, message_id, score, clean(comment).strip())
    # A rollback may have removed the answer meanwhile, too early to see this rating.
    if await _find_message(host, hosted, caller, thread_id, message_id) is None:
        await ratings.delete(host.database, thread_id, caller.user_id, message_id)
        raise _no_message(message_id)
    return rating


async def drop_rolled_back(host: Host, hosted: HostedGraph, caller: Context, thread_id: str, since: datetime) -> None:
    """Delete the ratings of the answers that are gone, after the rollback of a run that began at `since`."""
    for message_id in await ratings.list_rated_since(host.database, thread_id, since):
        if await _find_message(host, hosted, caller, thread_id, message_id) is None:
            await ratings.delete(host.database, thread_id, caller.user_id, message_id)


def _no_message(message_id: str) -> NotFoundError:
    return NotFoundError(f"The thread has no message {message_id!r}. A reply can be rated once it is complete.")


async def _find_message(host: Host, hosted: HostedGraph, caller: Context, thread_id: str, message_id: str) -> Any:
    """Return the message from the thread's present state, or else from another branch. None if there is none."""

    async def find_at(**place: str) -> Any:
        config: RunnableConfig = {"configurable": {"thread_id": thread_id, **place}}
        snapshot = await host.find_state(hosted, caller, config)
        if snapshot is None:
            return None
        return _by_id(fields_of(snapshot)).get(message_id)

    message = await find_at()
    if message is None:
        newest_first = sorted(await checkpoints.list_branch_tips(host.database, thread_id), reverse=True)
        for tip in newest_first[1:_BRANCHES]:  # The first is the present state.
            message = await find_at(checkpoint_id=tip)
            if message is not None:
                break
    return message


def _by_id(values: dict[str, Any]) -> dict[str, Any]:
    """Return a state's messages that have ids. With no `add_messages`, a graph may keep them as dicts."""
    if not isinstance(values.get("messages"), list | tuple):
        return {}
    found = {}
    for message in values["messages"]:
        message_id = message.get("id") if isinstance(message, dict) else getattr(message, "id", None)
        if isinstance(message_id, str):
            found[message_id] = message
    return found


def _is_answer(stored: Any) -> bool:
    """Whether the agent said this to its user. A bare call of a tool is no answer, nor is a notice of Treadle's."""
    try:
        [message] = convert_to_messages([stored])
    except (ValueError, NotImplementedError):
        return False
    return isinstance(message, AIMessage) and origin(message) is None and bool(message.text or not message.tool_calls)
