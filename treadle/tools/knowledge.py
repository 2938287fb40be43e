"""The tool that searches documents."""

from pathlib import PurePath
from typing import Annotated

from langgraph.prebuilt import ToolRuntime
from pydantic import Field, StringConstraints

from treadle.knowledge import documents, limits
from treadle.state.context import Context
from treadle.tools.policy import tool
from treadle.tools.runtime import database

Query = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.QUERY_CHARS),
    Field(description="Key words or a question, in the documents' language."),
]


@tool(response_format="content_and_artifact")
async def search_knowledge(
    query: Query, runtime: ToolRuntime[Context], limit: Annotated[int, Field(ge=1, le=10)] = 5
) -> tuple[str, list[documents.Hit]]:
    """Search the shared documents and the user's own files. Use it for what they may cover, and cite the source."""
    hits = await documents.search(database(runtime), query, user=runtime.context.user_id, limit=limit)
    if not hits:
        return "No passage matches. Try other words or the other language once; then say that nothing was found.", []
    return "\n\n".join(f"[{number}] {_citation(hit)}\n{hit.text}" for number, hit in enumerate(hits, 1)), hits


def _citation(hit: documents.Hit) -> str:
    """The file's name alone: the folders of a server are not for a model to repeat."""
    name, place = PurePath(hit.source).name, f"page {hit.page}" if hit.page else hit.heading
    return f"{name}, {place}" if place else name
