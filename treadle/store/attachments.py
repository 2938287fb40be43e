"""The `attachments` and `thread_attachments` tables. Every function reaches only one user's files."""

import base64
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from treadle.errors import NotFoundError, UnreadableFileError
from treadle.store import erasures
from treadle.store.connection import Connection
from treadle.store.database import Database

_BATCH = 100
_UNSENT_UNTIL = "now() + interval '1 day'"
_IS_IN_A_THREAD = """EXISTS (
    SELECT FROM thread_attachments AS link WHERE link.user_id = attachments.user_id AND attachment_id = attachments.id
)"""
_STORED_BYTES = "size + coalesce(octet_length(scaled) + octet_length(thumbnail), octet_length(text), 0)"
_INFO_COLUMNS = "id, media_type, size, thumbnail"


@dataclass(frozen=True)
class AttachmentInfo:
    """What a message says of a stored file. Only an image has a `thumbnail`."""

    id: str
    media_type: str
    size: int
    thumbnail: bytes | None


@dataclass(frozen=True)
class Converted:
    """What is made of a file when it arrives: two JPEG copies of an image, or the text of a document."""

    media_type: str
    scaled: bytes | None = None
    thumbnail: bytes | None = None
    text: str | None = None
    has_expired: bool = False
    """Whether its retention period has ended, so that nothing is left of it."""


def _not_found(attachment_id: str) -> NotFoundError:
    return NotFoundError(f"Attachment {attachment_id[:100]!r} was not found. It may have expired.")


def _gone(attachment_id: str) -> UnreadableFileError:
    message = f"You have no attachment {attachment_id[:100]!r}. An unsent one is kept for a day. Upload it again."
    return UnreadableFileError(message, "gone")


async def renew(database: Database, user_id: str, attachment_id: str) -> AttachmentInfo | None:
    """Count a file as just uploaded, and return it. Return None if it is not stored."""
    rows = await database.fetch(
        f"UPDATE attachments SET unsent_until = {_UNSENT_UNTIL} WHERE user_id = %s AND id = %s"
        f" AND data IS NOT NULL RETURNING {_INFO_COLUMNS}",
        [user_id, attachment_id],
    )
    if not rows:
        return None
    return AttachmentInfo(**rows[0])


async def insert(
    database: Database, user_id: str, attachment_id: str, data: bytes, converted: Converted, quota_bytes: int
) -> AttachmentInfo:
    """Store a file, unless the user has been erased since the work began, or has no room for it."""
    began = erasures.work_began.get()
    # A file of a kilobyte can make a copy or a text of megabytes, so those count too.
    parts = (data, converted.scaled, converted.thumbnail, (converted.text or "").encode())
    needed = sum(len(part) for part in parts if part)

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await erasures.check(connection, user_id, began)
            cursor = await connection.execute(
                f"SELECT coalesce(sum({_STORED_BYTES}), 0) AS used FROM attachments WHERE user_id = %s AND id <> %s"
                " AND data IS NOT NULL",
                [user_id, attachment_id],
            )
            [row] = await cursor.fetchall()
            if row["used"] + needed > quota_bytes:
                message = f"A user's attachments may take {quota_bytes // 10**6:,} MB. Delete a thread that has some."
                raise UnreadableFileError(message, "quota")
            await connection.execute(
                f"""
                INSERT INTO attachments (user_id, id, media_type, size, data, scaled, thumbnail, text, unsent_until)
                VALUES (
                    %(user_id)s, %(id)s, %(media_type)s, %(size)s, %(data)b, %(scaled)b, %(thumbnail)b, %(text)s,
                    {_UNSENT_UNTIL}
                ) ON CONFLICT (user_id, id) DO UPDATE SET
                    unsent_until = excluded.unsent_until, data = excluded.data, scaled = excluded.scaled,
                    thumbnail = excluded.thumbnail, text = excluded.text
                """,
                vars(converted) | {"user_id": user_id, "id": attachment_id, "size": len(data), "data": data},
            )

    await database.run(work)
    return AttachmentInfo(attachment_id, converted.media_type, len(data), converted.thumbnail)


async def get_info(database: Database, user_id: str, attachment_id: str) -> AttachmentInfo:
    """Return what a message says of the user's file, or raise."""
    query = f"SELECT {_INFO_COLUMNS} FROM attachments WHERE user_id = %s AND id = %s"
    rows = await database.fetch(query, [user_id, attachment_id])
    if not rows:
        raise _gone(attachment_id)
    return AttachmentInfo(**rows[0])


async def size_of(database: Database, user_id: str, attachment_id: str) -> int:
    """Return the size of the user's file in bytes, or raise."""
    query = "SELECT size FROM attachments WHERE user_id = %s AND id = %s AND data IS NOT NULL"
    rows = await database.fetch(query, [user_id, attachment_id])
    if not rows:
        raise _not_found(attachment_id)
    return int(rows[0]["size"])


