"""The run service, through which every durable run is submitted, followed and cancelled."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from langgraph.types import Command

from treadle import loops
from treadle.agent import Agent
from treadle.deferred import deciding
from treadle.deferred.deciding import Decider
from treadle.errors import ConflictError, DatabaseError, InvalidInputError, NotFoundError
from treadle.runs import delays, notifications, validation
from treadle.runs.acceptor import RunAcceptor
from treadle.runs.agents import ServedAgents
from treadle.runs.embedding_jobs import EmbeddingJobs
from treadle.runs.event_log import SKIP_ALL_EVENTS, EventLog, EventReader
from treadle.runs.firing import Firing
from treadle.runs.health import BackgroundTask, Health
from treadle.runs.metrics import Metrics
from treadle.runs.namesakes import Namesakes
from treadle.runs.queue import JOB_ADDED, SIDE_JOB_ADDED, JobQueue
from treadle.runs.repository import RunRepository
from treadle.runs.run import OPEN_STATUSES, CancelAction, DirectCall, Run, RunOptions, RunStatus, Submission
from treadle.runs.scheduler import Scheduler
from treadle.runs.side_jobs import SideTask
from treadle.runs.stall_monitor import StallMonitor
from treadle.runs.thread_watcher import ThreadWatcher
from treadle.runs.unserved import UnservedRuns
from treadle.runs.validation import CheckedRun
from treadle.runs.webhooks.sender import WebhookSender
from treadle.runs.webhooks.targets import Targets
from treadle.runs.worker import Worker
from treadle.settings import ServiceSettings
from treadle.state.context import Context
from treadle.state.turn import Pending
from treadle.store import first_agent, threads
from treadle.store.schedules import SCHEDULE_DUE
from treadle.tracing import provider as trace_provider

_STORING_SECONDS = 15.0
_STORING_POLL_SECONDS = 0.1


class RunService:
    """Accepts runs of its agents, and streams and cancels them. With `worker`, this process also executes them.

    Its methods may be called from any loop.
    """

    def __init__(
        self, agents: Agent | Sequence[Agent], settings: ServiceSettings, metrics: Metrics, *, worker: bool = True
    ) -> None:
        self.agents = ServedAgents(agents, settings)
        self._database = self.agents.database
        self._database.indexes.embeds_later = True
        self._settings = settings
        self._metrics = metrics
        self._repository = RunRepository(self._database)
        self._queue = JobQueue(self.agents, settings.concurrency)
        self._event_log = EventLog(self._database)
        self.webhook_targets = Targets(settings)
        self.thread_watcher = ThreadWatcher(self._database)
        self._has_worker = worker
        self._has_claimed = False
        self._tool_loop = loops.tool_loop()
        self._worker: Worker | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self.health = Health(metrics)
        """Supervises the background tasks, and knows which parts of this process are failing."""
        self.health.add_check("database", self._database.check)
        self.stopping = False
        """True from the moment that `stop` is called."""
        self.stopped = False
        """True once `stop` has finished. Readers of events should then go to another process."""

    # Submitting

    @property
    def _acceptor(self) -> RunAcceptor:
        """It is made for each use, since each start of a worker replaces the queue."""
        return RunAcceptor(self.agents, self._repository, self._queue, self._settings)

    async def submit(
        self,
        caller: Context,
        thread_id: str,
        options: RunOptions,
        *,
        input: Any = None,
        command: Command[Any] | None = None,
        direct_call: DirectCall | None = None,
    ) -> Run:
        """Validate a run and accept it. Once this returns, the run survives any crash."""
        [run] = await self.submit_batch(caller, [Submission(thread_id, options, input, command, direct_call)])
        return run

    async def submit_batch(self, caller: Context, submissions: Sequence[Submission]) -> list[Run]:
        """Validate runs, and accept all of them or none. Those of a batch of several must be on different threads."""
        await self._claim_unnamed()
        checked = [await self._check(caller, submission) for submission in submissions]
        return await self._acceptor.accept(caller.user_id, checked)

    async def _check(self, caller: Context, submission: Submission) -> CheckedRun | Run:
        """Return a valid run, or the original of a retry that is no longer valid."""
        options = replace(submission.options, agent=self.agents.get(submission.options.agent).name)
        try:
            return await validation.check_run(
                self.agents, caller, replace(submission, options=options), self._tool_loop
            )
        except (InvalidInputError, NotFoundError):
            # A retried answer is no longer pending, and must not be refused for that. Its first copy may have
            # been accepted at any moment until now, so the key is looked up after the checks.
            original = await self._acceptor.find_original(caller.user_id, options)
            if original is None:
                raise
            return original

    async def check_for_cron(self, caller: Context, submission: Submission) -> CheckedRun:
        """Validate the run that a cron would make. Nothing is stored."""
        await self._claim_unnamed()
        given = self.agents.get(submission.options.agent).clients.check_input(submission.input)
        if submission.command or given is None:
            raise InvalidInputError('A cron needs input, as in {"messages": ["Check my orders"]}.')
        checked = await validation.check_run(self.agents, caller, submission, self._tool_loop)
        if checked.attachment_ids:
            raise InvalidInputError("A cron's input cannot have attachments.")
        return checked

    async def preview_edit(
        self, caller: Context, thread_id: str, approval_id: str, args: dict[str, Any], timezone: str | None
    ) -> Pending:
        """Return a pending call as it would be with these arguments. Nothing is decided, and nothing runs."""
        thread = await threads.get_details(self._database, thread_id, caller.user_id, agent=self.agents.names)
        agent = self.agents.get(thread.agent)
        caller = agent.hosted.adapter.check_caller(validation.caller_fields_for(agent, caller, timezone))
        return await agent.host.preview_edit(agent.hosted, caller, thread_id, approval_id, args, self._tool_loop)

    async def find_decider(self, approver: Context, request_id: str) -> Decider:
        """Return what decides a request for review, if it is this person's to decide."""
        review = await deciding.find_for_approver(self._database, self.agents.names, request_id, approver)
        agent = self.agents.get(review.agent or self.agents.heir)
        return Decider(agent.host, agent.hosted, review, approver, self._tool_loop)

    # Following

    async def events(self, run: Run, *, after: int = 0) -> EventReader:
        """Subscribe to the run's events after that id. Pass the reader to `unsubscribe` when done."""
        # A run that has not started has no stored events, so its reader begins without a query.
        check_table = run.attempts > 0 or run.ended
        return await loops.acall(self._event_log.subscribe(run, after, check_table=check_table))

    async def unsubscribe(self, reader: EventReader) -> None:
        """End a subscription that `events` began."""
        await loops.acall(self._event_log.unsubscribe(reader))

    async def wait(self, run: Run) -> None:
        """Wait until the run has ended or been deleted, or this service has stopped."""
        reader = await loops.acall(self._event_log.subscribe(run, SKIP_ALL_EVENTS))
        try:
            while not (reader.ended or self.stopped):
                await reader.read()
        finally:
            await self.unsubscribe(reader)

    async def find_open_since(self, user_id: str, thread_id: str) -> datetime:
        """Return the time from which `find_next` gives the thread's open runs, and all later ones."""
        return await self._repository.find_open_since(thread_id, user_id)

    async def find_next(self, user_id: str, thread_id: str, since: datetime) -> Run | None:
        """Return the first run of the user's thread that was accepted at that time or later."""
        return await self._repository.find_first_since(thread_id, user_id, since)

    # Reading, cancelling and deleting

    async def get(self, user_id: str, thread_id: str, run_id: UUID) -> Run:
        """Return a run of the user's thread, or raise."""
        await self._claim_unnamed()
        run = await self._repository.find_run(run_id)
        if run is None or run.user_id != user_id or run.thread_id != thread_id or run.agent not in self.agents.names:
            raise NotFoundError(f"Run {run_id} was not found.")
        return run

    async def search(
        self, user_id: str, thread_id: str, *, status: str | None, limit: int, offset: int
    ) -> AsyncIterator[Run]:
        """Yield the runs of the user's thread, the newest first."""
        await self._claim_unnamed()
        async for run in self._repository.list_runs(thread_id, user_id, status, limit, offset):
            if run.agent in self.agents.names:
                yield run

    async def cancel(
        self,
        user_id: str,
        action: CancelAction,
        *,
        thread_id: str | None = None,
        run_ids: list[UUID] | None = None,
        statuses: Collection[RunStatus] = OPEN_STATUSES,
    ) -> int:
        """Ask the user's open runs that match to stop, and return how many there were."""
        delayed = 0
        if "pending" in statuses:  # These go first, so that one that is queued meanwhile is found below.
            delayed = await delays.cancel(self.agents, self._repository, user_id, action, thread_id, run_ids)
        return delayed + await self._repository.cancel_runs(
            user_id, action, agents=self.agents.names, thread_id=thread_id, run_ids=run_ids, statuses=statuses
        )

    async def list_threads_with_runs(self, user_id: str) -> set[str]:
        """Return the ids of the user's threads that have a run that can be cancelled."""
        return await self._repository.list_threads_with_runs(user_id)

    async def wait_for_stored_messages(self, user_id: str, thread_id: str) -> None:
        """Wait briefly until the thread has the message of a run that was cancelled while it was queued.

        Such a run is over for its client before its job has stored that. A client that read the thread meanwhile, and
        went on from that checkpoint, would leave the message on another branch.
        """
        while await self._repository.is_storing_message(thread_id, user_id, within_seconds=_STORING_SECONDS):
            await asyncio.sleep(_STORING_POLL_SECONDS)

    async def delete(self, run: Run) -> None:
        """Delete a finished run and its events. Its messages stay in the thread."""
        if run.job_id is not None or not run.ended:
            raise ConflictError(f"Run {run.id} has not finished. Cancel it, and wait for that, first.")
        await self._repository.delete_run(run.id)

    # Starting and stopping

    @property
    def started(self) -> bool:
        """Whether `start` has been called. It stays true after `stop`."""
        return bool(self._tasks) or self.stopping

    async def start(self, tool_loop: asyncio.AbstractEventLoop) -> None:
        """Start the background tasks, unless they are running. The database need not be up, since each waits for it."""
        trace_provider.get_tracer()  # The log says now if tracing cannot work, and no run waits for its imports.
        await self._database.check_pooler()
        await loops.acall(self._start(tool_loop))

    async def _start(self, tool_loop: asyncio.AbstractEventLoop) -> None:
        if self._tasks:
            return
        self._tool_loop = tool_loop
        self.stopping = False
        self.stopped = False
        handlers: dict[str, Callable[[str], None]] = {notifications.RUN_CHANGED: self._event_log.handle_notification}
        tasks: dict[str, BackgroundTask] = {"notifications": lambda: notifications.listen(self._database, handlers)}
        tasks["thread watcher"] = self.thread_watcher.poll_forever
        webhooks = WebhookSender(self.agents, self.webhook_targets, self._metrics)
        if webhooks.side_tasks:
            tasks["webhooks"] = webhooks.watch
        side_tasks = list(webhooks.side_tasks)
        for index in self._database.indexes:
            embedding = EmbeddingJobs(self._database, index, self.agents.shortest_lease_seconds)
            tasks[f"embedding of {index.kind}"] = embedding.watch
            side_tasks.append(embedding.side_task)
        if self._has_worker:
            self._add_worker(tool_loop, side_tasks, handlers, tasks)
        timeout = self._settings.unserved_seconds
        unserved = UnservedRuns(self.agents, self._repository, self._queue, self._event_log, timeout)
        tasks["unserved runs"] = partial(self._after_claim, unserved.watch)
        for agent in self.agents:
            namesakes = Namesakes(agent.hosted, self._queue, agent.host.limits.lease_seconds)
            tasks[f"namesakes of {agent.name}"] = namesakes.watch
        self._tasks = [self.health.supervise(name, task) for name, task in tasks.items()]

    def _add_worker(
        self,
        tool_loop: asyncio.AbstractEventLoop,
        side_tasks: list[SideTask],
        handlers: dict[str, Callable[[str], None]],
        tasks: dict[str, BackgroundTask],
    ) -> None:
        """Make this process's worker, and add what it needs to the notifications' `handlers` and to `tasks`."""
        # A queue that has been drained stays paused.
        self._queue = JobQueue(self.agents, self._settings.concurrency)
        worker = Worker(
            agents=self.agents,
            repository=self._repository,
            queue=self._queue,
            event_log=self._event_log,
            metrics=self._metrics,
            settings=self._settings,
            tool_loop=tool_loop,
        )
        self._worker = worker
        handlers[notifications.RUN_CANCELLED] = worker.stop_run
        handlers[JOB_ADDED] = lambda _: self._queue.wake()
        handlers[SIDE_JOB_ADDED] = lambda _: self._queue.wake_side_tasks()
        for side_task in side_tasks:
            self._queue.add_side_task(side_task)
        firing = Firing(self.agents, self._repository, self._queue, self._settings, self.webhook_targets, tool_loop)
        scheduler = Scheduler(self.agents, self._repository, self._queue, firing, tool_loop)
        handlers[SCHEDULE_DUE] = lambda _: scheduler.wake()
        tasks["scheduler"] = partial(self._after_claim, scheduler.run_forever)
        tasks["event writer"] = self._event_log.write_forever
        tasks["worker"] = partial(self._after_claim, worker.process_jobs)
        tasks["heartbeat"] = worker.heartbeat.send_forever
        self.health.add_check("worker", self._queue.check_job_loop)
        self.health.add_check("heartbeat", worker.heartbeat.check)
        tasks["run monitor"] = worker.monitor_runs
        tasks["expiry"] = partial(self._after_claim, worker.delete_expired)
        stall_monitor = StallMonitor(tool_loop, self.health, self._metrics, self._settings.blocked_seconds)
        tasks["stall monitor"] = stall_monitor.watch

    async def _claim_unnamed(self) -> None:
        """Claim the threads and runs that have no agent's name, unless another agent was served first."""
        if not self._has_claimed:
            await first_agent.claim(self._database, self.agents.heir)
            self._has_claimed = True

    async def _after_claim(self, task: BackgroundTask) -> None:
        """Run a task that must not take another agent's threads or runs for its own."""
        while not self._has_claimed:
            try:
                await self._claim_unnamed()
            except DatabaseError:
                await asyncio.sleep(1)
        await task()

    async def stop(self) -> None:
        """Drain the worker, hand over the runs that are left, and end the background tasks."""
        await loops.acall(self._stop())

    async def _stop(self) -> None:
        self.stopping = True
        if self._worker:
            await self._worker.drain()
        tasks = self._tasks
        self._tasks = []
        self._worker = None
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=3)  # With the database down, the worker cannot unregister.
        self.stopped = True
