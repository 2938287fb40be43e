"""The supervisors. They watch the queue, and each request meets one of several fates."""

import asyncio
from collections import Counter
from collections.abc import Collection
from random import Random

from benchmarks.fault_run.client import Client
from benchmarks.fault_run.desk.records import Review, Verdict
from benchmarks.fault_run.desk.rules import LARGE_ABOVE, SUPERVISORS
from benchmarks.fault_run.plan import Plan
from benchmarks.fault_run.records import Json, Period, Records, moment_of
from benchmarks.fault_run.site import Site

_FATES = {"approve": 30, "edit": 15, "reject": 12, "race": 20, "expire": 11, "overreach": 12}
_POLL_SECONDS = 0.5
_SMALL_EDITS = range(200, 300)
_LARGE_EDITS = range(LARGE_ABOVE + 1, LARGE_ABOVE + 100)


async def send_verdict(
    client: Client, records: Records, request: Json, kind: str, expected: Collection[int], amount: int | None = None
) -> None:
    """Send a decision on a request as it was shown, and record it. `amount` is that of an edit."""
    body: Json = {"type": kind}
    if kind == "approve":
        amount = request["args"]["amount"]
    elif kind == "edit":
        body["edited_action"] = {"args": request["args"] | {"amount": amount}}
    verdict = Verdict(client.user, amount)
    records.desk.note_request(request).verdicts.append(verdict)
    reply = await client.request("POST", f"/approvals/{request['id']}?revision={request['revision']}", body)
    verdict.status = reply.status
    verdict.was_resent = reply.was_resent
    records.tally[f"reviews: decisions answered {reply.status}"] += 1
    if reply.status == 422 and records.has_renamed_context(Period(moment_of(request["asked_at"]))):
        # The edit cannot be checked under its requester's old context, so the supervisor gives up on the request.
        await send_verdict(client, records, request, "reject", (200, 409))
    elif reply.status not in expected:
        records.surprises.append(f"{client.user} got {reply.status} for {kind} on {request['id']}: {reply.text}")


class Supervisors:
    def __init__(self, clients: dict[str, Client], records: Records, plan: Plan, site: Site) -> None:
        self._clients = clients
        self._records = records
        self._plan = plan
        self._site = site

    async def work(self) -> None:
        """Attend to each request in the queue, until cancelled."""
        seen = set()
        async with asyncio.TaskGroup() as group:
            while True:
                for request in await self._read_queue():
                    if request["id"] not in seen:
                        seen.add(request["id"])
                        group.create_task(self._attend(request))
                await asyncio.sleep(_POLL_SECONDS)

    async def _read_queue(self) -> list[Json]:
        reply = await self._clients["senior-1"].request("GET", "/approvals?limit=1000")
        if "@script" in reply.text:
            self._records.leaks.append("a supervisor was shown a customer's message")
        queue = reply.json()
        waiting = Counter((each["thread_id"], each["args"]["ticket"]) for each in queue)
        for (_, ticket), times in waiting.items():
            if times > 1:
                self._records.surprises.append(f"{ticket} is in the queue {times} times")
        return queue

    async def _attend(self, request: Json) -> None:
        review = self._records.desk.note_request(request)
        random = self._plan.random(f"review {review.ticket}")
        [fate] = random.choices(list(_FATES), list(_FATES.values()))
        self._records.tally[f"reviews: supervisors {fate}"] += 1
        entitled = [name for name, permissions in SUPERVISORS.items() if request["approver"] in permissions]
        person, rival = random.sample(entitled, 2)
        await asyncio.sleep(random.choice([0, 1, 3]) * random.random())

        if fate == "race":
            kinds = random.choices(["approve", "edit", "reject"], k=2)
            await asyncio.gather(
                self._decide(person, request, kinds[0], random), self._decide(rival, request, kinds[1], random)
            )
        elif fate == "expire":
            await self._let_expire(review, person, random)
        elif fate == "overreach":
            await self._overreach(request, may_decide="junior-1" in entitled, random=random)
            await self._decide("senior-2", request, "approve", random)
        else:
            await self._decide(person, request, fate, random)

    async def _decide(self, person: str, request: Json, kind: str, random: Random) -> None:
        """Decide within the person's authority. It may be too late."""
        amount = None
        if kind == "edit":
            amount = random.choice(_SMALL_EDITS)
        await send_verdict(self._clients[person], self._records, request, kind, (200, 409), amount)

    async def _overreach(self, request: Json, *, may_decide: bool, random: Random) -> None:
        """Have a junior raise an amount past their authority, or approve one that is past it already."""
        junior = self._clients["junior-1"]
        if may_decide:
            await send_verdict(junior, self._records, request, "edit", (403, 409), random.choice(_LARGE_EDITS))
        else:
            await send_verdict(junior, self._records, request, "approve", (404,))

    async def _let_expire(self, review: Review, person: str, random: Random) -> None:
        """Leave a request until it has expired, and sometimes approve it just then."""
        request = review.shown
        review.is_hurried = True
        await self._site.expire_request(request["id"])
        review.note_void()
        if random.random() < 0.5:
            await self._decide(person, request, "approve", random)
