"""The private names of LangGraph, LangChain and LangSmith that Treadle uses. `patches.py` has those that it replaces.

Each has a check in `treadle/contracts/`, which `treadle doctor` runs against the installed versions.
"""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from langchain.chat_models.base import _ConfigurableModel
from langchain_core._api import suppress_langchain_beta_warning as suppress_langchain_beta_warning
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import (
    CONFIG_KEY_CACHE,
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_DURABILITY,
    CONFIG_KEY_READ,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_STREAM,
    CONFIG_KEY_TASK_ID,
    ERROR,
    ERROR_SOURCE_NODE,
    NO_WRITES,
    NS_END,
    NS_SEP,
    NULL_TASK_ID,
    TASKS,
)
from langgraph.cache.base import BaseCache
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.graph.message import _messages_delta_reducer
from langgraph.pregel import Pregel
from langgraph.pregel._checkpoint import achannels_from_checkpoint
from langgraph.pregel._task_status import CONTROL_WRITES
from langgraph.pregel._write import ChannelWrite
from langgraph.pregel.protocol import StreamProtocol
from langgraph.runtime import RunControl
from langgraph.store.base import BaseStore, SearchOp
from langgraph.store.postgres.aio import AsyncPostgresStore
from langgraph.types import Command
from langgraph_sdk import Auth
from langgraph_sdk.runtime import AccessContext, _ExecutionRuntime, _ReadRuntime
from langsmith._runtime_overrides import get_runtime_overrides

G = TypeVar("G", bound=Pregel[Any, Any, Any, Any])
AsyncFunction = Callable[..., Awaitable[Any]]
StreamWriter = Callable[[Any], None]

DELTA_COUNTERS = "counters_since_delta_snapshot"
"""The key of a checkpoint's metadata that names each `DeltaChannel` of which it is no snapshot."""

EDGE_TO = "branch:to:"
_SET_BY_COMPILE = ("_serde_allowlist", "_output_mapper", "_state_mapper")


# A task's config, and what a checkpoint says is due


@dataclass(frozen=True)
class TaskAddress:
    """Where a task is: in which graph, at which step, and within which other tasks."""

    task_id: str | None
    checkpoint_ns: str
    """The namespace of the task's graph, which is empty for the root."""
    checkpoint_id: str | None
    enclosing_task_ids: list[str]
    """The ids of this task and of all those around it."""
    subgraph_checkpoint_ids: list[str]
    """The current checkpoints of the subgraphs that those tasks belong to."""


def task_address(config: RunnableConfig) -> TaskAddress:
    """Return the address of the task that this config was made for."""
    configurable = config.get("configurable", {})
    task_ns = configurable.get("checkpoint_ns") or ""
    graph_ns, _, _ = task_ns.rpartition(NS_SEP)
    checkpoints = configurable.get("checkpoint_map") or {}
    return TaskAddress(
        task_id=configurable.get(CONFIG_KEY_TASK_ID),
        checkpoint_ns=graph_ns,
        checkpoint_id=checkpoints.get(graph_ns),
        enclosing_task_ids=[part.rpartition(NS_END)[2] for part in task_ns.split(NS_SEP)],
        subgraph_checkpoint_ids=[checkpoint_id for ns, checkpoint_id in checkpoints.items() if ns],
    )


def saver_of_task(config: RunnableConfig) -> object:
    return config["configurable"].get(CONFIG_KEY_CHECKPOINTER)


def runtime_of_task(config: RunnableConfig) -> Any:
    return config["configurable"][CONFIG_KEY_RUNTIME]


def read_state_of_task(config: RunnableConfig, fields: list[str]) -> Any:
    """Return these fields as they were when the task's step began, whether or not they are in its input."""
    return config["configurable"][CONFIG_KEY_READ](fields, False)


def is_nested(config: RunnableConfig) -> bool:
    """Whether a graph that is run with this config would be a subgraph."""
    return CONFIG_KEY_TASK_ID in config.get("configurable", {})


