"""Members of staff, who take a thread over, reply, and hand it back or walk away."""

import asyncio
import time
from collections.abc import Iterator
from random import Random
from uuid import UUID

from benchmarks.fault_run.client import Client, Reply
from benchmarks.fault_run.desk.records import Hold, StaffReply
from benchmarks.fault_run.records import Conversation, Json, Records


class Visit:
    """One member's time in one thread. `colleague` does not hold it, and sometimes tries to reply all the same."""

    def __init__(
        self, member: Client, colleague: Client, thread: Conversation, records: Records, random: Random
    ) -> None:
        self._member = member
        self._colleague = colleague
        self._thread = thread
        self._records = records
        self._random = random

    async def take_over(self) -> Hold:
        self._records.tally["staff: takeovers"] += 1
        sent_at = time.monotonic()
        await self._post(self._member, "takeover")
        hold = Hold(self._thread.id)
        hold.extend(sent_at)
        self._records.desk.holds.append(hold)
        return hold

    async def attend(self, hold: Hold, tickets: Iterator[str]) -> None:
        """Read the thread, reply a few times, and leave."""
        reading = await self._member.request("GET", f"/staff/threads/{self._thread.id}")
        if not reading.is_success:
            self._records.surprises.append(f"staff could not read thread {self._thread.id}: {reading.text}")
        for _ in range(self._random.choice([0, 1, 1, 2])):
            await asyncio.sleep(self._random.uniform(0, 0.8))
            await self._reply(hold, next(tickets))
        await asyncio.sleep(self._random.uniform(0, 1))
        if self._random.random() < 0.2:
            self._records.tally["staff: walked away"] += 1
            return
        hold.end = min(hold.end, time.monotonic())
        await self._post(self._member, "handback")

    async def _reply(self, hold: Hold, ticket: str) -> None:
        body = {"text": f"Reply {ticket}", "id": str(UUID(int=self._random.getrandbits(128)))}
        senders = self._random.choice([[self._member]] * 5 + [[self._member] * 2] * 4 + [[self._colleague]])
        sent_at = hold.written[ticket] = time.monotonic()
        # It is refused if the hold has run out, or is another's.
        replies = await asyncio.gather(*(self._post(sender, "replies", body, may_conflict=True) for sender in senders))
        is_accepted = any(reply.is_success for reply in replies)
        self._records.desk.replies.append(StaffReply(self._thread.id, body["text"], is_accepted))
        if is_accepted and self._colleague in senders:
            self._records.surprises.append(f"{ticket} was accepted from a member of staff who did not hold the thread")
        elif is_accepted:
            self._records.tally["staff: replies"] += 1
            hold.extend(sent_at)

    async def _post(
        self, sender: Client, action: str, body: Json | None = None, *, may_conflict: bool = False
    ) -> Reply:
        reply = await sender.request("POST", f"/staff/threads/{self._thread.id}/{action}", body)
        if reply.was_resent:
            self._thread.is_retired = True  # The first request may yet arrive, and take or end a hold.
        if not (reply.is_success or (may_conflict and reply.status == 409)):
            self._records.surprises.append(f"thread {self._thread.id}: {action} got {reply.status} {reply.text}")
        return reply
