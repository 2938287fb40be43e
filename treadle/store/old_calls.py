"""Which calls are old enough to lose their arguments, and have no more use for them.

Each table's own module does the removing. A call keeps its row and its key, so it still never runs twice.
"""

from datetime import UTC, datetime, timedelta
from functools import partial

from treadle.store import approvals, ledger, sagas, threads, webhooks
from treadle.store.connection import Connection
from treadle.store.database import Database

_BATCH = 500

_OF_ITS_THREAD = "threads.id = call.thread_id AND threads.user_id = call.user_id"
_OPEN_APPROVAL = "SELECT FROM approvals WHERE thread_id = threads.id AND is_open"
# An open question may quote any earlier call of its thread. Paused code runs again when it is answered, and needs
# the results of the calls that it has made. So a thread's calls do not age while it waits for an answer.
_THREAD_NEEDS_IT = f"""EXISTS (
    SELECT FROM threads WHERE {_OF_ITS_THREAD} AND (
        {threads.STATUS} = 'busy'
        OR EXISTS ({_OPEN_APPROVAL} AND expires_at >= now())
        OR (status = 'interrupted' AND NOT EXISTS ({_OPEN_APPROVAL}) AND call.began_at >= updated_at - %(age)s)
    )
)"""
_HAS_WORK_LEFT = """(
    EXISTS (SELECT FROM schedules WHERE kind IN ('background', 'effect', 'saga', 'undo') AND subject = call.key::text)
    OR EXISTS (SELECT FROM approvals JOIN schedules ON kind = 'review' AND subject = id WHERE key = call.key)
)"""
# An undo that has failed waits on the desk until a person settles it.
_IS_OPEN = "(outcome IN ('running', 'unknown') OR (undo_of IS NOT NULL AND outcome = 'failed' AND settled_by IS NULL))"

_IN_LEDGER = f"""
SELECT key::text, thread_id, began_at FROM (SELECT *, started_at AS began_at FROM ledger) AS call
WHERE args_removed_at IS NULL AND began_at >= %(after)s AND began_at < now() - %(age)s
    AND NOT {_IS_OPEN} AND coalesce(finished_at < now() - %(age)s, true)
    AND NOT (can_undo AND outcome = 'succeeded')
    AND NOT EXISTS (SELECT FROM ledger WHERE key = call.undo_of AND can_undo)
    AND NOT EXISTS (SELECT FROM ledger WHERE undo_of = call.key AND {_IS_OPEN})
    AND NOT EXISTS (
        SELECT FROM nested_calls AS nested JOIN ledger AS around ON around.key IN (parent_key, task_key)
        WHERE nested.key = call.key AND around.outcome IN ('running', 'unknown')
    )
    AND NOT EXISTS (SELECT FROM sagas WHERE key = ANY(call.saga_keys) AND status <> 'ended')
    AND NOT {_HAS_WORK_LEFT} AND NOT {_THREAD_NEEDS_IT}
ORDER BY began_at LIMIT {_BATCH} FOR NO KEY UPDATE SKIP LOCKED
"""
# An approved call that has paused is not in the ledger, and goes on with the arguments that were approved.
_ONLY_ASKED = f"""
SELECT key::text, thread_id, began_at FROM (SELECT *, asked_at AS began_at FROM approvals) AS call
WHERE args_removed_at IS NULL AND NOT is_in_ledger AND began_at >= %(after)s AND began_at < now() - %(age)s
    AND NOT EXISTS (SELECT FROM ledger WHERE key = call.key)
    AND CASE
        WHEN is_open THEN expires_at < now()
        WHEN status = 'approved' THEN NOT EXISTS (SELECT FROM threads WHERE {_OF_ITS_THREAD} AND created_at <= began_at)
        ELSE true
    END
    AND NOT {_HAS_WORK_LEFT} AND NOT {_THREAD_NEEDS_IT}
ORDER BY began_at LIMIT {_BATCH} FOR NO KEY UPDATE SKIP LOCKED
"""


async def remove_arguments(database: Database, age: timedelta) -> None:
    """Remove the arguments, previews, results and notes of the calls that ended longer ago than `age`."""
    for query in (_IN_LEDGER, _ONLY_ASKED):
        after: datetime | None = datetime.fromtimestamp(0, UTC)
        while after:
            after = await database.run(partial(_remove_batch, query=query, age=age, after=after))
    await sagas.remove_old_failures(database, age)


async def _remove_batch(connection: Connection, query: str, age: timedelta, after: datetime) -> datetime | None:
    """Return the time at which the next batch begins, or None if this was the last."""
    async with connection.transaction():
        await connection.execute("SET LOCAL jit = off")  # Compiling the many conditions takes longer than a batch.
        cursor = await connection.execute(query, {"age": age, "after": after})
        calls = await cursor.fetchall()
        if calls:
            keys = [call["key"] for call in calls]
            await ledger.remove_arguments(connection, keys)
            await approvals.remove_arguments(connection, keys)
            await webhooks.remove_arguments(connection, [call["thread_id"] for call in calls], keys)
    if len(calls) < _BATCH:
        return None
    last: datetime = calls[-1]["began_at"]
    return last
