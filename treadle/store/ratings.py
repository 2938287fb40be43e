"""The `ratings` table. An answer has one rating at most, which goes with its thread."""

from datetime import datetime, timedelta

from treadle.errors import ThreadNotFoundError
from treadle.state.ratings import Rating, Score
from treadle.store.database import Database
from treadle.store.threads import ThreadInfo

_BATCH = 1000

_COLUMNS = "thread_id, message_id, score, comment, rated_at"
# The thread may have been deleted since it was read, and its id taken again. A run's lease does not hold up this lock.
_PUT = f"""
INSERT INTO ratings (thread_id, message_id, user_id, agent, score, comment)
SELECT id, %(message_id)s, user_id, %(agent)s, %(score)s, %(comment)s FROM threads
WHERE id = %(id)s AND user_id = %(user_id)s AND created_at = %(created_at)s FOR KEY SHARE
ON CONFLICT (thread_id, message_id) DO UPDATE SET
    score = excluded.score, comment = excluded.comment,
    rated_at = CASE
        WHEN (ratings.score, ratings.comment) = (excluded.score, excluded.comment) THEN ratings.rated_at
        ELSE excluded.rated_at
    END
RETURNING {_COLUMNS}
"""


async def put(
    database: Database, thread: ThreadInfo, agent: str, message_id: str, score: Score, comment: str
) -> Rating:
    """Store a rating by the thread's user, in place of any that the answer has. The same one again changes nothing."""
    rating = {"agent": agent, "message_id": message_id, "score": score, "comment": comment}
    rows = await database.fetch(_PUT, vars(thread) | rating)
    if not rows:
        raise ThreadNotFoundError(thread.id)
    return Rating(**rows[0])


async def of_thread(database: Database, thread_id: str, user_id: str) -> list[Rating]:
    """List the ratings in the user's thread, the oldest first."""
    query = f"SELECT {_COLUMNS} FROM ratings WHERE thread_id = %s AND user_id = %s ORDER BY rated_at"
    return [Rating(**row) for row in await database.fetch(query, [thread_id, user_id])]


async def delete(database: Database, thread_id: str, user_id: str, message_id: str) -> None:
    """Delete the rating of an answer in the user's thread, if it has one."""
    await database.fetch(
        "DELETE FROM ratings WHERE thread_id = %s AND user_id = %s AND message_id = %s",
        [thread_id, user_id, message_id],
    )


async def list_rated_since(database: Database, thread_id: str, since: datetime) -> list[str]:
    """List the ids of the thread's answers whose ratings were given or changed since then."""
    query = "SELECT message_id FROM ratings WHERE thread_id = %s AND rated_at >= %s"
    return [row["message_id"] for row in await database.fetch(query, [thread_id, since])]


async def delete_old(database: Database, age: timedelta) -> None:
    """Delete the ratings that have not changed for this long."""
    query = f"""
        DELETE FROM ratings WHERE (thread_id, message_id) IN (
            SELECT thread_id, message_id FROM ratings WHERE rated_at < now() - %s LIMIT {_BATCH} FOR UPDATE SKIP LOCKED
        ) RETURNING 1
    """
    await database.run_in_batches(query, [age], size=_BATCH)
