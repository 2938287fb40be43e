"""What request bodies share. An option that no field names is refused by name."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

Limit = Annotated[int, Field(ge=1, le=1000)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
Id = Annotated[str, Field(min_length=1, max_length=256)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_the_unset(cls, given: Any) -> Any:
        """Clients spell an option that they leave unset as null, or as an empty list."""
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v is not None and (k in cls.model_fields or v not in ([], {}))}


class Checkpoint(Body):
    checkpoint_id: Id | None = None
    checkpoint_ns: Literal[""] = ""
    thread_id: str | None = Field(default=None, description="The path says which thread, and this cannot change it.")
    checkpoint_map: dict[str, Any] | None = None


class AtCheckpoint(Body):
    checkpoint: Checkpoint = Checkpoint()
    checkpoint_id: Id | None = None

    @property
    def at(self) -> str | None:
        return self.checkpoint.checkpoint_id or self.checkpoint_id
