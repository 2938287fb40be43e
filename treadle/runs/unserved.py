"""Failing the runs of an agent that has no worker."""

import asyncio
import logging
import time

from treadle import loops
from treadle.runs.agents import ServedAgents
from treadle.runs.attempt import RunAttempt
from treadle.runs.event_log import EventLog
from treadle.runs.queue import JobQueue
from treadle.runs.recovery import Recovery
from treadle.runs.repository import RunRepository
from treadle.runs.run import Run
from treadle.store import first_agent

log = logging.getLogger("treadle.runs")

_LONGEST_INTERVAL_SECONDS = 5


class UnservedRuns:
    """Gives up the runs whose agent has had no living worker for `timeout_seconds`. Every process does this.

    A process that has the agent also puts their messages in their threads. Otherwise the jobs stay queued, and the
    first process that has it does so.
    """

    def __init__(
        self,
        agents: ServedAgents,
        repository: RunRepository,
        queue: JobQueue,
        event_log: EventLog,
        timeout_seconds: float,
    ) -> None:
        self._agents = agents
        self._repository = repository
        self._queue = queue
        self._event_log = event_log
        self._timeout_seconds = timeout_seconds
        self._recovery = Recovery(agents.database, repository, queue, follows_outage=lambda: True)

    async def watch(self) -> None:
        """Look for such runs regularly, until cancelled."""
        database = self._agents.database
        unserved_since: dict[str | None, float] = {}
        while True:
            await asyncio.sleep(min(self._timeout_seconds / 5, _LONGEST_INTERVAL_SECONDS))
            agents = await self._queue.list_unserved_agents(self._agents.shortest_lease_seconds)
            now = time.monotonic()
            unserved_since = {agent: unserved_since.get(agent, now) for agent in agents}
            for agent, since in unserved_since.items():
                # No worker can show that it is alive during an outage, so the time starts again after one.
                waited = now - max(since, database.outage_ended_at)
                if waited > self._timeout_seconds and not database.in_outage:
                    await self._give_up(agent)

    async def _give_up(self, agent: str | None) -> None:
        name = agent or await first_agent.find(self._agents.database)
        error = {
            "error": "NoWorkerError",
            "message": f"The agent {name!r} had no worker for {self._timeout_seconds:g} s, so the run was given up. "
            "Its message is kept.",
        }
        count = await self._repository.give_up_runs_of(agent, self._timeout_seconds, error)
        if count:
            log.error("The agent %r has no worker, so %d of its runs were given up. Start one.", name, count)
        if name not in self._agents.names:
            return
        blocked_threads = set()
        for run in await self._repository.list_open_runs_of(agent):
            if run.thread_id in blocked_threads:
                continue
            if run.cancel is None or not await self._close(run):
                blocked_threads.add(run.thread_id)  # A later message must not overtake this one.

    async def _close(self, run: Run) -> bool:
        """Do what a worker does with a cancelled run, which executes none of it. Return whether the run is closed."""
        assert run.job_id is not None
        started = await self._repository.start_run(run.id, run.job_id)
        if started is None:
            return False
        agent = self._agents.get(started.agent)
        attempt = RunAttempt(
            started,
            host=agent.host,
            hosted=agent.hosted,
            repository=self._repository,
            event_log=self._event_log,
            recovery=self._recovery,
            tool_loop=loops.tool_loop(),
            group_approvals=False,
        )
        if await attempt.execute() is None:
            return False
        await self._queue.delete_jobs([run.job_id])
        return True
