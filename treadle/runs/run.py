"""A run, what a worker needs to execute it, and the options that it is submitted with."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, Self
from uuid import UUID

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command

from treadle.deferred.work import Purpose
from treadle.errors import ConflictError
from treadle.runs.webhooks.targets import Target
from treadle.store.first_agent import OWNING_AGENT

RunStatus = Literal["pending", "running", "success", "error", "interrupted"]
MultitaskStrategy = Literal["enqueue", "reject", "interrupt", "rollback"]
CancelAction = Literal["interrupt", "rollback"]
Breakpoints = Literal["*"] | Sequence[str]
ThreadCreation = Literal["never", "kept", "temporary"]

OPEN_STATUSES: tuple[RunStatus, ...] = ("pending", "running")
WORKERS_STREAM_MODES = ["values", "updates", "messages-tuple", "custom", "tools"]
"""The stream modes of a run that a worker makes by itself, which any client of the thread may be following."""


@dataclass(frozen=True)
class Run:
    """A row of `runs`. `RunRepository` lists the states that it goes through."""

    id: UUID
    thread_id: str
    user_id: str
    agent: str | None
    """None only if release 0.1.0 stored the run, and no agent has been served since."""
    assistant_id: str | None
    """The caller's own assistant, if the run is not of the agent's default one."""
    key_id: str | None
    status: RunStatus
    strategy: MultitaskStrategy
    modes: list[str]
    metadata: dict[str, Any]
    fingerprint: str
    job_id: int | None
    attempts: int
    cancel: CancelAction | None
    checkpoint_id: str | None
    error: dict[str, str] | None
    events_kept: bool
    created_at: datetime
    started_at: datetime | None
    updated_at: datetime
    purpose: Purpose | None
    """What it is for, if it was made from a schedule, and not sent by its user."""
    subject: str | None
    """The subject of the schedule that it was made from."""
    request: bytes | None = field(default=None, repr=False)
    """The serialised `RunRequest`. It is loaded only when a worker starts the run."""
    key_is_revoked: bool = False
    """It too is loaded only when a worker starts the run."""
    auth_user: dict[str, Any] | None = field(default=None, repr=False)
    """The fields that `@auth.authenticate` gave the caller. They are loaded with `request`, and may be secrets."""
    graph_options: dict[str, Any] | None = field(default=None, repr=False)
    """The fields of its `GraphOptions`, which are loaded with `request`."""
    trace_context: dict[str, str] | None = field(default=None, repr=False)
    """The trace that its attempts continue, which is loaded with `request`."""

    @property
    def ended(self) -> bool:
        """Whether the run is over for its client. A job may still have to store its message."""
        return self.status not in OPEN_STATUSES


_LOADED_AT_START = ("request", "key_is_revoked", "auth_user", "graph_options", "trace_context")
_ALWAYS_LOADED = [name for name in Run.__annotations__ if name not in ("agent", *_LOADED_AT_START)]
RUN_COLUMNS = ", ".join([*_ALWAYS_LOADED, f"{OWNING_AGENT} AS agent"])


@dataclass(frozen=True)
class RunRequest:
    """All that a worker needs to execute a run, or to finish what another began.

    It is stored in `runs.request`. A released worker fails on a field that it does not know, so add columns instead.
    """

    input: dict[str, Any] | Command[Any] | None
    config: dict[str, Any]
    context: dict[str, Any]
    subgraphs: bool = False

    def dumps(self) -> bytes:
        _, data = JsonPlusSerializer().dumps_typed(vars(self))
        return data

    @classmethod
    def loads(cls, data: bytes) -> tuple[Self, ConflictError | None]:
        """Return as much of a stored request as can be read, and the reason not to execute it if that is not all."""
        names = {each.name for each in fields(cls)}
        try:
            stored = JsonPlusSerializer().loads_typed(("msgpack", data))
            request = cls(**{name: value for name, value in stored.items() if name in names})
        except Exception:
            return cls(None, {}, {}), ConflictError("The run's stored request cannot be read. Send it again.")
        unknown = sorted(stored.keys() - names)
        if unknown:
            return request, ConflictError(
                f"The run was stored with the field {unknown[0]!r}, which this release of Treadle does not know. "
                "Its message is kept. Upgrade the workers."
            )
        return request, None

    @property
    def is_answer(self) -> bool:
        """Whether the run answers something that is pending."""
        return isinstance(self.input, Command) and self.input.resume is not None

    def config_for(self, run_id: UUID) -> Any:
        """Return a copy of the config with the run's id in its metadata, by which its checkpoints are found."""
        metadata = self.config.get("metadata", {}) | {"run_id": str(run_id)}
        return self.config | {"metadata": metadata}


