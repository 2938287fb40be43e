"""The parts that request bodies share. An option that is not one of a body's fields is refused by name."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from fastapi.exceptions import RequestValidationError
from langgraph.types import Command, Send
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import to_json

from treadle.errors import InvalidInputError
from treadle.state.values import check_id, check_json
from treadle.state.values import to_json as to_plain_json

_RUN_SETTINGS_BYTES = 65_536

Limit = Annotated[int, Field(ge=1, le=1000)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
Id = Annotated[str, Field(min_length=1, max_length=256)]
Version = Annotated[int, Field(ge=1, le=10**9)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _drop_unset_options(cls, data: Any) -> Any:
        """Drop the options that a client left unset, which it sends as null, or as an empty list or object."""
        if not isinstance(data, dict):
            return data
        kept = {}
        for name, value in data.items():
            is_unknown_and_empty = name not in cls.model_fields and value in ([], {})
            if value is not None and not is_unknown_and_empty:
                kept[name] = value
        return kept


AnyBody = TypeVar("AnyBody", bound=Body)


def with_changes(body: AnyBody, changes: Mapping[str, Any], *names: str) -> AnyBody:
    """Return a body with the named fields, or else all, taken from `changes`. It is validated as a client's is."""
    taken = {name: changes.get(name) for name in names or changes}
    try:
        return body.model_validate(body.model_dump(exclude_unset=True) | to_plain_json(taken))
    except ValidationError as error:
        problems = [{**problem, "loc": ("body", *problem["loc"])} for problem in error.errors()]
        raise RequestValidationError(problems) from None


def check_path_id(kind: str, given: str) -> str:
    """Return an id that a client chose, if it can be a part of a path."""
    if "/" in check_id(kind, given) or not given.strip("."):
        raise InvalidInputError(f"The {kind} is a part of a path, so it cannot contain / or be only dots.")
    return given


class ContextBody(Body):
    """The rest of the context comes from the credentials."""

    timezone: str | None = None


def as_list(value: Any) -> Any:
    """Let a client send one item where a list is expected."""
    if isinstance(value, str | dict):
        return [value]
    return value


class SendBody(Body):
    node: Id
    input: Any = None


class CommandBody(Body):
    resume: Any = None
    update: dict[str, Any] | list[tuple[str, Any]] | None = None
    goto: Annotated[list[Id | SendBody], Field(max_length=1000), BeforeValidator(as_list)] = Field(
        [], description="`__end__` alone declines what is pending."
    )

    def to_command(self) -> Command[Any] | None:
        """Return None if nothing in it is set."""
        if self.resume is None and not self.update and not self.goto:
            return None
        goto: list[Any] = []
        for destination in self.goto:
            if isinstance(destination, SendBody):
                goto.append(Send(destination.node, destination.input))
            else:
                goto.append(destination)
        return Command(resume=self.resume, update=self.update, goto=goto or ())


class Checkpoint(Body):
    checkpoint_id: Id | None = None
    checkpoint_ns: str = Field(
        default="", max_length=2000, description="A subgraph, as a task's `checkpoint` names it."
    )
    thread_id: str | None = Field(default=None, description="The path says which thread, and this cannot change it.")
    checkpoint_map: dict[str, Any] | None = None


class AtCheckpoint(Body):
    checkpoint: Checkpoint = Checkpoint()
    checkpoint_id: Id | None = None

    @property
    def named_checkpoint_id(self) -> str | None:
        """The checkpoint that the body names, in either of the two ways."""
        return self.checkpoint.checkpoint_id or self.checkpoint_id


def check_run_settings(metadata: dict[str, Any], config: BaseModel, context: dict[str, Any]) -> None:
    """Refuse a run whose metadata, config and context are too large, since they are copied to every step of it."""
    size = len(to_json(metadata)) + len(to_json(config)) + len(to_json(context))
    if size > _RUN_SETTINGS_BYTES:
        raise InvalidInputError(
            f"A run's metadata, config and context may have {_RUN_SETTINGS_BYTES:,} bytes of JSON in all, and these "
            f"have {size:,}. Keep large values in the Store, and send their keys."
        )


def check_sent_arguments(body: bytes) -> None:
    """Check a body's numbers as they were sent, since cleaning it has replaced any that is not allowed."""
    try:
        check_json(json.loads(body))
    except InvalidInputError as error:
        raise InvalidInputError(f"The call was refused: {error}.") from None
