"""What a run has already done to its thread: going on from there, or undoing it."""

from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from treadle.host.checkpoints import at_latest
from treadle.host.execution import Execution
from treadle.runs.records import Record
from treadle.store import audit
from treadle.store.connection import Connection

# A repair that closes the turn before carries the run's id too, and is no part of the run.
_ITS_OWN = "metadata->>'run_id' = %(run)s AND metadata->>'source' <> 'update'"


class SupersededError(Exception):
    """Between two attempts, a caller outside the queue went on with the thread."""


async def progress(run: Execution, record: Record) -> tuple[bool, bool]:
    """Whether the run has stored a checkpoint, and whether the thread's last one is its."""
    [row] = await run.database.fetch(
        f"""
        SELECT max(checkpoint_id) FILTER (WHERE {_ITS_OWN}) AS its, max(checkpoint_id) AS last
        FROM checkpoints WHERE thread_id = %(thread)s AND checkpoint_ns = ''
        """,
        {"thread": record.thread_id, "run": str(record.id)},
    )
    return row["its"] is not None, row["its"] is not None and row["its"] == row["last"]


async def remainder(run: Execution, record: Record, given: Any, config: RunnableConfig) -> tuple[Any, RunnableConfig]:
    """The input and config that finish what an earlier attempt began."""
    begun, is_last = await progress(run, record)
    if begun and not is_last:
        raise SupersededError
    if begun:
        return None, at_latest(config)
    if isinstance(given, Command) and given.resume:
        # A call may have finished with no checkpoint after it yet, and then its answer is spent.
        pending = {interrupt.id for interrupt in (await run.graph.aget_state(config)).interrupts}
        unspent = {key: answer for key, answer in given.resume.items() if key in pending}
        return (replace(given, resume=unspent), config) if unspent else (None, at_latest(config))
    return given, config


async def roll_back(run: Execution, record: Record) -> bool:
    """Remove the run's checkpoints. False, and nothing is removed, if that would hide an effect."""
    begun, is_last = await progress(run, record)
    entries = await audit.search(run.database, user_id=record.user_id, thread_id=record.thread_id)
    since = [entry for entry in entries if record.started_at and entry.started_at >= record.started_at]
    if (begun and not is_last) or any(entry.outcome in ("succeeded", "unknown", "running") for entry in since):
        return False

    async def work(connection: Connection) -> None:
        params = {"thread": record.thread_id, "run": str(record.id), "lease": run.lease.token}
        async with connection.transaction():
            await connection.execute("SELECT hold_lease(%(lease)s)", params)
            await connection.execute(
                f"""
                WITH gone AS (
                    DELETE FROM checkpoints WHERE thread_id = %(thread)s AND {_ITS_OWN} RETURNING checkpoint_id
                )
                DELETE FROM checkpoint_writes WHERE thread_id = %(thread)s AND checkpoint_id IN (TABLE gone)
                """,
                params,
            )
            await connection.execute(
                """
                DELETE FROM checkpoint_blobs WHERE thread_id = %(thread)s AND (channel, version) NOT IN (
                    SELECT key, value FROM checkpoints, jsonb_each_text(checkpoint->'channel_versions')
                    WHERE thread_id = %(thread)s
                )
                """,
                params,
            )

    if begun:
        await run.lease.finish(run.database.run(work))
    return True
