"""The tool that searches documents."""

from pathlib import PurePath
from typing import Annotated

from langgraph.prebuilt import ToolRuntime
from pydantic import Field, StringConstraints

from treadle.calls.decorator import tool
from treadle.calls.runtime import database
from treadle.knowledge import documents, limits
from treadle.state.context import Context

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
    found = await documents.find(database(runtime), query, user=runtime.context.user_id, limit=limit)
    paragraphs = [f"[{number}] {_format_citation(hit)}\n{hit.text}" for number, hit in enumerate(found.results, 1)]
    if not paragraphs:
        paragraphs = [
            "No passage matches. Try other words or the other language once; then say that nothing was found."
        ]
    if found.notice:
        paragraphs.insert(0, found.notice)
    return "\n\n".join(paragraphs), found.results


def _format_citation(hit: documents.Hit) -> str:
    """Cite a hit by its file's name and its page and heading. The server's folders are kept from the model."""
    name = PurePath(hit.source).name
    if hit.page:
        name += f", page {hit.page}"
    if hit.heading:
        return f"{name}, {hit.heading}"
    return name
