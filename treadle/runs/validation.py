"""Validation of a submitted run. What a client may send depends on the graph, so its adapter has the rules."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

from langgraph.graph import START
from langgraph.types import Command
from pydantic import BaseModel

from treadle.attachments import blocks
from treadle.errors import ConflictError, InvalidInputError
from treadle.host import commands
from treadle.host.adapter import HostedGraph
from treadle.runs.agents import ServedAgent, ServedAgents
from treadle.runs.run import GraphOptions, RunOptions, RunRequest, Submission
from treadle.runs.thread_state import thread_config
from treadle.state import messages
from treadle.state.context import Context
from treadle.state.values import check_id
from treadle.store import threads
from treadle.store.approvals import Decision

_RESERVED_KEYS = {"user_id", "user", "permissions", "run_id", "thread_id", "assistant_id", "graph_id"}
_RESERVED_PREFIXES = ("__", "checkpoint", "langgraph_", "treadle", "ls_", "counters_")
_CHECKPOINT_METADATA = ("source", "step", "parents")


@dataclass(frozen=True)
class CheckedRun:
    """A run that may be accepted. Nothing has been stored or decided yet."""

    thread_id: str
    options: RunOptions
    request: RunRequest
    graph_options: GraphOptions | None
    decisions: list[Decision]
    attachment_ids: list[str]


async def check_run(
    agents: ServedAgents, caller: Context, submission: Submission, tool_loop: asyncio.AbstractEventLoop
) -> CheckedRun:
    """Check the context, the input, the checkpoint and the answers, in that order."""
    thread_id = submission.thread_id
    options = submission.options
    agent = agents.get(options.agent)
    hosted = agent.hosted

    config = _without_reserved_keys(options.config, options.metadata)
    timezone = options.timezone
    context = None
    if hosted.is_plain and not hosted.takes_caller:
        context = _merge_with_configurable(hosted, options.context, config["configurable"])
    else:
        timezone = only_timezone(options.context) or timezone
    caller_fields = caller_fields_for(agent, caller, timezone)
    caller = hosted.adapter.check_caller(caller_fields)
    hosted.adapter.build_context(hosted.graph, caller, context)

    agent.clients.check_stream_modes(options.stream_modes)
    _check_breakpoints(hosted, options)
    graph_input = hosted.adapter.check_input(_check_input(agent, submission))

    checkpoint_id = options.checkpoint_id
    if checkpoint_id or not can_begin_thread(graph_input):
        # What follows may read the thread, so its owner is checked first. Any other run can wait until it is stored.
        thread = await threads.get_details(agents.database, thread_id, caller.user_id, agent=agents.names)
        if not thread.awaits_graph:
            check_same_graph(thread_id, thread.agent, agent)
    checkpoint_map = {}
    if checkpoint_id:
        check_id("checkpoint id", checkpoint_id)
        path = await agent.states.path_to(thread_id, checkpoint_id, options.checkpoint_ns)
        checkpoint_id = path[""]
        if options.checkpoint_ns:
            checkpoint_map = path
    elif options.checkpoint_ns:
        raise InvalidInputError("A run that starts inside a subgraph needs a checkpoint_id beside its checkpoint_ns.")
    start_config = thread_config(thread_id, checkpoint_id)
    config["configurable"] |= start_config["configurable"]

    decisions = []
    if isinstance(graph_input, Command) and graph_input.resume is not None:
        # They are checked now so that the caller is told, and again by the run once it holds the thread.
        answers = await agent.host.check_answers(hosted, caller, start_config, graph_input.resume, tool_loop)
        graph_input = replace(graph_input, resume=answers.resume)
        decisions = answers.decisions

    request = RunRequest(graph_input, config, caller_fields, options.stream_subgraphs)
    graph_options = GraphOptions(context, options.interrupt_before, options.interrupt_after, checkpoint_map)
    if hosted.is_plain:
        return CheckedRun(thread_id, options, request, graph_options, decisions, [])
    attachment_ids = blocks.ids_in(messages.messages_in(_update_in(graph_input)))
    if graph_options == GraphOptions() and not attachment_ids:
        return CheckedRun(thread_id, options, request, None, decisions, [])  # A worker of release 0.1.0 may take it.
    return CheckedRun(thread_id, options, request, graph_options, decisions, attachment_ids)


def _update_in(graph_input: Any) -> Any:
    if isinstance(graph_input, Command):
        return graph_input.update
    return graph_input


def can_begin_thread(graph_input: Any) -> bool:
    """Whether a run with this input needs nothing from its thread."""
    return isinstance(graph_input, dict) or (commands.steers(graph_input) and graph_input.resume is None)


def check_same_graph(thread_id: str, threads_agent: str | None, agent: ServedAgent) -> None:
    """Refuse a run on another graph's thread, whose state and pending calls this graph would misread or drop."""
    if threads_agent not in (None, agent.name):
        raise ConflictError(
            f"Thread {thread_id!r} belongs to the graph {threads_agent!r}, so {agent.name!r} cannot run on it. "
            "Begin a new thread."
        )


