"""From a hosted graph to the plain LangGraph that runs: made by its factory, on Treadle's saver and Store."""

import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import replace
from itertools import chain
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.cache.base import BaseCache
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.base import CheckpointMetadata, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from treadle import private
from treadle.host.adapter import HostedGraph
from treadle.host.cache import UserCache
from treadle.host.checkpoints import Graph
from treadle.host.factory import Access
from treadle.host.stand_in import stand_in_for
from treadle.state.context import Context
from treadle.state.user import fields_in_request
from treadle.store import quarantine
from treadle.store.saver import Saver

log = logging.getLogger("treadle.graph")


def bind(graph: Graph, saver: Saver, caller: Context | None, store: BaseStore | None) -> Graph:
    """Return a plain copy of the graph on this saver, with a store and a cache that are the caller's own."""
    cache = None
    given_cache = _first_cache(graph)
    if given_cache and quarantine.is_on():
        given_cache = InMemoryCache()  # A recorded result must never be served to a real user.
    if caller and given_cache:
        cache = UserCache(given_cache, caller.user_id)
    kind = getattr(graph, "plain_class", type(graph))
    # Validation has merged the graph's config into the invocation's.
    return private.copy_graph(graph, kind, config=None, checkpointer=saver, store=store, cache=cache)


def _first_cache(graph: Graph) -> BaseCache[Any] | None:
    """Return the graph's node cache, or else a subgraph's. A run has only one."""
    graphs = chain([graph], (each for _, each in graph.get_subgraphs(recurse=True)))
    return next((each.cache for each in graphs if isinstance(each, Pregel) and each.cache), None)


@contextlib.asynccontextmanager
async def make_and_bind(
    hosted: HostedGraph, access: Access, saver: Saver, caller: Context, store: BaseStore
) -> AsyncIterator[Graph]:
    """Give the graph that the factory makes now. If no node is to run, a failure of the factory is worked around."""
    assert hosted.factory is not None
    async with contextlib.AsyncExitStack() as stack:
        if access.purpose == "threads.create_run":
            made = await stack.enter_async_context(hosted.factory.open(access, store, caller.user_id))
        else:
            made = await _make_for_state(stack, hosted, access, saver, caller, store)
        graph = bind(made, saver, caller, store)
        graph.config = made.config
        yield graph


async def _make_for_state(
    stack: contextlib.AsyncExitStack,
    hosted: HostedGraph,
    access: Access,
    saver: Saver,
    caller: Context,
    store: BaseStore,
) -> Graph:
    """Return a graph that reads and writes the thread's state: the factory's new one, its last one, or a stand-in."""
    assert hosted.factory is not None
    thread_id = access.config["configurable"].get("thread_id")
    saved = None
    if thread_id:
        saved = await saver.aget_tuple({"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}})
    config = _with_settings_of_last_run(access.config, saved)
    if "langgraph_auth_user" not in config["configurable"]:
        config = hosted.adapter.build_config(config, caller, auth_user=fields_in_request(caller))
    try:
        return await stack.enter_async_context(
            hosted.factory.open(replace(access, config=config), store, caller.user_id)
        )
    except Exception as error:
        graph = hosted.factory.last_graph_for(caller.user_id) or stand_in_for(saved, access.kept_fields)
        if graph is None:
            raise
        log.warning("The factory of %r failed, so another graph serves for the state: %r", hosted.name, error)
        return graph


def _with_settings_of_last_run(config: RunnableConfig, saved: CheckpointTuple | None) -> RunnableConfig:
    """Add the configurable text and numbers of the thread's last run, from which the factory made its graph."""
    if saved is None:
        return config
    settings = {key: value for key, value in saved.metadata.items() if key not in CheckpointMetadata.__annotations__}
    return {**config, "configurable": settings | config["configurable"]}