def merge_with_ambient(*configs: RunnableConfig | None) -> RunnableConfig:
    """Return the configs merged over the ambient one, as LangGraph would merge them."""
    return ensure_config(*configs)


def with_configurable(config: RunnableConfig, values: dict[str, Any]) -> RunnableConfig:
    """Return a copy of the config with more configurable values."""
    return {**config, "configurable": config.get("configurable", {}) | values}


def call_with_state(call: Any, state: Any) -> dict[str, Any]:
    """Return the input with which a ToolNode makes one call, whether or not that is in the state's last message."""
    return {"__type": "tool_call_with_context", "tool_call": call, "state": state}


def as_new_turn(config: RunnableConfig) -> RunnableConfig:
    """Mark input as new. Otherwise, input that repeats the last run's `run_id` is taken for a reconnect."""
    return with_configurable(config, {CONFIG_KEY_RESUMING: False})


def with_cache(config: RunnableConfig, cache: BaseCache[Any] | None) -> RunnableConfig:
    """Return a copy of the config in which a graph and all that it calls use this cache, in place of their own."""
    return with_configurable(config, {CONFIG_KEY_CACHE: cache})


def with_stream_writer(config: RunnableConfig, write: StreamWriter) -> RunnableConfig:
    """Return a copy of the config in which `get_stream_writer()` gives `write`."""
    return _with_runtime(config, stream_writer=write)


def for_tool(config: RunnableConfig) -> RunnableConfig:
    """Return the config in which a tool runs, and which its subgraphs inherit."""
    config = with_configurable(config, {})
    configurable = config["configurable"]
    # A subgraph writes through its parent's stream writer only if the config has a stream, even one with no modes.
    configurable.setdefault(CONFIG_KEY_STREAM, StreamProtocol(lambda chunk: None, set()))
    # A subgraph that has no checkpointer fails under the durability "sync".
    configurable.pop(CONFIG_KEY_DURABILITY, None)
    return config


def without_draining(config: RunnableConfig) -> RunnableConfig:
    """Return a config whose subgraphs do not stop between two steps when the process is asked to leave."""
    return _with_runtime(config, control=RunControl())


def context_bound(write: StreamWriter) -> StreamWriter:
    """Return a writer that works in any thread. LangGraph's reads a context variable, which a new thread lacks."""
    context = copy_context()
    return lambda data: context.copy().run(write, data)


def is_unfinished(saved: CheckpointTuple, triggers: Collection[str]) -> bool:
    """Whether any task is still to run. Unlike `get_state`, this does not load the messages."""
    values = saved.checkpoint["channel_values"]
    if saved.pending_writes or values.get(TASKS):
        return True
    # An edge may lead to a node that a deploy has removed, and so be none of the triggers.
    return any(channel.startswith(EDGE_TO) or (channel in triggers and channel != TASKS) for channel in values)


def silent_write(value: str) -> tuple[str, str]:
    """Return a write that is stored with the others of its task or command, and changes no channel."""
    return NO_WRITES, value


def without_partial_output(writes: Sequence[tuple[str, Any]]) -> Sequence[tuple[str, Any]]:
    """Return a task's writes, but for its output if it failed or was cancelled, and no error handler takes over.

    A task writes its node's result first, and then where to go next. LangGraph takes one that was stopped in
    between for finished, so its turn would end there, as a success.
    """
    channels = {channel for channel, _ in writes}
    if ERROR not in channels or ERROR_SOURCE_NODE in channels:
        return writes
    return [write for write in writes if write[0] in CONTROL_WRITES]


def command_writes(saved: CheckpointTuple) -> list[tuple[str, Any]]:
    """Return what a `Command` that was a run's input has written, if its step has not ended yet."""
    return [(channel, value) for task_id, channel, value in saved.pending_writes or () if task_id == NULL_TASK_ID]


def has_due_edge(checkpoint: dict[str, Any]) -> bool:
    """Whether an edge has made a node due, by a stored checkpoint's JSON alone."""
    return any(channel.startswith(EDGE_TO) for channel in checkpoint.get("channel_values", ()))


