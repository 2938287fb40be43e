"""Sessions of the web chat, and the one-time links that open one. Only digests are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from treadle.state.context import Context
from treadle.state.values import check_id
from treadle.store.database import Database

PREFIX = "trs_"
LINK_LIFETIME = timedelta(minutes=15)
LIFETIME = timedelta(days=7)
MAX_SESSIONS = 100
"""For one user. One more ends the oldest."""

_OPEN_LINK = """
UPDATE sessions SET digest = %(new)s, opened = true, expires_at = now() + %(lifetime)s
WHERE digest = %(given)s AND NOT opened AND expires_at > now() RETURNING user_id, expires_at
"""
_OPEN_KEY = """
INSERT INTO sessions (digest, user_id, permissions, timezone, key_id, opened, expires_at)
SELECT %(new)s, user_id, permissions, timezone, id, true, now() + %(lifetime)s
FROM api_keys WHERE digest = %(given)s AND revoked_at IS NULL
ON CONFLICT DO NOTHING RETURNING user_id, expires_at
"""
_SWEEP = """
DELETE FROM sessions WHERE digest IN (
    SELECT digest FROM sessions WHERE digest IN (
        (SELECT digest FROM sessions WHERE user_id = %s AND opened ORDER BY expires_at DESC OFFSET %s)
        UNION SELECT digest FROM sessions WHERE expires_at < now()
    ) FOR UPDATE SKIP LOCKED
)
"""


@dataclass(frozen=True)
class Session:
    token: str
    user_id: str
    expires_at: datetime


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


async def create_link(database: Database, caller: Context) -> str:
    """The secret of a link that signs in as `caller`, once."""
    secret = secrets.token_urlsafe(24)
    permissions = sorted(check_id("permission", name) for name in caller.permissions)
    await database.fetch(
        "INSERT INTO sessions (digest, user_id, permissions, timezone, opened, expires_at)"
        " VALUES (%s, %s, %s, %s, false, now() + %s) ON CONFLICT DO NOTHING",
        [_digest(secret), caller.user_id, permissions, caller.timezone, LINK_LIFETIME],
    )
    return secret


async def open_with_link(database: Database, secret: str) -> Session | None:
    return await _open(database, _OPEN_LINK, secret)


async def open_with_key(database: Database, key: str) -> Session | None:
    return await _open(database, _OPEN_KEY, key)


async def identify(database: Database, token: str) -> Context | None:
    rows = await database.fetch(
        "SELECT s.user_id, s.permissions, s.timezone FROM sessions s LEFT JOIN api_keys k ON k.id = s.key_id"
        " WHERE s.digest = %s AND opened AND expires_at > now() AND k.revoked_at IS NULL",
        [_digest(token)],
    )
    return Context(**rows[0]) if rows else None


async def close(database: Database, token: str) -> None:
    await database.fetch("DELETE FROM sessions WHERE digest = %s", [_digest(token)])


async def _open(database: Database, statement: str, given: str) -> Session | None:
    token = PREFIX + secrets.token_hex(24)
    rows = await database.fetch(statement, {"new": _digest(token), "given": _digest(given), "lifetime": LIFETIME})
    if not rows:
        return None
    await database.fetch(_SWEEP, [rows[0]["user_id"], MAX_SESSIONS])
    return Session(token, **rows[0])
