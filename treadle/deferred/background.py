"""Running a background call. It holds a temporary thread of its own, and so has a run like any other."""

import asyncio
import contextlib
from dataclasses import replace
from typing import Any

from treadle import private
from treadle.deferred import endings
from treadle.errors import DatabaseError
from treadle.events import Progress
from treadle.graph import deferred_call
from treadle.host.adapter import HostedGraph
from treadle.host.execution import DeferredCall, Invocation
from treadle.host.host import Host
from treadle.state.values import clean
from treadle.store import background, ledger, outcomes, schedules
from treadle.store.connection import Connection
from treadle.store.database import Database

_PROGRESS_SECONDS = 0.5
_PROGRESS_CHARS = 500


async def run(host: Host, hosted: HostedGraph, key: str, invocation: Invocation) -> None:
    """Make the call, and tell its thread. The invocation names the temporary thread."""
    database = host.database
    schedule = await schedules.find(database, "background", key)
    record = await outcomes.find(database, key)
    entry = await ledger.find(database, key)
    if schedule is None or record is None or entry is None:
        return
    origin = record.origin
    call = DeferredCall(
        key=key,
        tool=record.tool,
        given=schedule.data["given"],
        call_id=origin.call_id,
        message_id=entry.message_id,
        is_nested=origin.is_nested,
        tool_reference=origin.tool_reference,
        is_background=True,
    )
    config = private.with_configurable(invocation.config, {"thread_id": record.thread_id})
    invocation = replace(invocation, config=config, lease_thread_id=invocation.thread_id)

    progress = _ProgressWriter(database, key)
    async with host.hold_for(hosted, invocation) as (execution, config):
        writing = asyncio.create_task(progress.write_forever())
        try:
            output = await deferred_call.execute(hosted, execution, config, call, progress.note)
        finally:
            writing.cancel()

        async def report(connection: Connection) -> None:
            async with connection.transaction():
                current = await outcomes.lock(connection, key)
                if current.outcome == "running" and current.stage != "waiting":
                    await background.end(connection, key, str(output.message.text))
                elif await schedules.finish(connection, "background", key):
                    if current.outcome == "unknown":
                        await outcomes.mark_unknown(connection, current, keeps_reconciling=True)
                    ending = endings.of_call(current, output)
                    with_owner = replace(current, owner=schedule.owner)
                    await outcomes.add_update(
                        connection,
                        with_owner,
                        ending.outcome,
                        ending.text,
                        artifact=ending.artifact,
                        writes=ending.writes,
                    )

        await execution.lease.finish(database.run(report))


async def give_up(database: Database, key: str, cause: str) -> None:
    """End a call that may not be made."""

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await background.end(connection, key, cause)

    await database.run(work)


class _ProgressWriter:
    """Stores a call's latest progress, where any process can read it."""

    def __init__(self, database: Database, key: str) -> None:
        self._database = database
        self._key = key
        self._latest: dict[str, Any] | None = None

    def note(self, chunk: tuple[str, Any]) -> None:
        mode, data = chunk
        if mode == "custom":
            progress = Progress("", "", data)
            message = clean(progress.message[:_PROGRESS_CHARS])
            self._latest = {"message": message, "done": progress.done, "total": progress.total}

    async def write_forever(self) -> None:
        stored = None
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            latest = self._latest
            if latest != stored:
                with contextlib.suppress(DatabaseError):
                    await schedules.add_data(self._database, "background", self._key, {"progress": clean(latest)})
                    stored = latest
