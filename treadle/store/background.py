"""The end of a background call. Such a call has a schedule from when it is queued until its thread has been told."""

from dataclasses import replace

from treadle.errors import ConflictError, NotFoundError
from treadle.store import outcomes, sagas, schedules, threads
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.outcomes import EffectRecord

MAX_PER_USER = 20
"""How many background calls one user may have at once."""


async def cancel(database: Database, thread_id: str, user_id: str, key: str) -> None:
    """Stop a background call of the user's thread. An effect that has begun then has an unknown outcome."""
    record = await outcomes.find(database, key)
    if record is None or (record.thread_id, record.user_id) != (thread_id, user_id):
        raise NotFoundError(f"The thread has no call {key}.")
    if await schedules.find(database, "background", key) is None:
        if record.settled_by == user_id:
            return  # It was cancelled before.
        raise ConflictError(f"{record.tool} is not running in the background, so it cannot be cancelled.")

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await end(connection, key, "The user cancelled it.", cancelled_by=user_id)

    await threads.delete_background(database, thread_id, key)  # A transactional tool would keep its row locked.
    await database.run(work)
    await threads.delete_background(database, thread_id, key)  # A worker may have begun it in between.


async def end(connection: Connection, key: str, cause: str, *, cancelled_by: str | None = None) -> None:
    """End a call whose job will not report it, and tell its thread what the ledger knows."""
    record = await outcomes.lock(connection, key)
    schedule = await schedules.finish(connection, "background", key)
    if schedule is None:
        return
    await sagas.abandon_in_background(connection, record.thread_id, key)
    if record.stage == "waiting":
        return  # Its tool has returned, and its result will be settled.
    outcome: str = record.outcome
    text = outcomes.describe_finding(record.tool, record.outcome, record.value)
    if record.is_open and _may_have_had_effect(record):
        await outcomes.mark_unknown(connection, record, keeps_reconciling=True)
        outcome = "unknown"
        text = f"{cause} It had begun, and may or may not have taken effect. The reference is {key}."
    elif record.is_open:
        await outcomes.mark_stopped(connection, record, cause, cancelled_by)
        outcome = "cancelled" if cancelled_by else "failed"
        text = f"It did not finish. {cause}"
    if outcome != "succeeded":
        text = "\n".join([text, *map(_describe_step, await outcomes.list_within(connection, record))])
    with_owner = replace(record, owner=schedule.owner)
    await outcomes.add_update(connection, with_owner, outcome, text, wants_reply=outcome != "cancelled")


def _describe_step(step: EffectRecord) -> str:
    state = "Already done" if step.outcome == "succeeded" else "Already started, outcome unknown"
    if step.is_being_undone:
        state += ", and to be undone"
    return f"{state}: {step.as_text}"


def _may_have_had_effect(record: EffectRecord) -> bool:
    """Return whether the call is an effect that has begun. A transactional tool's row stays queued until it commits."""
    return record.origin.is_effect and record.stage != "queued"
