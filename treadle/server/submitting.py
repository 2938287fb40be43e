"""From the body of a new run to an accepted one."""

import hashlib
import json
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Header, Request
from langgraph.graph import END
from langgraph.types import Command
from pydantic import BeforeValidator, Field

from treadle.errors import InvalidInputError, NotFoundError
from treadle.runs import intake
from treadle.runs.records import Order, Record, Strategy
from treadle.runs.service import Service
from treadle.server import inputs, views
from treadle.server.bodies import AtCheckpoint, Body
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.state.values import check_id
from treadle.store import directory

Mode = Literal["values", "updates", "messages", "messages-tuple", "custom", "tools"]
IdempotencyKey = Annotated[
    str | None, Header(min_length=1, max_length=255, description="A retry with the same key gets the same run.")
]


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


class CommandBody(Body):
    resume: Any = None
    update: dict[str, Any] | None = None
    goto: Annotated[list[Literal["__end__"]], BeforeValidator(_listed)] = Field(
        [], description="Declines what is pending."
    )


class ConfigBody(Body):
    tags: list[str] = []
    recursion_limit: Annotated[int, Field(ge=1, le=10**6)] | None = None
    configurable: dict[str, Any] = {}
    metadata: dict[str, Any] = {}


class ContextBody(Body):
    """The rest of the context comes from the credentials."""

    timezone: str | None = None


class NewRun(AtCheckpoint):
    assistant_id: str = views.ASSISTANT
    input: dict[str, Any] | None = None
    command: CommandBody | None = None
    config: ConfigBody = ConfigBody()
    context: ContextBody = ContextBody()
    metadata: dict[str, Any] = {}
    stream_mode: Annotated[list[Mode], BeforeValidator(_listed)] = ["values"]
    stream_subgraphs: bool = False
    multitask_strategy: Strategy = "enqueue"
    if_not_exists: Literal["create", "reject"] = "reject"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["delete", "keep"] = Field("delete", description="For the thread of a run that names none.")
    after_seconds: Literal[0] = 0
    stream_resumable: bool = Field(True, description="Every stream is.")
    durability: Literal["sync", "async", "exit"] = Field("sync", description="It is always sync.")
    checkpoint_during: bool = Field(True, description="It is always true.")
    strict_resume: bool = Field(True, description="It is always true.")


async def submit(
    request: Request,
    service: Service,
    user: Context,
    thread_id: str | None,
    body: NewRun,
    key: str | None,
    *,
    streamed: bool = True,
    given: dict[str, Any] | None = None,
) -> Record:
    """`given` is input that the server has made itself, in place of the body's."""
    if body.assistant_id != views.ASSISTANT:
        raise NotFoundError(f"There is no assistant {body.assistant_id[:100]!r}. This server's is {views.ASSISTANT!r}.")
    fingerprint = ""
    if key is not None:
        check_id("Idempotency-Key", key)
        fingerprint = hashlib.sha256(json.dumps([thread_id, await request.json()], sort_keys=True).encode()).hexdigest()

    begin: Any = "kept" if body.if_not_exists == "create" else "never"
    if thread_id is None:
        thread_id, begin = new_id(), "kept" if body.on_completion == "keep" else "temporary"
    try:
        order = await _order(service, user, thread_id, body, given)
    except (InvalidInputError, NotFoundError):
        # A retried answer is no longer pending, and must not be refused for that. Its first copy may have
        # been accepted at any moment until now, so the key is looked up after the checks.
        if key and (record := await service.database.run(lambda c: intake.repeated(c, user.user_id, key, fingerprint))):
            return record
        raise
    run = intake.Submission(
        thread_id=thread_id,
        user_id=user.user_id,
        order=order,
        modes=sorted(set(body.stream_mode)) if streamed else [],
        strategy=body.multitask_strategy,
        metadata=body.metadata,
        begin=begin if isinstance(order.input, dict) else "never",
        idempotency_key=key,
        fingerprint=fingerprint,
    )
    record = await intake.accept(service.database, service.queue, run, service.settings.open_runs)
    request.state.run_id, request.state.thread_id = str(record.id), record.thread_id
    return record


async def _order(service: Service, user: Context, thread_id: str, body: NewRun, given: Any) -> Order:
    graph = service.graph
    context = vars(user) | ({"timezone": body.context.timezone} if body.context.timezone else {})
    user = graph._hosted.adapter.check_caller(context)
    given = graph._hosted.adapter.check_input(given or _input(service, body))
    at = body.at or body.config.configurable.get("checkpoint_id")

    if at or not isinstance(given, dict):
        await directory.get(service.database, thread_id, user.user_id)
    if at and not await graph.checkpointer.aget_tuple(views.config(thread_id, check_id("checkpoint id", at))):  # type: ignore[union-attr]
        raise NotFoundError(f"The thread has no checkpoint {at!r}.")
    if isinstance(given, Command) and given.resume is not None:
        # Checked now so that the client is told, and again by the run, when it holds the thread.
        now = await views.snapshot(graph, thread_id)
        if at and at != now.config["configurable"].get("checkpoint_id"):
            now = await views.snapshot(graph, thread_id, at)
        given = replace(given, resume=await graph._host.check_answers(graph._hosted, user, now, given.resume))

    config: dict[str, Any] = body.config.model_dump(include={"tags", "recursion_limit"}, exclude_defaults=True)
    config["metadata"] = inputs.settable(body.config.metadata | body.metadata)
    config["configurable"] = inputs.settable(body.config.configurable) | views.config(thread_id, at)["configurable"]
    return Order(given, config, context, body.stream_subgraphs)


def _input(service: Service, body: NewRun) -> Any:
    command = body.command
    if command and body.input:
        raise InvalidInputError("Send input or a command, and not both.")
    if command and (command.resume is not None or command.goto or command.update):
        if command.update and (command.resume is not None or command.goto):
            raise InvalidInputError("command.update is not supported beside resume or goto.")
        if command.update:
            return inputs.state_update(service.graph, command.update)
        return Command(resume=command.resume, goto=END if command.goto else ())
    return inputs.state_update(service.graph, body.input) if body.input else None
