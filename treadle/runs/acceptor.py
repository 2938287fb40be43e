"""Accepting runs that have been validated. A run is accepted once its transaction has committed."""

from uuid import UUID, uuid4

from treadle.errors import ConflictError, LimitError, StaleThreadError
from treadle.host import held
from treadle.runs import delays, validation
from treadle.runs.agents import ServedAgents
from treadle.runs.queue import JobQueue
from treadle.runs.repository import RunRepository
from treadle.runs.run import Run, RunOptions
from treadle.runs.validation import CheckedRun
from treadle.settings import ServiceSettings
from treadle.state.context import Context
from treadle.store import approvals, attachments, checkpoints, threads
from treadle.store.connection import Connection


class RunAcceptor:
    """Stores new runs, within their idempotency keys, their users' limits and their multitask strategies."""

    def __init__(
        self, agents: ServedAgents, repository: RunRepository, queue: JobQueue, settings: ServiceSettings
    ) -> None:
        self._agents = agents
        self._database = agents.database
        self._repository = repository
        self._queue = queue
        self._settings = settings

    async def accept(self, user_id: str, batch: list[CheckedRun | Run]) -> list[Run]:
        """Store runs together with their jobs and their decisions, in one transaction."""
        run_ids = [uuid4() for _ in batch]
        is_retry = False

        async def work(connection: Connection) -> list[Run]:
            nonlocal is_retry
            may_have_committed = is_retry  # The connection broke, perhaps after the commit.
            is_retry = True
            accepted = []
            async with connection.transaction():
                for run_id, run in zip(run_ids, batch, strict=True):
                    if may_have_committed:
                        run = await self._repository.find_run(run_id, connection) or run
                    if isinstance(run, CheckedRun):
                        run = await self._store(connection, user_id, run_id, run)
                    accepted.append(run)
            return accepted

        return await self._database.run(work)

    async def _store(self, connection: Connection, user_id: str, run_id: UUID, run: CheckedRun) -> Run:
        """Store one run, or return the original of which it is a retry."""
        thread_id = run.thread_id
        options = run.options
        agent = self._agents.get(options.agent)
        if options.idempotency_key is not None:
            await self._repository.lock_idempotency_key(connection, user_id, options.idempotency_key)
            original = await self.find_original(user_id, options, connection)
            if original:
                await attachments.mark_sent(connection, user_id, run.attachment_ids)
                return original
        if options.create_thread != "never" and validation.can_begin_thread(run.request.input):
            temporary = options.create_thread == "temporary"
            ttl = self._settings.new_thread_ttl
            await threads.create_if_missing(
                connection, thread_id, user_id, options.thread_metadata, ttl, agent=agent.name, temporary=temporary
            )
        if options.after_seconds:
            return await delays.store(connection, self._agents, self._repository, user_id, run_id, run)
        await self._reserve_thread(connection, user_id, thread_id, options)
        if not held.is_message(run.request.input):
            await held.check_is_free(connection, thread_id, Context(user_id))
        await attachments.link(connection, user_id, thread_id, run.attachment_ids)
        await approvals.decide(connection, user_id, run.decisions, api_key_id=options.key_id)
        job_id = await self._queue.add_job(connection, run_id, thread_id)
        return await self._repository.insert_run(
            connection,
            run_id=run_id,
            thread_id=thread_id,
            user_id=user_id,
            agent=agent.name,
            job_id=job_id,
            request=run.request,
            options=options,
            graph_options=run.graph_options,
        )

    async def _reserve_thread(self, connection: Connection, user_id: str, thread_id: str, options: RunOptions) -> None:
        """Lock the thread, check the limit of open runs and the expected checkpoint, and apply the strategy."""
        agent = self._agents.get(options.agent)
        thread = await threads.lock_for_new_run(
            connection,
            thread_id,
            user_id,
            agent=agent.name,
            served=self._agents.names,
            assistant_id=options.assistant_id,
        )
        validation.check_same_graph(thread_id, thread.agent, agent)
        limit = self._settings.open_runs
        if thread.users_open_runs >= limit:
            raise LimitError(f"You have {limit:,} runs open, which is the limit. Wait for some to finish.")
        if options.expected_checkpoint_id is not None:
            # The lock keeps out new runs and leases, so a thread that is at rest now gets no checkpoint meanwhile.
            is_busy = thread.is_leased or await self._repository.has_open_run(connection, thread_id, user_id)
            latest_id = await checkpoints.find_latest_id(connection, thread_id) or ""
            if is_busy or latest_id != options.expected_checkpoint_id:
                raise StaleThreadError(
                    f"Thread {thread_id!r} is busy, or has gone on from expected_checkpoint_id. Read its state again."
                )
        if options.strategy == "reject":
            if thread.is_leased or await self._repository.has_open_run(connection, thread_id, user_id):
                raise ConflictError(f"Thread {thread_id!r} is busy, and multitask_strategy is 'reject'.")
        elif options.strategy != "enqueue":
            await self._repository.cancel_runs(
                user_id,
                options.strategy,
                agents=[agent.name],
                thread_id=thread_id,
                spares_deferred_work=True,
                connection=connection,
            )

    async def find_original(
        self, user_id: str, options: RunOptions, connection: Connection | None = None
    ) -> Run | None:
        """Return the run that an earlier request with the same idempotency key made, if there is one."""
        if options.idempotency_key is None:
            return None
        original = await self._repository.find_run_by_key(user_id, options.idempotency_key, connection)
        if original is None:
            return None
        # An assistant may have been pointed at another graph since, so a run of one is known by its request alone.
        is_same_target = original.assistant_id is not None or original.agent == options.agent
        if original.fingerprint != options.fingerprint or not is_same_target:
            raise ConflictError("This Idempotency-Key was used for a different request. Use a new key for each run.")
        return original