async def read(
    database: Database,
    user_id: str,
    attachment_id: str,
    copy: Literal["data", "scaled"],
    start: int = 0,
    length: int = 2**30,
) -> bytes:
    """Return the user's file as it was sent, or its scaled copy, or a part of either. Raise if there is none."""
    rows = await database.fetch(
        f"SELECT substr({copy}, %s::integer, %s::integer) AS part FROM attachments"
        f" WHERE user_id = %s AND id = %s AND {copy} IS NOT NULL",
        [start + 1, length, user_id, attachment_id],
    )
    if not rows:
        raise _not_found(attachment_id)
    part: bytes = rows[0]["part"]
    return part


async def read_for_model(
    database: Database, user_id: str, attachment_ids: list[str], *, image_count: int, text_chars: int
) -> dict[str, Converted]:
    """Return, by id, the start of each document's text, and the scaled copies of the last images in the list."""
    rows = await database.fetch(
        """
        SELECT id, media_type, left(text, %(chars)s) AS text, CASE WHEN count(thumbnail) OVER (
            ORDER BY array_position(%(ids)s, id)
        ) <= %(images)s THEN scaled END AS scaled, data IS NULL AS has_expired
        FROM attachments WHERE user_id = %(user_id)s AND id = ANY(%(ids)s)
        """,
        {"user_id": user_id, "ids": attachment_ids[::-1], "images": image_count, "chars": text_chars},
    )
    return {row.pop("id"): Converted(**row) for row in rows}


async def link(connection: Connection, user_id: str, thread_id: str, attachment_ids: list[str]) -> None:
    """Keep the user's files for as long as their thread. Raise if one is not stored."""
    for attachment_id in sorted(set(attachment_ids)):
        cursor = await connection.execute(
            """
            WITH sent AS (
                UPDATE attachments SET unsent_until = NULL, sent_at = now() WHERE user_id = %s AND id = %s
                RETURNING user_id, id
            ), linked AS (INSERT INTO thread_attachments SELECT %s, user_id, id FROM sent ON CONFLICT DO NOTHING)
            TABLE sent
            """,
            [user_id, attachment_id, thread_id],
        )
        if not cursor.rowcount:
            raise _gone(attachment_id)


async def mark_sent(connection: Connection, user_id: str, attachment_ids: list[str]) -> None:
    """End the day for which files are kept unsent. A retried request uploads them again, and links nothing."""
    if attachment_ids:
        await connection.execute(
            "UPDATE attachments SET unsent_until = now() WHERE user_id = %s AND id = ANY(%s)", [user_id, attachment_ids]
        )


async def copy_links(database: Database, user_id: str, source_id: str, copy_id: str) -> None:
    """Keep a thread's files for as long as its copy too."""
    await database.fetch(
        """
        INSERT INTO thread_attachments SELECT %s, user_id, id FROM attachments WHERE (user_id, id) IN (
            SELECT user_id, attachment_id FROM thread_attachments WHERE thread_id = %s AND user_id = %s
        ) FOR KEY SHARE ON CONFLICT DO NOTHING
        """,
        [copy_id, source_id, user_id],
    )


async def delete_unsent(database: Database) -> None:
    """Delete the files that were uploaded more than a day ago, and that no thread has."""
    await database.fetch(f"DELETE FROM attachments WHERE unsent_until < now() AND NOT {_IS_IN_A_THREAD}")


async def remove_old(database: Database, age: timedelta) -> None:
    """Remove the contents of the files that no message has brought for this long. An open run keeps its thread's."""
    query = f"""
        UPDATE attachments SET data = NULL, scaled = NULL, thumbnail = NULL, text = NULL WHERE (user_id, id) IN (
            SELECT user_id, id FROM attachments
            WHERE data IS NOT NULL AND coalesce(sent_at, created_at) < now() - %s
                AND coalesce(unsent_until < now(), true) AND NOT EXISTS (
                    SELECT FROM thread_attachments AS link JOIN runs USING (thread_id)
                    WHERE link.user_id = attachments.user_id AND attachment_id = attachments.id
                        AND status IN ('pending', 'running')
                )
            LIMIT {_BATCH} FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING 1
    """
    await database.run_in_batches(query, [age], size=_BATCH)


async def export(database: Database, user_id: str | None, thread_id: str | None) -> list[dict[str, Any]]:
    """Return a thread's files as JSON, or with no thread, the user's files that none has."""
    condition = f"NOT {_IS_IN_A_THREAD}"
    if thread_id is not None:
        condition = "id IN (SELECT attachment_id FROM thread_attachments WHERE thread_id = %(thread_id)s)"
    rows = await database.fetch(
        "SELECT id, media_type, size, data IS NULL AS has_expired FROM attachments"
        f" WHERE user_id = %(user_id)s AND {condition} ORDER BY created_at",
        {"user_id": user_id, "thread_id": thread_id},
    )
    for row in rows:
        row["base64"] = None
        if not row["has_expired"]:
            row["base64"] = base64.b64encode(await read(database, str(user_id), row["id"], "data")).decode()
    return rows
