"""Storing a message that the library's user wants sent later."""

from datetime import timedelta

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from treadle.deferred import owners
from treadle.errors import InvalidInputError
from treadle.host.adapter import HostedGraph
from treadle.host.execution import Invocation
from treadle.host.host import Host
from treadle.host.owner import StoredOwner
from treadle.state import times
from treadle.state.messages import new_id
from treadle.state.scheduled import Scheduled
from treadle.state.values import to_json
from treadle.store import erasures, threads, timers
from treadle.store.connection import Connection
from treadle.store.timers import Timer

_CLOCK_SLACK = timedelta(minutes=1)


async def schedule(host: Host, hosted: HostedGraph, invocation: Invocation, text: str, at: object) -> Scheduled:
    """Store an invocation for a worker to make at that time. The thread is created if there is none."""
    caller = invocation.caller
    thread_id = invocation.thread_id
    if not isinstance(invocation.input, dict):
        raise InvalidInputError("Only new input can be scheduled, and not a Command.")
    now = await timers.read_clock(host.database)
    due_at = times.to_moment(at, caller.timezone, now)
    if due_at < now - _CLOCK_SLACK:
        raise InvalidInputError(f"{due_at.isoformat()} is in the past. A time with no zone is in {caller.timezone}.")
    owner = StoredOwner.of(invocation)
    owners.check_lasts_until(host, hosted, owner, due_at)
    timers.check_size(invocation.input)
    _, stored_input = JsonPlusSerializer().dumps_typed(invocation.input)
    data = {"text": text, "timezone": caller.timezone, "input": to_json(invocation.input)}
    timer = Timer(
        "message", new_id(), caller.user_id, thread_id, hosted.name, due_at, data, owner.dumps(), stored_input
    )

    async def work(connection: Connection) -> Timer:
        async with connection.transaction():
            await threads.create_if_missing(
                connection, thread_id, caller.user_id, {}, None, agent=hosted.name, temporary=False
            )
            await threads.lock_for_timer(connection, thread_id, caller.user_id, agent=hosted.name)
            return await timers.add(connection, timer, host.limits.schedules)

    with erasures.fenced():
        return (await host.database.run(work)).to_scheduled()
