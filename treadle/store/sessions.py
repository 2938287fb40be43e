"""The `sessions` table: sign-ins to the web chat, and the one-time links that open one. Only digests are stored."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from treadle.state.context import Context
from treadle.state.values import check_id
from treadle.store.database import Database
from treadle.store.keys import Identity, digest

PREFIX = "trs_"
LINK_LIFETIME = timedelta(minutes=15)
LIFETIME = timedelta(days=7)
MAX_SESSIONS = 100
"""How many sessions one user may have. One more ends the oldest."""

# Both statements find the session that they have already opened, so that they can be sent twice.
_OPEN_LINK = """
UPDATE sessions SET digest = %(new)s, opened = true, expires_at = now() + %(lifetime)s
WHERE ((digest = %(old)s AND NOT opened) OR digest = %(new)s) AND expires_at > now() RETURNING user_id, expires_at
"""
# This reads `api_keys`, so that the key is checked and the session is opened in one step.
_OPEN_KEY = """
INSERT INTO sessions (digest, user_id, permissions, timezone, key_id, opened, expires_at)
SELECT %(new)s, user_id, permissions, timezone, id, true, now() + %(lifetime)s
FROM api_keys WHERE digest = %(old)s AND revoked_at IS NULL
ON CONFLICT (digest) DO UPDATE SET opened = true RETURNING user_id, expires_at
"""
_DELETE_OLD = """
DELETE FROM sessions WHERE digest IN (
    SELECT digest FROM sessions WHERE digest IN (
        (SELECT digest FROM sessions WHERE user_id = %s AND opened ORDER BY expires_at DESC OFFSET %s)
        UNION SELECT digest FROM sessions WHERE expires_at < now()
    ) FOR UPDATE SKIP LOCKED
)
"""


@dataclass(frozen=True)
class Session:
    """A session that has just been opened, with the token that its client sends from now on."""

    token: str
    user_id: str
    expires_at: datetime


async def create_link(database: Database, caller: Context) -> str:
    """Create a link that signs in as `caller` once, and return its secret."""
    secret = secrets.token_urlsafe(24)
    permissions = sorted(check_id("permission", name) for name in caller.permissions)
    await database.fetch(
        "INSERT INTO sessions (digest, user_id, permissions, timezone, opened, expires_at)"
        " VALUES (%s, %s, %s, %s, false, now() + %s) ON CONFLICT DO NOTHING",
        [digest(secret), caller.user_id, permissions, caller.timezone, LINK_LIFETIME],
    )
    return secret


async def open_with_link(database: Database, secret: str) -> Session | None:
    """Exchange a link for a session. Return None if the link is unknown, used or expired."""
    return await _open(database, _OPEN_LINK, secret)


async def open_with_key(database: Database, key: str) -> Session | None:
    """Exchange an API key for a session. Return None if the key is unknown or revoked."""
    return await _open(database, _OPEN_KEY, key)


async def identify(database: Database, token: str) -> Identity | None:
    """Return the caller of a session, or None if it has ended or its key has been revoked."""
    rows = await database.fetch(
        "SELECT s.user_id, s.permissions, s.timezone, s.key_id"
        " FROM sessions s LEFT JOIN api_keys k ON k.id = s.key_id"
        " WHERE s.digest = %s AND opened AND expires_at > now() AND k.revoked_at IS NULL",
        [digest(token)],
    )
    if not rows:
        return None
    return Identity.from_row(rows[0])


async def close(database: Database, token: str) -> None:
    await database.fetch("DELETE FROM sessions WHERE digest = %s", [digest(token)])


async def _open(database: Database, statement: str, secret: str) -> Session | None:
    token = PREFIX + secrets.token_hex(24)
    rows = await database.fetch(statement, {"new": digest(token), "old": digest(secret), "lifetime": LIFETIME})
    if not rows:
        return None
    await database.fetch(_DELETE_OLD, [rows[0]["user_id"], MAX_SESSIONS])
    return Session(token, **rows[0])
