"""A customer who also makes bookings and sets schedules, and chats on while they take their course."""

import asyncio
import time

from benchmarks.fault_run import scripts
from benchmarks.fault_run.client import Client
from benchmarks.fault_run.desk.customer import Customer, Errand
from benchmarks.fault_run.later.records import Timer
from benchmarks.fault_run.later.rules import ORDERING_TOOLS, TRIP_TOOLS, part_ticket
from benchmarks.fault_run.plan import Plan
from benchmarks.fault_run.records import Conversation, Records
from tests.standin import calls

_BOOKING_TOOLS = [*ORDERING_TOOLS, *TRIP_TOOLS, "pay_deposit", "book_trip", "book_trip"]
_CRON_SECONDS = 150


class Traveller(Customer):
    def __init__(
        self,
        client: Client,
        records: Records,
        plan: Plan,
        assistant: str | None,
        staff: list[Client],
        operator: Client,
    ) -> None:
        super().__init__(client.user, client, records, plan, assistant, staff)
        self._operator = operator
        self._later = records.later
        self._cron: Timer | None = None
        errands: list[Errand] = []
        if "bookings" in plan.habits:
            errands += [self._book] * 6 + [self._have_undone]
        if "schedules" in plan.habits:
            errands += [self._set_reminder, self._delay_run, self._keep_cron]
        self._add_errands(errands)

    async def end_cron(self) -> None:
        """Delete the user's cron, and any other that a resent request has made."""
        cron, self._cron = self._cron, None
        if cron is None:
            return
        cron.cancelled_at = time.monotonic()
        for found in (await self.client.request("POST", "/runs/crons/search", {"thread_id": cron.thread_id})).json():
            await self.client.request("DELETE", f"/runs/crons/{found['cron_id']}")
        cron.is_cancelled = True

    async def read_audit(self) -> None:
        for entry in await self.client.list_all("/audit"):
            if entry["tool"] in ORDERING_TOOLS:
                self._later.audit[entry["key"]] = entry

    # Bookings

    async def _book(self, thread: Conversation) -> None:
        """Book something, and perhaps stop its turn or its background call halfway."""
        tool = self.random.choice(_BOOKING_TOOLS)
        self._records.tally[f"bookings: {tool}"] += 1
        ticket = next(self._tickets)
        booking = part_ticket(ticket, "booking")
        if tool in TRIP_TOOLS:
            self._later.trips[booking] = thread.id
        turn = await self.say(thread, scripts.scripted(ticket, calls((tool, {"ticket": booking}))))
        if self.random.random() >= 0.2:
            await self.follow(thread, turn)
            return
        await self._wait_for_order(booking)
        await asyncio.sleep(self._moment())
        if tool in ("issue_voucher", "book_tour"):
            await self._cancel_background_calls(thread)
        else:
            turn.cancels.add(await self.cancel(thread, turn.run_id))
        await self.follow(thread, turn)

    async def _wait_for_order(self, booking: str) -> str | None:
        """Wait a little for a booking to reach the provider, and return its key."""
        for _ in range(50):
            for key, order in self._later.orders.items():
                if order.ticket.startswith(booking):
                    return key
            await asyncio.sleep(0.1)
        return None

    async def _cancel_background_calls(self, thread: Conversation) -> None:
        for call in (await self.client.request("GET", f"/threads/{thread.id}/calls")).json():
            reply = await self.client.request("POST", f"/threads/{thread.id}/calls/{call['key']}/cancel")
            self._records.tally["bookings: cancelled in the background"] += reply.is_success
            if reply.status not in (204, 409):
                self._records.surprises.append(f"cancelling {call['args']} got {reply.status} {reply.text}")

    async def _have_undone(self, thread: Conversation) -> None:
        """Book one thing, and have the operator undo it: twice at once, and again a little later."""
        ticket = next(self._tickets)
        booking = part_ticket(ticket, "booking")
        step = calls((self.random.choice(["reserve_seat", "reserve_room"]), {"ticket": booking}))
        await self._take_turn(thread, scripts.scripted(ticket, step))
        key = await self._wait_for_order(booking)
        if key:
            await asyncio.gather(self._ask_for_undo(key), self._ask_for_undo(key))
            await asyncio.sleep(self.random.uniform(0, 2))
            await self._ask_for_undo(key)

    async def _ask_for_undo(self, key: str) -> None:
        self._later.undos_sent.add(key)
        reply = await self._operator.request("POST", f"/effects/{key}/undo")
        if reply.is_success:
            self._later.undos_accepted.add(key)
        elif reply.status != 409:
            self._records.surprises.append(f"undoing {key} got {reply.status} {reply.text}")

    # Schedules

    def _add_timer(self, timer: Timer) -> Timer:
        self._records.tally[f"schedules: {timer.kind}s"] += 1
        self._later.timers.append(timer)
        return timer

    async def _set_reminder(self, thread: Conversation) -> None:
        """Ask for a reminder in a few seconds, and perhaps delete it at about its time."""
        ticket = next(self._tickets)
        timer = self._add_timer(Timer("reminder", thread.id, part_ticket(ticket, "due"), self.random.uniform(1, 6)))
        step = calls(("set_reminder", {"text": timer.ticket, "in_minutes": timer.seconds / 60}))
        await self._take_turn(thread, scripts.scripted(ticket, step))
        timer.set_at = time.monotonic()
        if self.random.random() >= 0.25:
            return
        for reminder in (await self.client.request("GET", "/reminders")).json():
            if reminder["text"] == timer.ticket:
                await asyncio.sleep(self.random.uniform(0, timer.seconds))
                timer.cancelled_at = time.monotonic()
                timer.is_cancelled = (await self.client.request("DELETE", f"/reminders/{reminder['id']}")).is_success

    async def _delay_run(self, thread: Conversation) -> None:
        """Send a message with `after_seconds`, and another at once. Then leave, so that nothing cancels the first."""
        delayed = self.plain_turn()
        timer = self._add_timer(Timer("delayed run", thread.id, delayed.ticket, self.random.uniform(1, 6)))
        thread.is_left_to_schedule = True
        body = {"input": {"messages": [{"role": "user", "content": delayed.text}]}, "after_seconds": timer.seconds}
        timer.id = await self._submit(thread, body)
        timer.set_at = time.monotonic()
        await self._take_turn(thread, self.plain_turn())

    async def _keep_cron(self, _: Conversation) -> None:
        """Have a cron fire each minute in a thread of its own, unless the user's last one is still young."""
        if self._cron and time.monotonic() - self._cron.sent_at < _CRON_SECONDS:
            return
        await self.end_cron()
        thread = await self.begin()
        thread.is_left_to_schedule = True
        turn = self.plain_turn()
        timer = self._cron = self._add_timer(Timer("cron", thread.id, turn.ticket))
        body = {
            "schedule": "* * * * *",
            "assistant_id": self._assistant,
            "input": {"messages": [{"role": "user", "content": turn.text}]},
        }
        reply = await self.client.request("POST", f"/threads/{thread.id}/runs/crons", body)
        timer.set_at = time.monotonic()
        if reply.is_success:
            timer.id = reply.json()["cron_id"]
        else:
            self._records.surprises.append(f"the cron {turn.ticket} got {reply.status} {reply.text}")
