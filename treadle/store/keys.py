"""API keys. Only a digest is stored, and a key has too many random bits to need a slow one."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime

from treadle.errors import NotFoundError
from treadle.state.context import Context
from treadle.state.values import check_id, clean
from treadle.store.database import Database

PREFIX = "trd_"

_COLUMNS = "id, user_id, permissions, timezone, created_at, revoked_at"


@dataclass(frozen=True)
class KeyInfo:
    id: str
    """The key's first characters, which are no secret."""
    user_id: str
    permissions: list[str]
    timezone: str
    created_at: datetime
    revoked_at: datetime | None


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()


async def create(database: Database, caller: Context) -> str:
    key_id = PREFIX + secrets.token_hex(6)
    key = f"{key_id}_{secrets.token_hex(24)}"
    permissions = sorted(check_id("permission", name) for name in caller.permissions)
    await database.fetch(
        "INSERT INTO api_keys (id, digest, user_id, permissions, timezone) VALUES (%s, %s, %s, %s, %s)"
        " ON CONFLICT (digest) DO NOTHING",
        [key_id, _digest(key), caller.user_id, permissions, caller.timezone],
    )
    return key


async def identify(database: Database, key: str) -> Context | None:
    rows = await database.fetch(
        "SELECT user_id, permissions, timezone FROM api_keys WHERE digest = %s AND revoked_at IS NULL", [_digest(key)]
    )
    return Context(**rows[0]) if rows else None


async def of_user(database: Database, user_id: str | None) -> list[KeyInfo]:
    """With no user, everyone's."""
    rows = await database.fetch(
        f"SELECT {_COLUMNS} FROM api_keys WHERE coalesce(user_id = %s, true) ORDER BY created_at", [user_id]
    )
    return [KeyInfo(**row) for row in rows]


async def revoke(database: Database, key_or_id: str) -> KeyInfo:
    rows = await database.fetch(
        "UPDATE api_keys SET revoked_at = coalesce(revoked_at, now())"
        f" WHERE id = %s OR digest = %s RETURNING {_COLUMNS}",
        [clean(key_or_id), _digest(key_or_id)],
    )
    if not rows:
        raise NotFoundError("There is no such key. `treadle keys list` shows their ids.")
    return KeyInfo(**rows[0])
