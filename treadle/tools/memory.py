"""Tools that keep facts about the user across threads. Each is safe to run again, so none is an effect."""

from typing import Annotated

from langchain_core.tools import ToolException
from langgraph.prebuilt import ToolRuntime
from pydantic import Field, StringConstraints

from treadle.calls.decorator import tool
from treadle.calls.runtime import database
from treadle.errors import InvalidInputError, NotFoundError
from treadle.knowledge import limits, memories
from treadle.knowledge.memories import Memory
from treadle.state.context import Context

Fact = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.MEMORY_CHARS)]
Query = Annotated[str, StringConstraints(strip_whitespace=True, max_length=limits.QUERY_CHARS)]


@tool(response_format="content_and_artifact")
async def remember(
    fact: Annotated[Fact, Field(description="One sentence that stands alone, in the user's language.")],
    runtime: ToolRuntime[Context],
    replaces: Annotated[str | None, Field(description="The id of a memory that this corrects.")] = None,
) -> tuple[str, Memory]:
    """Save a fact about the user for later conversations, when they ask you to or it will matter again."""
    pool = database(runtime)
    user = runtime.context.user_id
    try:
        if replaces:
            memory = await memories.change(pool, user, replaces, fact)
        else:
            memory = await memories.add(pool, user, fact)
    except NotFoundError as error:
        raise ToolException(f"{error} Get its id from recall, or leave out `replaces`.") from None
    except InvalidInputError as error:
        raise ToolException(str(error)) from None
    return f"Remembered, with the id {memory.id}.", memory


@tool(response_format="content_and_artifact")
async def recall(
    runtime: ToolRuntime[Context], query: Query = "", limit: Annotated[int, Field(ge=1, le=30)] = 10
) -> tuple[str, list[Memory]]:
    """Look up facts saved about the user, when an answer may depend on a past conversation. No query: the newest."""
    pool = database(runtime)
    user = runtime.context.user_id
    notice = ""
    if query:
        found = await memories.find(pool, user, query, limit=limit)
        if found.notice:
            notice = f"{found.notice}\n"
        if found.results:
            return notice + _format_memories(found.results), found.results
    known = await memories.of_user(pool, user)
    if not known:
        return "Nothing is remembered about this user.", []
    if query:
        return f"{notice}No memory matches, of {len(known)} saved. Try other words, or no query.", []
    newest = known[:limit]
    content = _format_memories(newest)
    if len(known) > limit:
        content += f"\n{len(known) - limit} older ones are not shown."
    return content, newest


@tool(response_format="content_and_artifact")
async def forget(
    fact: Annotated[Fact, Field(description="The memory's id, or its exact words.")], runtime: ToolRuntime[Context]
) -> tuple[str, Memory]:
    """Delete one saved fact about the user, when they ask you to or it is no longer true."""
    pool = database(runtime)
    user = runtime.context.user_id
    for memory in await memories.of_user(pool, user):
        if fact == memory.id or memories.same(fact, memory.text):
            try:
                await memories.remove(pool, user, memory.id)
            except NotFoundError:  # A parallel call has removed it already.
                break
            return f"Forgot: {memory.text}", memory
    # Similar memories are offered but not deleted, since even the best match may be a different fact.
    similar = await memories.search(pool, user, fact, limit=3)
    advice = "Use recall to see what is."
    if similar:
        advice = f"If you mean one of these, give its id:\n{_format_memories(similar)}"
    raise ToolException(f"Nothing was forgotten: no such memory is saved. {advice}")


def _format_memories(found: list[Memory]) -> str:
    return "\n".join(f"{memory.id} ({memory.updated_at:%Y-%m-%d}): {memory.text}" for memory in found)
