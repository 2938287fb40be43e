"""The one assistant, which is the agent."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends
from pydantic import PydanticUserError

from treadle.errors import NotFoundError
from treadle.server import views
from treadle.server.bodies import Body, Limit, Offset
from treadle.server.dependencies import Backend, Json, routes
from treadle.server.submitting import ContextBody

router = routes("assistants")

_ASSISTANT = {
    **views.ABOUT_THE_AGENT,
    "name": views.ASSISTANT,
    "description": None,
    "config": {},
    "context": {},
    "metadata": {"created_by": "system"},
    "version": 1,
    "created_at": "1970-01-01T00:00:00Z",
    "updated_at": "1970-01-01T00:00:00Z",
}


async def _known(assistant_id: str) -> None:
    if assistant_id != views.ASSISTANT:
        raise NotFoundError(f"There is no assistant {assistant_id[:100]!r}. This server's is {views.ASSISTANT!r}.")


Known = Annotated[None, Depends(_known)]


class AssistantFilter(Body):
    metadata: dict[str, Any] = {}
    graph_id: str = views.ASSISTANT
    name: str = ""

    def matches(self) -> bool:
        named = self.graph_id == views.ASSISTANT and self.name.lower() in views.ASSISTANT
        return named and self.metadata in ({}, _ASSISTANT["metadata"])


class AssistantSearch(AssistantFilter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: str | None = None
    sort_order: str | None = None
    select: list[str] | None = None


@router.post("/assistants/search")
async def search_assistants(body: AssistantSearch) -> Json:
    return Json([views.selected(_ASSISTANT, body.select)] if body.matches() and not body.offset else [])


@router.post("/assistants/count")
async def count_assistants(body: AssistantFilter) -> Json:
    return Json(int(body.matches()))


@router.get("/assistants/{assistant_id}")
async def get_assistant(_: Known) -> Json:
    return Json(_ASSISTANT)


@router.get("/assistants/{assistant_id}/graph")
async def get_graph(_: Known, service: Backend) -> Json:
    return Json(service.graph.get_graph().to_json())


@router.get("/assistants/{assistant_id}/subgraphs")
async def get_subgraphs(_: Known) -> Json:
    return Json({})


@router.get("/assistants/{assistant_id}/schemas")
async def get_schemas(_: Known, service: Backend) -> Json:
    def described(schema: Callable[[], Any]) -> Any:
        try:
            return schema()
        except PydanticUserError:  # a state field of a type that JSON Schema cannot describe
            return None

    output = described(service.graph.get_output_jsonschema)
    return Json(
        {
            "graph_id": views.ASSISTANT,
            "input_schema": described(service.graph.get_input_jsonschema),
            "output_schema": output,
            "state_schema": output,
            "config_schema": None,
            "context_schema": ContextBody.model_json_schema(),
        }
    )
