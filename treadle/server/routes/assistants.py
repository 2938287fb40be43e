"""The one assistant, which is the agent."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends
from pydantic import PydanticUserError

from treadle.errors import NotFoundError
from treadle.server import views
from treadle.server.bodies import Body, ContextBody, Limit, Offset
from treadle.server.dependencies import AgentName, ServedGraph, new_router
from treadle.server.responses import Json

router = new_router("assistants")

_METADATA = {"created_by": "system"}


def _assistant_view(agent: str) -> dict[str, Any]:
    return {
        **views.assistant_metadata(agent),
        "name": agent,
        "description": None,
        "config": {},
        "context": {},
        "metadata": _METADATA,
        "version": 1,
        "created_at": "1970-01-01T00:00:00Z",
        "updated_at": "1970-01-01T00:00:00Z",
    }


def check_assistant_id(assistant_id: str, agent: str) -> None:
    """Raise unless this is the id of the server's assistant."""
    if assistant_id != agent:
        raise NotFoundError(f"There is no assistant {assistant_id[:100]!r}. This server's is {agent!r}.")


async def _require_assistant(assistant_id: str, agent: AgentName) -> None:
    check_assistant_id(assistant_id, agent)


KnownAssistant = Annotated[None, Depends(_require_assistant)]


class AssistantFilter(Body):
    metadata: dict[str, Any] = {}
    graph_id: str | None = None
    name: str = ""

    def matches(self, agent: str) -> bool:
        name_matches = self.graph_id in (None, agent) and self.name.lower() in agent.lower()
        return name_matches and self.metadata in ({}, _METADATA)


class AssistantSearch(AssistantFilter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: str | None = None
    sort_order: str | None = None
    select: list[str] | None = None


@router.post("/assistants/search")
async def search_assistants(body: AssistantSearch, agent: AgentName) -> Json:
    if body.offset or not body.matches(agent):
        return Json([])
    return Json([views.select_fields(_assistant_view(agent), body.select)])


@router.post("/assistants/count")
async def count_assistants(body: AssistantFilter, agent: AgentName) -> Json:
    if body.matches(agent):
        return Json(1)
    return Json(0)


@router.get("/assistants/{assistant_id}")
async def get_assistant(_: KnownAssistant, agent: AgentName) -> Json:
    return Json(_assistant_view(agent))


@router.get("/assistants/{assistant_id}/graph")
async def get_graph(_: KnownAssistant, graph: ServedGraph) -> Json:
    return Json(graph.get_graph().to_json())


@router.get("/assistants/{assistant_id}/subgraphs")
async def get_subgraphs(_: KnownAssistant) -> Json:
    return Json({})


@router.get("/assistants/{assistant_id}/schemas")
async def get_schemas(_: KnownAssistant, agent: AgentName, graph: ServedGraph) -> Json:
    output_schema = _schema_or_none(graph.get_output_jsonschema)
    return Json(
        {
            "graph_id": agent,
            "input_schema": _schema_or_none(graph.get_input_jsonschema),
            "output_schema": output_schema,
            "state_schema": output_schema,
            "config_schema": None,
            "context_schema": ContextBody.model_json_schema(),
        }
    )


def _schema_or_none(get_schema: Callable[[], Any]) -> Any:
    try:
        return get_schema()
    except PydanticUserError:  # A state field has a type that JSON Schema cannot describe.
        return None