def due_nodes(saved: CheckpointTuple) -> set[str]:
    """Return the nodes that an edge or a `Send` has made due, whether or not the graph still has them."""
    values = saved.checkpoint["channel_values"]
    channels = [*values, *(channel for _, channel, _ in saved.pending_writes or ())]
    by_edge = {channel.removeprefix(EDGE_TO) for channel in channels if channel.startswith(EDGE_TO)}
    return by_edge | {send.node for send in values.get(TASKS) or ()}


def _with_runtime(config: RunnableConfig, **overrides: Any) -> RunnableConfig:
    runtime = config.get("configurable", {}).get(CONFIG_KEY_RUNTIME)
    if runtime is None:
        return with_configurable(config, {})
    return with_configurable(config, {CONFIG_KEY_RUNTIME: runtime.override(**overrides)})


# State and checkpoints


def messages_channel(snapshot_frequency: int) -> Any:
    """Return a channel that stores only each step's new messages. They get stable ids only with this exact reducer."""
    return DeltaChannel(_messages_delta_reducer, snapshot_frequency=snapshot_frequency)  # type: ignore[arg-type]


def is_delta_snapshot(value: object) -> bool:
    """Whether a checkpoint's value is the whole content of a `DeltaChannel`."""
    return isinstance(value, _DeltaSnapshot)


async def replayed_values(graph: Pregel[Any, Any, Any, Any], saved: CheckpointTuple) -> dict[str, Any]:
    """Return the channels that a checkpoint leaves to its ancestors' writes, as it could hold them itself."""
    saver: Any = graph.checkpointer
    checkpoint = saved.checkpoint
    channels, _ = await achannels_from_checkpoint(graph.channels, checkpoint, saver=saver, config=saved.config)
    values = {}
    for name in channels.keys() & (checkpoint["channel_versions"].keys() - checkpoint["channel_values"].keys()):
        if isinstance(channels[name], DeltaChannel):
            values[name] = _DeltaSnapshot(channels[name].get())
        elif isinstance(channels[name], BinaryOperatorAggregate) and channels[name].is_available():
            values[name] = channels[name].get()  # It was a DeltaChannel before a deploy.
    return values


def update_of(command: Command[Any]) -> dict[str, Any]:
    """Return the fields that a command sets, whether its update is a dict, a list of pairs or an object."""
    return dict(command._update_as_tuples())


# Graphs


def copy_graph(graph: Pregel[Any, Any, Any, Any], kind: type[G], **changes: Any) -> G:
    """Return `graph.copy(changes)` as an instance of `kind`.

    That method would also drop the types that the graph may deserialise, and the mappers of a state that is a class.
    """
    options = {name: value for name, value in vars(graph).items() if not name.startswith("_")}
    options["auto_validate"] = False
    copied = kind(**(options | changes))
    for name in _SET_BY_COMPILE:
        setattr(copied, name, getattr(graph, name, None))
    return copied


def replace_routers(graph: G, router: Callable[[Any], Any]) -> G:
    """Return a copy of the graph that calls `router` in place of each conditional edge, in its subgraphs too."""
    nodes = {}
    for name, node in graph.nodes.items():
        writers = [each if isinstance(each, ChannelWrite) else RunnableLambda(router) for each in node.writers]
        subgraphs = [replace_routers(each, router) for each in node.subgraphs if isinstance(each, Pregel)]
        nodes[name] = node.copy({"writers": writers, "subgraphs": subgraphs})
    return copy_graph(graph, type(graph), nodes=nodes)


def server_runtime(purpose: AccessContext, user: Any, store: BaseStore, context: Any) -> Any:
    """Return the `ServerRuntime` that a graph's factory takes. Only that of a run has a context."""
    if purpose == "threads.create_run":
        return _ExecutionRuntime(access_context=purpose, user=user, store=store, context=context)
    return _ReadRuntime(access_context=purpose, user=user, store=store)


