"""Assistants. Each served graph is one."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends
from pydantic import PydanticUserError

from treadle.errors import ThreadNotFoundError
from treadle.runs.agents import ServedAgent, ServedAgents
from treadle.server import views
from treadle.server.bodies import Body, ContextBody, Limit, Offset
from treadle.server.dependencies import Agents, new_router
from treadle.server.responses import Json
from treadle.store import threads

router = new_router("assistants")

_METADATA = {"created_by": "system"}


def _assistant_view(agent: str) -> dict[str, Any]:
    return {
        "assistant_id": agent,
        "graph_id": agent,
        "name": agent,
        "description": None,
        "config": {},
        "context": {},
        "metadata": _METADATA,
        "version": 1,
        "created_at": "1970-01-01T00:00:00Z",
        "updated_at": "1970-01-01T00:00:00Z",
    }


async def find_agent_for_run(
    agents: ServedAgents, user_id: str, assistant_id: str | None, thread_id: str | None
) -> ServedAgent:
    """Return the agent that a run names. If it names none, that is its thread's, or else the first."""
    if assistant_id is not None or thread_id is None or len(agents) == 1:
        return agents.get(assistant_id)
    try:
        thread = await threads.get_details(agents.database, thread_id, user_id, agent=agents.names)
    except ThreadNotFoundError:
        return agents.default
    return agents.get(thread.agent)


async def _get_agent(assistant_id: str, agents: Agents) -> ServedAgent:
    return agents.get(assistant_id)


KnownAgent = Annotated[ServedAgent, Depends(_get_agent)]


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
async def search_assistants(body: AssistantSearch, agents: Agents) -> Json:
    found = [name for name in agents.names if body.matches(name)][body.offset : body.offset + body.limit]
    return Json([views.select_fields(_assistant_view(name), body.select) for name in found])


@router.post("/assistants/count")
async def count_assistants(body: AssistantFilter, agents: Agents) -> Json:
    return Json(sum(body.matches(name) for name in agents.names))


@router.get("/assistants/{assistant_id}")
async def get_assistant(agent: KnownAgent) -> Json:
    return Json(_assistant_view(agent.name))


@router.get("/assistants/{assistant_id}/graph")
async def get_graph(agent: KnownAgent) -> Json:
    return Json(agent.hosted.graph.get_graph().to_json())


@router.get("/assistants/{assistant_id}/subgraphs")
async def get_subgraphs(_: KnownAgent) -> Json:
    return Json({})


@router.get("/assistants/{assistant_id}/schemas")
async def get_schemas(agent: KnownAgent) -> Json:
    graph = agent.hosted.graph
    output_schema = _schema_or_none(graph.get_output_jsonschema)
    return Json(
        {
            "graph_id": agent.name,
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
