"""The shape of an assistant's graph: its nodes, its schemas and its subgraphs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Query
from langgraph.channels import BaseChannel
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from pydantic import PydanticUserError, TypeAdapter

from treadle.errors import InvalidInputError
from treadle.host.checkpoints import Graph
from treadle.runs.agents import ServedAgent
from treadle.server.bodies import ContextBody
from treadle.server.dependencies import Agents, new_router
from treadle.server.responses import Json
from treadle.server.routes.assistants import ReadableAssistant
from treadle.state.context import Context

router = new_router("assistants")


async def _get_agent(assistant: ReadableAssistant, agents: Agents) -> ServedAgent:
    return agents.get(assistant.graph_id)


AssistantsAgent = Annotated[ServedAgent, Depends(_get_agent)]


@router.get("/assistants/{assistant_id}/graph")
async def get_graph(
    agent: AssistantsAgent, xray: Annotated[str, Query(pattern=r"^([Tt]rue|[Ff]alse|[0-9]{1,3})$")] = "false"
) -> Json:
    """`xray` draws the subgraphs too: all of them if it is true, or those down to that depth."""
    depth: bool | int = xray.lower() == "true"
    if xray.isdecimal():
        depth = int(xray)
    try:
        return Json((await agent.hosted.graph.aget_graph(xray=depth)).to_json())
    except NotImplementedError:
        raise InvalidInputError(f"The graph {agent.name!r} cannot be drawn.") from None


@router.get("/assistants/{assistant_id}/schemas")
async def get_schemas(agent: AssistantsAgent) -> Json:
    return Json(_describe(agent.name, agent.hosted.graph))


@router.get("/assistants/{assistant_id}/subgraphs")
async def list_subgraphs(agent: AssistantsAgent, recurse: bool = False) -> Json:
    """The schemas of each subgraph, by its namespace."""
    return Json(_describe_subgraphs(agent, None, recurse))


@router.get("/assistants/{assistant_id}/subgraphs/{namespace}")
async def get_subgraph(agent: AssistantsAgent, namespace: str, recurse: bool = False) -> Json:
    return Json(_describe_subgraphs(agent, namespace, recurse))


def _describe_subgraphs(agent: ServedAgent, namespace: str | None, recurse: bool) -> dict[str, Any]:
    found = agent.hosted.graph.get_subgraphs(namespace=namespace, recurse=recurse)
    return {path: _describe(agent.name, graph) for path, graph in found if isinstance(graph, Pregel)}


def _describe(graph_id: str, graph: Graph) -> dict[str, Any]:
    output_schema = _schema_or_none(graph.get_output_jsonschema) or _schema_of_channels(graph, graph.output_channels)
    state_schema = output_schema
    if graph.stream_channels_asis != graph.output_channels:
        state_schema = _schema_of_channels(graph, graph.stream_channels_asis)
    input_schema = _schema_or_none(graph.get_input_jsonschema)
    if input_schema is None and isinstance(graph, CompiledStateGraph):
        input_schema = _schema_of_channels(graph, list(graph.builder.schemas[graph.builder.input_schema]))
    context_schema = _schema_or_none(graph.get_context_jsonschema)
    config_schema = context_schema
    if isinstance(graph.context_schema, type) and issubclass(graph.context_schema, Context):
        # The rest of such a context comes from the credentials, and the rest of the state is the agent's own.
        context_schema = ContextBody.model_json_schema()
        config_schema = None
        state_schema = output_schema
    return {
        "graph_id": graph_id,
        "input_schema": input_schema,
        "output_schema": output_schema,
        "state_schema": state_schema,
        "config_schema": config_schema,
        "context_schema": context_schema,
    }


def _schema_of_channels(graph: Graph, names: str | Sequence[str]) -> Any:
    """Describe a state field by field, where Pydantic cannot describe it whole, as with a `typing.TypedDict`."""
    if isinstance(names, str):
        return None
    properties = {}
    definitions = {}
    for name in names:
        channel = graph.channels[name]
        if isinstance(channel, BaseChannel):
            schema = _schema_or_none(partial(_schema_of_type, channel.ValueType)) or {}
            definitions.update(schema.pop("$defs", {}))
            properties[name] = schema
    return {"type": "object", "properties": properties, "$defs": definitions}


def _schema_of_type(annotation: Any) -> dict[str, Any]:
    return TypeAdapter(annotation).json_schema()


def _schema_or_none(get_schema: Callable[[], Any]) -> Any:
    try:
        return get_schema()
    except (PydanticUserError, ValueError):  # A field has a type that JSON Schema cannot describe.
        return None
