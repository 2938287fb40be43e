"""Sending the deliveries that the database records, and trying them again."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable
from functools import partial
from uuid import UUID

from treadle.errors import InvalidInputError
from treadle.runs.agents import ServedAgents
from treadle.runs.metrics import Metrics
from treadle.runs.side_jobs import SideTask
from treadle.runs.webhooks import payloads
from treadle.runs.webhooks.failure import Failure
from treadle.runs.webhooks.targets import Target, Targets
from treadle.store import lost_calls, webhooks
from treadle.store.webhooks import Delivery

log = logging.getLogger("treadle.webhooks")

_HOUR = 3600
RETRY_SECONDS = (5, 30, 120, 600, 1800, 2 * _HOUR, 5 * _HOUR, 10 * _HOUR, 24 * _HOUR)
"""The wait after each failed attempt. If the attempt after the last wait fails too, the delivery is given up."""

EVENTS_AT_ONCE = 10
RUN_WEBHOOKS_AT_ONCE = 20

_LONGEST_INTERVAL_SECONDS = 5


class WebhookSender:
    """One process's part in webhooks. It takes only the deliveries that its own settings let it send."""

    def __init__(self, agents: ServedAgents, targets: Targets, metrics: Metrics) -> None:
        self._agents = agents
        self._database = agents.database
        self._targets = targets
        self._metrics = metrics
        self._lost_since: dict[UUID, float] = {}
        self.side_tasks = self._make_side_tasks()
        """The kinds of job that a worker with these settings takes."""

    def _make_side_tasks(self) -> list[SideTask]:
        tasks = []
        if self._targets.operator:
            send_event = partial(self._attempt, partial(self._send_event, self._targets.operator))
            tasks.append(SideTask(webhooks.EVENT_TASK, send_event, EVENTS_AT_ONCE))
        if self._targets.allows_run_webhooks:
            send_run = partial(self._attempt, self._send_run)
            tasks.append(SideTask(webhooks.RUN_WEBHOOK_TASK, send_run, RUN_WEBHOOKS_AT_ONCE))
        return tasks

    # Sending

    async def _attempt(
        self, send: Callable[[Delivery], Awaitable[Failure | None]], delivery_id: str, job_id: int
    ) -> None:
        delivery = await webhooks.find_for_job(self._database, delivery_id, job_id)
        if delivery is None:
            return
        try:
            failure = await send(delivery)
        except Exception as error:
            # Only its type is told, since its text may hold the URL.
            failure = Failure(f"Treadle could not send it ({type(error).__name__}).")
        if failure:
            await self._record_failure(delivery, failure)
        else:
            self._metrics.webhooks.labels(delivery.event, "delivered").inc()
            await webhooks.record_success(self._database, delivery)

    async def _send_event(self, target: Target, delivery: Delivery) -> Failure | None:
        return await _post(target, delivery, payloads.of_event(delivery))

    async def _send_run(self, delivery: Delivery) -> Failure | None:
        assert delivery.url is not None
        try:
            target = self._targets.for_run(delivery.url)
        except InvalidInputError:
            return Failure("The worker does not have this host in TREADLE_WEBHOOK_HOSTS.")
        return await _post(target, delivery, await payloads.of_run(self._agents, delivery))

    async def _record_failure(self, delivery: Delivery, failure: Failure) -> None:
        host = delivery.host
        if delivery.url is None and self._targets.operator:
            host = self._targets.operator.host  # The setting may have changed since the event.
        retry_seconds = _retry_seconds(delivery.attempts, failure)
        result = "failed"
        if retry_seconds is None:
            result = "given_up"
        self._metrics.webhooks.labels(delivery.event, result).inc()
        fields = {"delivery_id": str(delivery.id), "attempt": delivery.attempts + 1, "result": result}
        log.warning("%s was not delivered to %s. %s", delivery.event, host, failure.reason, extra={"fields": fields})
        await webhooks.record_failure(self._database, delivery, host, failure.reason, retry_seconds)

    # Watching

    async def watch(self) -> None:
        """Keep events coming, report lost calls, and queue the deliveries that are due, until cancelled."""
        operator = self._targets.operator
        renewed_at = -math.inf
        while True:
            if operator and time.monotonic() - renewed_at > _HOUR:
                await self._ask_for_events(operator)
                renewed_at = time.monotonic()
            if operator:
                await self._report_lost_calls()
            await webhooks.queue_due(self._database)
            await asyncio.sleep(min(self._agents.shortest_lease_seconds / 2, _LONGEST_INTERVAL_SECONDS))

    async def _ask_for_events(self, operator: Target) -> None:
        if not await webhooks.has_receiver(self._database):
            # What was lost while no one listened is noticed now, which adds no event.
            await lost_calls.notice(self._database, await lost_calls.list_unnoticed(self._database))
        await webhooks.renew_receiver(self._database, operator.host)

    async def _report_lost_calls(self) -> None:
        """Report the calls that have looked lost for as long as a lease lasts.

        After an outage, living processes' calls look so for a moment. So does a call that its run is about to repeat.
        """
        keys = await lost_calls.list_unnoticed(self._database)
        now = time.monotonic()
        self._lost_since = {key: self._lost_since.get(key, now) for key in keys}
        long_ago = now - self._agents.shortest_lease_seconds
        if self._database.in_outage or self._database.outage_ended_at > long_ago:
            return
        await lost_calls.notice(self._database, [key for key, since in self._lost_since.items() if since < long_ago])


def _retry_seconds(earlier_attempts: int, failure: Failure) -> float | None:
    """Return how long to wait before the next attempt, or None if there is to be none."""
    if failure.is_final or earlier_attempts >= len(RETRY_SECONDS):
        return None
    backoff = RETRY_SECONDS[earlier_attempts] * random.uniform(0.9, 1.1)
    return max(backoff, min(failure.retry_after_seconds, _HOUR))


async def _post(target: Target, delivery: Delivery, body: bytes) -> Failure | None:
    from treadle.runs.webhooks import posting  # aiohttp is slow to import, and most processes never send a webhook.

    return await posting.post(target, str(delivery.id), body)
