"""Runs with `after_seconds`. One is pending with no job, beside a timer that gives it one when it is due."""

from collections.abc import Collection
from datetime import timedelta
from uuid import UUID

from treadle.deferred import owners
from treadle.errors import InvalidInputError
from treadle.host.owner import StoredOwner
from treadle.runs import validation
from treadle.runs.agents import ServedAgents
from treadle.runs.repository import RunRepository
from treadle.runs.run import CancelAction, GraphOptions, Run
from treadle.runs.validation import CheckedRun
from treadle.state.values import to_json
from treadle.store import attachments, schedules, threads, timers
from treadle.store.connection import Connection
from treadle.store.timers import Timer


async def store(
    connection: Connection, agents: ServedAgents, repository: RunRepository, user_id: str, run_id: UUID, run: CheckedRun
) -> Run:
    """Store a delayed run and its timer, in the caller's transaction."""
    options = run.options
    agent = agents.get(options.agent)
    given = run.request.input
    names_checkpoint = options.checkpoint_id or options.expected_checkpoint_id is not None
    if names_checkpoint or not validation.can_begin_thread(given):
        raise InvalidInputError(
            "after_seconds needs new input. A run that answers, goes on with a turn or names a checkpoint cannot be "
            "delayed, since the thread may move on meanwhile."
        )
    timers.check_size(given)
    now = await timers.read_clock(connection)
    delay = timedelta(seconds=options.after_seconds)
    owner = StoredOwner(run.request.context, now, options.key_id, options.assistant_id)
    owners.check_lasts_until(agent.host, agent.hosted, owner, now + delay)

    await threads.lock_for_timer(connection, run.thread_id, user_id, agent=agent.name, served=agents.names)
    data = {"input": to_json(given), "strategy": options.strategy}
    timer = Timer("run", str(run_id), user_id, run.thread_id, agent.name, now + delay, data, owner.dumps())
    await timers.add(connection, timer, agent.host.limits.schedules)
    await threads.keep_temporary(connection, run.thread_id, delay)
    await attachments.link(connection, user_id, run.thread_id, run.attachment_ids)
    return await repository.insert_run(
        connection,
        run_id=run_id,
        thread_id=run.thread_id,
        user_id=user_id,
        agent=agent.name,
        job_id=None,
        request=run.request,
        options=options,
        graph_options=run.graph_options or GraphOptions(),
        timer_id=timer.id,
    )


async def cancel(
    agents: ServedAgents,
    repository: RunRepository,
    user_id: str,
    action: CancelAction,
    thread_id: str | None,
    run_ids: Collection[UUID] | None,
) -> int:
    """Cancel the user's waiting runs that match, and return how many there were. Their input is dropped."""
    waiting = [
        run
        for run in await repository.list_delayed(user_id, agents.names)
        if thread_id in (None, run.thread_id) and (run_ids is None or run.id in run_ids)
    ]
    cancelled: set[UUID] = set()

    async def work(connection: Connection) -> None:
        for run in waiting:
            async with connection.transaction():
                await schedules.lock_thread(connection, run.thread_id, user_id)
                await schedules.finish(connection, "run", str(run.id))
                if await repository.end_delayed(connection, run.id, cancel=action):
                    cancelled.add(run.id)

    if waiting:
        await agents.database.run(work)
    return len(cancelled)
