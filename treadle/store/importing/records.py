"""The `imports` table, by which an import that runs again knows what it copied, and what has happened to it since."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime

from treadle.store.connection import Connection
from treadle.store.importing.plan import Plan, SkipError

EXISTS = "Treadle already has one that was not copied from it"

_SAVE = """
INSERT INTO imports (digest, source_version, updated_at) VALUES (%s, %s, %s)
ON CONFLICT (digest) DO UPDATE SET source_version = excluded.source_version, updated_at = excluded.updated_at
"""


@dataclass(frozen=True)
class Record:
    """One version of an original."""

    digest: bytes
    """It stands for the copy's user and address."""
    source_version: bytes
    updated_at: datetime


def digest_of(*parts: object) -> bytes:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).digest()


async def needs_copy(connection: Connection, plan: Plan, original: Record, updated_at: datetime | None) -> bool:
    """Return whether the original is new or has changed. Raise SkipError if copying it would undo something.

    `updated_at` is that of what Treadle has at the copy's address, if it has anything.
    """
    cursor = await connection.execute("SELECT * FROM imports WHERE digest = %s", [original.digest])
    row = await cursor.fetchone()
    if updated_at is None:
        if row and not plan.restores_deleted:
            raise SkipError("its copy has been deleted in Treadle")
        return True
    if row is None:
        raise SkipError(EXISTS)
    if row["source_version"] == original.source_version:
        return False
    if row["updated_at"] != updated_at:
        raise SkipError("it has changed, but its copy has been used in Treadle since")
    return True


async def save(connection: Connection, original: Record) -> None:
    """Note a copy, in the transaction that makes it."""
    await connection.execute(_SAVE, [original.digest, original.source_version, original.updated_at])
