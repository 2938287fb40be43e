"""The bodies of requests that create and cancel runs."""

from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BeforeValidator, Field

from treadle.runs.run import MultitaskStrategy
from treadle.server.bodies import AtCheckpoint, Body, CommandBody, Id, as_list
from treadle.state.times import FURTHEST

StreamMode = Literal[
    "values", "updates", "messages", "messages-tuple", "custom", "tools", "tasks", "checkpoints", "debug", "events"
]
Nodes = Literal["*"] | Annotated[list[Id], Field(max_length=1000)]
ExpectedCheckpoint = Annotated[
    str | None,
    Field(max_length=256, description="Refuse the run with 412 unless the thread is at rest at this checkpoint."),
]


class ConfigBody(Body):
    tags: list[str] = []
    recursion_limit: Annotated[int, Field(ge=1, le=10**6)] | None = None
    configurable: dict[str, Any] = {}
    metadata: dict[str, Any] = {}

    def to_config(self) -> dict[str, Any]:
        config = self.model_dump(include={"tags", "recursion_limit"}, exclude_defaults=True)
        return config | {"metadata": self.metadata, "configurable": self.configurable}


class RunSettings(Body):
    """What a run and a cron have in common."""

    input: Any = None
    config: ConfigBody = ConfigBody()
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    stream_mode: Annotated[list[StreamMode], BeforeValidator(as_list)] = ["values"]
    stream_subgraphs: bool = False
    interrupt_before: Nodes = []
    interrupt_after: Nodes = []
    webhook: str | None = Field(None, description="Gets the run when it ends. The operator must list its host.")
    stream_resumable: bool = Field(True, description="Every stream is.")
    durability: Literal["sync", "async", "exit"] = Field("sync", description="It is always sync.")
    checkpoint_during: bool = Field(True, description="It is always true.")


class NewRun(AtCheckpoint, RunSettings):
    assistant_id: str | None = Field(default=None, description="By default, the thread's, or the first graph's.")
    command: CommandBody | None = None
    multitask_strategy: MultitaskStrategy = "enqueue"
    if_not_exists: Literal["create", "reject"] = "reject"
    expected_checkpoint_id: ExpectedCheckpoint = None
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["delete", "keep"] = Field("delete", description="For the thread of a run that names none.")
    after_seconds: float = Field(0, ge=0, le=FURTHEST.total_seconds(), description="Its thread stays free meanwhile.")
    strict_resume: bool = Field(True, description="It is always true.")

    @property
    def cancel_on_disconnect(self) -> bool:
        return self.on_disconnect == "cancel"


class CancelMany(Body):
    thread_id: Id | None = None
    run_ids: Annotated[list[UUID], Field(max_length=1000)] | None = None
    status: Literal["pending", "running", "all"] | None = None
