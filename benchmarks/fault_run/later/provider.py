"""The outside service that takes bookings. No fault of the servers' touches it, so its record is the truth.

A request is a line of JSON: a verb, the call's key, its user and its ticket. The reply is one word, or a hang-up.
It drops no repeat, so that each is counted.
"""

import asyncio
import contextlib
import json
import time
from collections.abc import Coroutine
from random import Random
from typing import Any

from benchmarks.fault_run.client import Client
from benchmarks.fault_run.later.records import Order
from benchmarks.fault_run.later.rules import LATEST_LANDING_SECONDS, WAIT_SECONDS
from benchmarks.fault_run.records import Records

_DECLINE_CHANCE = 0.15
_BOOKINGS = {"replies": 70, "drops its reply": 12, "lands late": 12, "loses the request": 6}
_WEBHOOKS = {"in time": 25, "early": 20, "twice": 20, "late": 20, "never": 15}
_CANCELLATIONS = {"replies": 76, "refuses": 12, "drops its reply": 12}
_LOOKUPS = {"replies": 85, "hangs up": 15}


class Provider:
    def __init__(self, records: Records, random: Random, seconds: float) -> None:
        self.client: Client | None = None
        """What its webhooks are sent with. It is set once the servers have started."""
        self.pending: set[asyncio.Task[None]] = set()
        """The orders that are yet to land, and the webhooks that are yet to be accepted."""
        self._records = records
        self._random = random
        self._seconds = seconds

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            verb, key, user, ticket = json.loads(await reader.readuntil(b"\n"))
            order = self._records.later.orders.setdefault(key, Order(user, ticket))
            if (order.user, order.ticket) != (user, ticket):
                self._records.leaks.append(f"{user} sent {verb} for {ticket} under the key of {order}")
            if verb == "find":
                reply = order.state if self._choose("lookup", _LOOKUPS) == "replies" else None
            elif verb == "cancel":
                reply = self._cancel(order)
            else:
                reply = await self._book(key, order, by_webhook=verb == "begin")
            await asyncio.sleep(self._random.uniform(0, self._seconds))
            if reply and not writer.is_closing():
                writer.write(f"{reply}\n".encode())

    def close(self) -> None:
        for task in self.pending:
            task.cancel()

    async def _book(self, key: str, order: Order, *, by_webhook: bool) -> str | None:
        order.requests += 1
        manner = self._choose("booking", _BOOKINGS)
        if manner == "lands late":
            self._start(self._land_late(key, order, by_webhook))
        elif manner != "loses the request":
            await self._land(key, order, by_webhook)
        if manner != "replies":
            return None
        return "pending" if by_webhook else order.state

    async def _land_late(self, key: str, order: Order, by_webhook: bool) -> None:
        await asyncio.sleep(self._random.uniform(0.5, 1) * LATEST_LANDING_SECONDS)
        await self._land(key, order, by_webhook)

    async def _land(self, key: str, order: Order, by_webhook: bool) -> None:
        order.known_at = min(order.known_at, time.monotonic())
        if not by_webhook:
            self._decide(order)
            return
        order.state = "pending"
        timing = self._choose("webhook", _WEBHOOKS)
        confirming = self._start(self._confirm(key, order, timing))
        if timing == "early":
            await asyncio.wait([confirming], timeout=5)

    def _decide(self, order: Order) -> None:
        order.state = "declined" if self._random.random() < _DECLINE_CHANCE else "booked"
        self._records.tally[f"provider: {order.state}"] += 1

    async def _confirm(self, key: str, order: Order, timing: str) -> None:
        if timing != "early":
            await asyncio.sleep(self._random.uniform(0, WAIT_SECONDS))
        if timing == "late":
            await asyncio.sleep(WAIT_SECONDS)
        self._decide(order)
        copies = {"never": 0, "twice": 2}.get(timing, 1)
        await asyncio.gather(*(self._send_webhook(key, order) for _ in range(copies)))

    async def _send_webhook(self, key: str, order: Order) -> None:
        finding = {"outcome": "succeeded" if order.state == "booked" else "failed", "result": order.state}
        reply = await self.client.request("POST", f"/effects/{key}/settle", finding)
        if reply.status == 409:
            self._records.tally["provider: webhooks that contradicted the audit"] += 1  # The outcomes' count has it.
        elif not reply.is_success:
            self._records.surprises.append(f"the webhook for {order.ticket} got {reply.status} {reply.text}")

    def _cancel(self, order: Order) -> str | None:
        manner = self._choose("cancellation", _CANCELLATIONS)
        if manner == "refuses":
            order.refusals += 1
            return "refused"
        order.cancellations += 1
        return "cancelled" if manner == "replies" else None

    def _choose(self, subject: str, weights: dict[str, int]) -> str:
        [choice] = self._random.choices(list(weights), list(weights.values()))
        self._records.tally[f"provider: {subject}, {choice}"] += 1
        return choice

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.pending.add(task)
        task.add_done_callback(self.pending.discard)
        return task
