"""A run as it is stored."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self
from uuid import UUID

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command

from treadle.errors import ConflictError, NotFoundError
from treadle.store.database import Database

Status = Literal["pending", "running", "success", "error", "interrupted"]
Strategy = Literal["enqueue", "reject", "interrupt", "rollback"]
Cancel = Literal["interrupt", "rollback"]


@dataclass(frozen=True)
class Order:
    """All that a worker needs to run it, or to finish what another began."""

    input: dict[str, Any] | Command[Any] | None
    config: dict[str, Any]
    context: dict[str, Any]
    subgraphs: bool = False

    def dumps(self) -> bytes:
        return JsonPlusSerializer().dumps_typed(vars(self))[1]

    @classmethod
    def loads(cls, data: bytes) -> Self:
        return cls(**JsonPlusSerializer().loads_typed(("msgpack", data)))


@dataclass(frozen=True)
class Record:
    id: UUID
    thread_id: str
    user_id: str
    status: Status
    strategy: Strategy
    modes: list[str]
    metadata: dict[str, Any]
    fingerprint: str
    job_id: int | None
    attempts: int
    cancel: Cancel | None
    checkpoint_id: str | None
    error: dict[str, str] | None
    events_kept: bool
    created_at: datetime
    started_at: datetime | None
    updated_at: datetime
    request: bytes | None = field(default=None, repr=False)

    @property
    def ended(self) -> bool:
        return self.status not in ("pending", "running")


COLUMNS = ", ".join(name for name in Record.__annotations__ if name != "request")


async def find(database: Database, run_id: UUID) -> Record | None:
    rows = await database.fetch(f"SELECT {COLUMNS} FROM runs WHERE id = %s", [run_id])
    return Record(**rows[0]) if rows else None


async def get(database: Database, run_id: UUID, thread_id: str, user_id: str) -> Record:
    record = await find(database, run_id)
    if record is None or (record.thread_id, record.user_id) != (thread_id, user_id):
        raise NotFoundError(f"Run {run_id} was not found.")
    return record


async def of_thread(
    database: Database, thread_id: str, user_id: str, status: str | None, limit: int, offset: int
) -> list[Record]:
    """The newest first."""
    rows = await database.fetch(
        f"SELECT {COLUMNS} FROM runs WHERE thread_id = %s AND user_id = %s AND coalesce(status = %s, true)"
        " ORDER BY created_at DESC LIMIT %s OFFSET %s",
        [thread_id, user_id, status, limit, offset],
    )
    return [Record(**row) for row in rows]


async def delete(database: Database, record: Record) -> None:
    """Forget a run and its events. Its messages stay in the thread."""
    if record.job_id is not None:
        raise ConflictError(f"Run {record.id} has not finished. Cancel it, and wait for that, first.")
    await database.fetch("DELETE FROM runs WHERE id = %s", [record.id])
