"""The differences that are intended, under their titles in docs/differences.md."""

import re
from dataclasses import dataclass

from tests.parity.comparison import ABSENT

_ANYTHING = "<anything>"


@dataclass(frozen=True, eq=False)
class Allowance:
    place: str
    """A regular expression for the whole of a mismatch's place."""
    treadle: object = _ANYTHING
    reference: object = _ANYTHING

    def covers(self, mismatch):
        return (
            re.fullmatch(self.place, mismatch.place)
            and self.treadle in (_ANYTHING, mismatch.treadle)
            and self.reference in (_ANYTHING, mismatch.reference)
        )


def missing(place):
    return Allowance(place, treadle=ABSENT)


def added(place):
    return Allowance(place, reference=ABSENT)


def refused(place, status=422):
    return Allowance(f"{place}/", treadle={"refused": status})


_METADATA = r".*([/.]metadata|/\d+\.data\.1)\."  # The second is the metadata of a piece of a message.
_THREAD = r"[^/]*/[^/]*(thread|created|skipped|finished|copy|all)[^/]*/(\d+\.)?"
_RUN = r"[^/]*/runs?/(\d+\.)?"
_SERVERS_KEYS = "created_by|run_attempt|langgraph_(version|api_version|plan|host|api_url|request_id)"
_SUBGRAPH_KEYS = "checkpoint_(ns|map)|langgraph_(step|node|triggers|path|checkpoint_ns)"

DIFFERENCES = {
    # Users and safety
    "The Store is private": [Allowance("callers/another's item/", treadle=None)],
    "An exception's text is not sent": [
        Allowance(r"failures/.*(data|__error__)\.error", treadle="InternalError"),
        Allowance(r"failures/.*\.message"),
        Allowance(r"failures/state/tasks\.0\.error", treadle="ValueError"),
    ],
    "A streamed config is only an address": [
        missing(r".*config\.configurable\.(langgraph_.*|__.*|(run|graph|assistant|user)_id)")
    ],
    "A run does not show its arguments": [
        missing(_RUN + r"(kwargs\.\w+|langsmith_session_name)"),
        Allowance(_RUN + r"kwargs\.stream_mode\.\d"),
    ],
    "Open calls get a result": [Allowance(r"agents/typed over/messages\.1[0-2]\b.*")],
    "Every step is stored": [Allowance("durability/exit checkpoints/", treadle=5)],
    # Refusals
    "An answer must fit what is pending": [
        refused("questions/nothing pending"),
        refused("parallel_nodes/ambiguous answer"),
    ],
    "An unknown node is refused": [refused("breakpoints/unknown node"), refused("commands/unknown node")],
    "Invalid input is refused at once": [refused("context_and_config/bad input")],
    "An unknown subgraph is not found": [refused("subgraph_state/unknown subgraph", 404)],
    "Statuses and names of errors": [
        Allowance("(state_updates|supersteps)/.*/refused", treadle=422),
        Allowance("stateless_runs/bad batch/refused", treadle=404),
        Allowance(r"failures/nothing to run/__error__\.error", treadle="NotFoundError"),
    ],
    # Runs
    "Going to the end dismisses": [missing("commands/goto the end/__interrupt__")],
    "A state shows the tasks of a goto": [added("commands/next after a goto/0")],
    "A paused run gives the current state": [
        added(r"parallel_nodes/(asked|one answer|thread)/(values\.)?trail(\.\d)?"),
        missing(r"breakpoints/thread inside a subgraph/values\.trail\.1"),
    ],
    "The latest checkpoint is not forked": [Allowance("time_travel/checkpoints from the latest/", treadle=5)],
    "A context and a config may come together": [
        Allowance("context_and_config/both/", reference={"refused": 400}),
        added(r"context_and_config/state/metadata\.colour"),
    ],
    "A factory's graph is read with its last settings": [added(r"factories/\w+ state/(next|tasks)\.0")],
    "A stream ends with an event": [Allowance(r".*/\d+", treadle={"event": "end", "data": None}, reference=ABSENT)],
    "There is a mode for tools": [Allowance("subgraph_streams/tools/", reference={"refused": 422})],
    # Threads and assistants
    "A default assistant's id is its graph's name": [Allowance(r".*[/.]assistant_id", reference="<id>")],
    "An assistant's context and config stay apart": [
        Allowance(r"assistants/.*(config\.configurable|context\.(tone|model))"),
        Allowance("assistants/second version/note"),
    ],
    "Schemas and drawings": [
        Allowance(r"assistants/.*_schema\.(.*\.)?(title|default|\$defs)"),
        Allowance(r"assistants/nested .*(input|output)_schema", reference=None),
        Allowance(r"assistants/.*config_schema", treadle=None, reference={}),
        missing(r"assistants/functional schemas/state_schema\.(properties|type)"),
        added(r"assistants/\w+ drawing/nodes\.\d+\.data\.id"),
    ],
    "Pruning": [
        Allowance("copying_and_pruning/keep latest/", treadle={"pruned_count": 1}),
        Allowance(r"copying_and_pruning/pruned history/(0\.parent_checkpoint(_id)?|[1-9])"),
        Allowance("copying_and_pruning/delete again/", treadle={"pruned_count": 0}),
    ],
    "A copy says its status and state": [
        Allowance("copying_and_pruning/copy/status", treadle="interrupted"),
        added("copying_and_pruning/copy/values"),
    ],
    # Fields
    "Less metadata": [
        missing(_METADATA + f"({_SERVERS_KEYS})"),
        missing(r".*/(.*\.)?metadata\.(thread_id|checkpoint_id|lc_versions|lc_agent_name)"),
        missing(rf"subgraph_\w+/.*metadata\.({_SUBGRAPH_KEYS})"),
        missing(r"plain_runs/.*metadata\.topic"),
        missing(_METADATA + "(user_id|graph_id)"),
    ],
    "A thread has fewer fields": [missing(_THREAD + "(state_updated_at|config|error)")],
    "Some replies have more fields": [
        added(_THREAD + "(title|interrupts)"),
        added(r".*/created/metadata\.assistant_id"),
        added(_RUN + "error"),
        added(r".*/call_outcomes"),
        added(r".*/0\.data\.thread_id"),
        added(r".*\.response_schema"),
        added(r".*/checkpoint\.checkpoint_ns"),
        added(r"stream_modes/\w+ events/\d+\.data\.data\.input"),
        added(r"assistants/nested subgraphs/inner\.graph_id"),
    ],
    "An empty state is not null": [
        Allowance(r".*/created/values|plain_runs/empty state/(metadata|checkpoint)", reference=None)
    ],
    "A message is read back as it was stored": [
        missing(r"deep_agent/state/.*additional_kwargs\.(invalid_tool_calls|usage_metadata)")
    ],
}


def explanation_of(mismatch):
    """Return the allowance that covers a mismatch, if there is one."""
    return next((each for listed in DIFFERENCES.values() for each in listed if each.covers(mismatch)), None)