@dataclass(frozen=True)
class GraphOptions:
    """What a run asks of its graph beyond its `RunRequest`. A worker of release 0.1.0 never gets a run that has it."""

    context: dict[str, Any] | None = None
    """The graph's own context, which is the client's word."""
    interrupt_before: Breakpoints = ()
    interrupt_after: Breakpoints = ()
    checkpoint_map: dict[str, str] = field(default_factory=dict)
    """For a run that starts inside a subgraph, the checkpoint of that and of each graph around it, by namespace."""
    vouched_at: str | None = None
    """For a timer's run, when its user's credentials were last seen, in ISO format."""

    def read_vouched_at(self) -> datetime | None:
        return datetime.fromisoformat(self.vouched_at) if self.vouched_at else None

    @classmethod
    def of(cls, run: Run) -> tuple[Self, ConflictError | None]:
        """Return a run's options, and the reason not to execute it if a later release stored them."""
        try:
            return cls(**(run.graph_options or {})), None
        except TypeError:
            return cls(), ConflictError(
                "The run has an option that this release of Treadle does not know. "
                "Its input is kept. Upgrade the workers."
            )


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How a submitted run is to be queued, executed and streamed."""

    agent: str | None = None
    """The name of the agent to run. By default, the first that is served."""
    assistant_id: str | None = None
    """The caller's own assistant, if the run is not of the agent's default one."""
    config: dict[str, Any] = field(default_factory=dict)
    """LangGraph's `tags`, `recursion_limit`, `configurable` and `metadata`. Reserved keys are dropped."""
    metadata: dict[str, Any] = field(default_factory=dict)
    checkpoint_id: str | None = None
    """The checkpoint to start from, if not the latest."""
    checkpoint_ns: str = ""
    """The subgraph that has that checkpoint, if it is not the graph's own."""
    expected_checkpoint_id: str | None = None
    """Accept the run only if the thread is at rest at this checkpoint. An empty id is that of an empty thread."""
    interrupt_before: Breakpoints = ()
    interrupt_after: Breakpoints = ()
    context: dict[str, Any] = field(default_factory=dict)
    """The graph's own context. Where that is the caller, it may hold only `timezone`."""
    timezone: str | None = None
    """Replaces the caller's time zone for this run."""
    stream_modes: list[str] = field(default_factory=list)
    stream_subgraphs: bool = False
    strategy: MultitaskStrategy = "enqueue"
    create_thread: ThreadCreation = "never"
    """Whether a message creates its thread if there is none, and whether that thread is kept."""
    thread_metadata: dict[str, Any] = field(default_factory=dict)
    """The metadata of a thread that the run creates."""
    after_seconds: float = 0
    """How long the run waits before it is queued."""
    webhook: Target | None = None
    """Where the run is sent when it ends."""
    idempotency_key: str | None = None
    fingerprint: str = ""
    """A digest of the request, which tells a retry from another use of its idempotency key."""
    key_id: str | None = None
    """The API key that the caller used, itself or through a session."""
    auth_user: dict[str, Any] | None = field(default=None, repr=False)
    """The fields that `@auth.authenticate` gave the caller, if it vouches for them."""


@dataclass(frozen=True)
class DirectCall:
    """A call of one tool that the caller makes without the model."""

    name: str
    args: dict[str, Any]


@dataclass(frozen=True)
class Submission:
    """A run as its caller sends it. It is checked as a client's, who is not trusted.

    It brings new `input`, or a `command`, or a `direct_call`. With none of them, it goes on with an unfinished turn.
    """

    thread_id: str
    options: RunOptions
    input: Any = None
    command: Command[Any] | None = None
    direct_call: DirectCall | None = None