def caller_fields_for(agent: ServedAgent, caller: Context, timezone: str | None) -> dict[str, Any]:
    """Return the caller's fields. The time zone is the only one that a client may choose."""
    fields = agent.fields_of(caller)
    if timezone:
        fields["timezone"] = timezone
    return fields


def _check_input(agent: ServedAgent, submission: Submission) -> Any:
    """Turn what a client submitted into the one value that the adapter takes as input."""
    call = submission.direct_call
    if call:
        return {"messages": [messages.direct_call(call.name, call.args)]}
    if submission.command is None:
        return agent.clients.check_input(submission.input)
    if submission.input not in (None, {}):
        raise InvalidInputError("Send input or a command, and not both.")
    return agent.clients.check_command(submission.command)


def _check_breakpoints(hosted: HostedGraph, options: RunOptions) -> None:
    """Refuse a breakpoint that names no node, since the run would go past the one that was meant."""
    if hosted.factory:
        return  # Its nodes may differ from run to run.
    for nodes in (options.interrupt_before, options.interrupt_after):
        for name in nodes:
            if nodes != "*" and (name == START or name not in hosted.graph.nodes):
                raise InvalidInputError(f"The run cannot stop at {name[:100]!r}, which is not a node of the graph.")


def only_timezone(context: dict[str, Any]) -> str | None:
    """Return the time zone, for a graph whose context is the caller. The rest of that comes from the credentials."""
    for key, value in context.items():
        if key != "timezone" and value not in (None, [], {}):
            raise InvalidInputError(f"context.{key[:100]} is not supported.")
    timezone = context.get("timezone")
    if not isinstance(timezone, str | None):
        raise InvalidInputError("context.timezone must be the name of a time zone.")
    return timezone


def _merge_with_configurable(
    hosted: HostedGraph, context: dict[str, Any], configurable: dict[str, Any]
) -> dict[str, Any]:
    """Add the context to `configurable`, and return it with `configurable` added, as the Agent Server does."""
    schema = hosted.graph.context_schema
    borrowed = dict(configurable)
    if isinstance(schema, type) and issubclass(schema, BaseModel):  # It may forbid other keys.
        borrowed = {key: value for key, value in borrowed.items() if key in schema.model_fields}
    for key, value in _drop_reserved(context).items():
        configurable.setdefault(key, value)
    return borrowed | context


def _without_reserved_keys(config: dict[str, Any], run_metadata: dict[str, Any]) -> dict[str, Any]:
    """Return a client's config, with the run's metadata merged in, and without the keys that a client may not set.

    Tools can read the config, and one written for another server may trust a `user_id` that it finds there.
    """
    checked: dict[str, Any] = {key: config[key] for key in ("tags", "recursion_limit") if key in config}
    metadata = _drop_reserved(config.get("metadata", {}) | run_metadata)
    checked["metadata"] = {key: value for key, value in metadata.items() if key not in _CHECKPOINT_METADATA}
    checked["configurable"] = _drop_reserved(config.get("configurable", {}))
    return checked


def _drop_reserved(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in values.items()
        if key not in _RESERVED_KEYS and not key.startswith(_RESERVED_PREFIXES)
    }