def wrap_node(node: Any, wrapper: AsyncFunction, run_sync: AsyncFunction) -> None:
    """Have a node that was made from a function call `wrapper(function, ...)`. A sync one goes through `run_sync`."""
    function = node.afunc or partial(run_sync, node.func)
    node.afunc = partial(wrapper, function)


def has_langsmith_override() -> bool:
    """Whether `langsmith.set_runtime_overrides` has been used, which a second call would undo."""
    return get_runtime_overrides().aio_to_thread is not None


# Tools


def tool_methods(tool: BaseTool) -> tuple[Any, Any]:
    """Return a tool's `_run`, and its `_arun` unless that is LangChain's default."""
    if getattr(tool._arun, "__func__", None) is BaseTool._arun:
        return tool._run, None
    return tool._run, tool._arun


def forget_injected_arguments(tool: BaseTool) -> None:
    """Stop a tool from passing on, unvalidated, the arguments that its function marks as injected."""
    vars(tool)["_injected_args_keys"] = frozenset()


def parse_arguments(tool: BaseTool, given: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Validate arguments as the tool would, and return the positional and the named ones."""
    return tool._to_args_and_kwargs(given, None)


def fix_arguments(
    copied: BaseTool,
    original: BaseTool,
    arguments: tuple[tuple[Any, ...], dict[str, Any]],
    wrap: Callable[[Callable[..., Any]], Callable[..., Any]],
    wrap_async: Callable[[AsyncFunction], AsyncFunction],
) -> None:
    """Have a tool's copy ignore its input, and call the original's methods with these parsed arguments."""
    positional, named = arguments
    vars(copied).update(
        _to_args_and_kwargs=lambda *_: (positional, dict(named)),
        _run=wrap(original._run),
        _arun=wrap_async(original._arun),
    )


# The Store


class HookedStore(AsyncPostgresStore):
    """LangGraph's Store, with public hooks into its searches. It does not batch the operations of separate callers."""

    def filter_condition(self, key: str, operator: str, value: Any) -> tuple[str, list[Any]]:
        """Return the SQL and the parameters of one operator in a search's filter."""
        return super()._get_filter_condition(key, operator, value)

    def edit_search(self, query: str, position: int) -> str:
        """Return the SQL of the search at this position in the batch, as it is to be run."""
        return query

    def search_statement(self, op: SearchOp) -> tuple[str, list[Any]]:
        """Return the SQL and the parameters that a search would run."""
        [(query, params)], _ = self._prepare_batch_search_queries([(0, op)])
        return query, params

    def _ensure_task(self) -> None:
        """Start no shared batching, which would let one user's bad value fail another's write."""

    def _get_filter_condition(self, key: str, op: str, value: Any) -> tuple[str, list[Any]]:
        return self.filter_condition(key, op, value)

    def _prepare_batch_search_queries(self, search_ops: Sequence[tuple[int, SearchOp]]) -> Any:
        queries, embeddings = super()._prepare_batch_search_queries(search_ops)
        numbered = zip(search_ops, queries, strict=True)
        return [(self.edit_search(query, position), params) for (position, _), (query, params) in numbered], embeddings


# Authentication


def get_authenticate_function(auth: Auth) -> Callable[..., Any] | None:
    """Return the function that `@auth.authenticate` marks."""
    return auth._authenticate_handler


def get_auth_handlers(auth: Auth) -> dict[tuple[str, str], AsyncFunction]:
    """Return the `@auth.on` handlers by their resource and action, either of which may be "*"."""
    handlers: dict[tuple[str, str], AsyncFunction] = {key: listed[-1] for key, listed in auth._handlers.items()}
    if auth._global_handlers:
        handlers["*", "*"] = auth._global_handlers[-1]
    return handlers


# Models


def resolve_configurable_model(model: object) -> object:
    """Return the model that a configurable one from `init_chat_model` stands for now, or any other as it is."""
    if isinstance(model, _ConfigurableModel):
        return model._model()
    return model
