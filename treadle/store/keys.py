"""The `api_keys` table. Only a digest of each key is stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from treadle.errors import NotFoundError
from treadle.state.context import Context
from treadle.state.values import check_id, clean
from treadle.store.database import Database

PREFIX = "trd_"

_COLUMNS = "id, user_id, permissions, timezone, created_at, revoked_at"


@dataclass(frozen=True)
class KeyInfo:
    """An API key without its secret."""

    id: str
    """The key's first characters, which are no secret."""
    user_id: str
    permissions: list[str]
    timezone: str
    created_at: datetime
    revoked_at: datetime | None


@dataclass(frozen=True)
class Identity:
    """A caller, and the API key that vouches for them, if one does."""

    caller: Context
    key_id: str | None = None

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        caller = Context(row["user_id"], permissions=row["permissions"], timezone=row["timezone"])
        return cls(caller, row["key_id"])


def digest(secret: str) -> bytes:
    """Hash a key or a session's token. Both have too many random bits to need a slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


async def create(database: Database, caller: Context) -> str:
    """Create a key that acts as `caller`, and return it. It cannot be read again."""
    key_id = PREFIX + secrets.token_hex(6)
    key = f"{key_id}_{secrets.token_hex(24)}"
    permissions = sorted(check_id("permission", name) for name in caller.permissions)
    await database.fetch(
        "INSERT INTO api_keys (id, digest, user_id, permissions, timezone) VALUES (%s, %s, %s, %s, %s)"
        " ON CONFLICT (digest) DO NOTHING",
        [key_id, digest(key), caller.user_id, permissions, caller.timezone],
    )
    return key


async def identify(database: Database, key: str) -> Identity | None:
    """Return the caller that a key stands for, or None if it is unknown or revoked."""
    rows = await database.fetch(
        "SELECT id AS key_id, user_id, permissions, timezone FROM api_keys WHERE digest = %s AND revoked_at IS NULL",
        [digest(key)],
    )
    if not rows:
        return None
    return Identity.from_row(rows[0])


async def is_revoked(database: Database, key_id: str) -> bool:
    """Return whether a key has been revoked, or erased with its user."""
    return not await database.fetch("SELECT 1 FROM api_keys WHERE id = %s AND revoked_at IS NULL", [key_id])


async def find_permissions(database: Database, key_id: str) -> list[str] | None:
    """Return what a key allows now, or None if it has been revoked."""
    rows = await database.fetch("SELECT permissions FROM api_keys WHERE id = %s AND revoked_at IS NULL", [key_id])
    return next((row["permissions"] for row in rows), None)


async def of_user(database: Database, user_id: str | None) -> list[KeyInfo]:
    """List the user's keys, or everyone's if `user_id` is None."""
    rows = await database.fetch(
        f"SELECT {_COLUMNS} FROM api_keys WHERE coalesce(user_id = %s, true) ORDER BY created_at", [user_id]
    )
    return [KeyInfo(**row) for row in rows]


async def revoke(database: Database, key_or_id: str) -> KeyInfo:
    """Revoke a key, which also ends the sessions that were opened with it."""
    rows = await database.fetch(
        "UPDATE api_keys SET revoked_at = coalesce(revoked_at, now())"
        f" WHERE id = %s OR digest = %s RETURNING {_COLUMNS}",
        [clean(key_or_id), digest(key_or_id)],
    )
    if not rows:
        raise NotFoundError("There is no such key. `treadle keys list` shows their ids.")
    return KeyInfo(**rows[0])
