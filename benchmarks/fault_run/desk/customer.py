"""A user who also asks for what a supervisor must approve, and talks to staff."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from benchmarks.fault_run import scripts
from benchmarks.fault_run.client import Client
from benchmarks.fault_run.desk import updates
from benchmarks.fault_run.desk.records import Hold, Review
from benchmarks.fault_run.desk.rules import DEFERRED_TOOLS, LARGE_ABOVE, PAUSING_TOOL, reviewed_ticket
from benchmarks.fault_run.desk.staff import Visit
from benchmarks.fault_run.desk.supervisors import send_verdict
from benchmarks.fault_run.plan import Plan
from benchmarks.fault_run.records import Conversation, Json, Records, Turn
from benchmarks.fault_run.user import User
from tests.standin import calls

_AFTERTHOUGHTS = {
    "none": 50,
    "ask again": 10,
    "withdraw": 14,
    "edit": 9,
    "regenerate": 9,
    "cancel": 8,
}
_AMOUNTS = [500, 500, 5 * LARGE_ABOVE]
_POLL_SECONDS = 0.4

Errand = Callable[[Conversation], Awaitable[None]]


class Customer(User):
    """Between errands they do all that any user does, so updates and follow-up turns meet every other habit."""

    def __init__(
        self, name: str, client: Client, records: Records, plan: Plan, assistant: str | None, staff: list[Client]
    ) -> None:
        super().__init__(name, client, records, plan, assistant)
        self._staff = staff
        self._errands: list[Errand] = []
        self.first_errands: list[Errand] = []
        self._has_run_errand = False
        errands: list[Errand] = []
        if "review" in plan.habits:
            errands += [self._ask_for_review] * 4 + [self._pause_for_review]
        if "staff" in plan.habits:
            errands += [self._talk_to_staff] * 2
        self._add_errands(errands)

    def _add_errands(self, errands: list[Errand]) -> None:
        """Add errands of one sort. The user begins with one of each sort, so that even a short run has some."""
        if errands:
            self._errands += errands
            self.first_errands.append(self.random.choice(errands))
            self.random.shuffle(self.first_errands)

    async def act(self, thread: Conversation) -> None:
        if self.first_errands:
            self._has_run_errand = True
            await self.first_errands.pop()(thread)
        elif self._errands and self.random.random() < self._plan.errands:
            await self.random.choice(self._errands)(thread)
        else:
            await super().act(thread)

    async def close(self, thread: Conversation) -> None:
        """First wait for what the thread is owed, since the closing message would deliver that by itself."""
        if not self._has_run_errand:
            await super().close(thread)
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._plan.patience / 2):
                while not await self._has_settled(thread):
                    await asyncio.sleep(_POLL_SECONDS)
        thread.untold = updates.find_untold(thread, self._records)
        await super().close(thread)
        await self._read_updates(thread)

    # Reviews

    def _review_turn(self, tool: str) -> tuple[Turn, str]:
        """Return a turn that asks for one payment, and that payment's ticket."""
        ticket = next(self._tickets)
        payment = reviewed_ticket(ticket)
        step = calls((tool, {"ticket": payment, "amount": self.random.choice(_AMOUNTS)}))
        return scripts.scripted(ticket, step), payment

    async def _ask_for_review(self, thread: Conversation) -> None:
        """Ask for a payment that is reviewed while the chat goes on, and perhaps think again."""
        [afterthought] = self.random.choices(list(_AFTERTHOUGHTS), list(_AFTERTHOUGHTS.values()))
        self._records.tally[f"reviews: customer's afterthought, {afterthought}"] += 1
        turn, payment = self._review_turn(self.random.choice(DEFERRED_TOOLS))
        if afterthought in ("withdraw", "edit", "regenerate", "cancel"):
            self._records.desk.taken_back.add(payment)
        if afterthought == "cancel":
            await self._ask_and_cancel(thread, turn, payment)
            return
        before = await self._find_edit_point(thread)
        await self._take_turn(thread, turn)
        asked = await self._list_reviews(thread, payment)
        if self.random.random() < 0.3:
            await self._approve_own(asked)
        await asyncio.sleep(self._moment())

        if afterthought == "ask again":
            await self._take_turn(thread, self.plain_turn(*turn.steps))
        elif afterthought == "withdraw":
            await self._withdraw(thread, asked)
        elif afterthought == "edit" and before:
            turn.is_replaced = True
            edited = self.plain_turn(*self.random.choice([turn.steps, []]))
            await self._take_turn(thread, edited, checkpoint_id=before)
            _note_void(asked, after=edited)
        elif afterthought == "regenerate":
            first_run_id = turn.run_id
            await self._regenerate(thread, turn)
            if turn.run_id != first_run_id:
                _note_void(asked, after=turn)

    async def _ask_and_cancel(self, thread: Conversation, turn: Turn, payment: str) -> None:
        """Stop or roll back the run, at about the time that it asks."""
        turn = scripts.scripted(turn.ticket, *turn.steps, delay=1)
        await self.say(thread, turn)
        await asyncio.sleep(self.random.uniform(0, 1.2))
        turn.cancels.add(await self.cancel(thread, turn.run_id))
        await self.follow(thread, turn)
        if (await self.client.request("GET", f"/threads/{thread.id}/runs/{turn.run_id}")).status == 404:
            for review in await self._list_reviews(thread, payment):
                review.note_void()

    async def _pause_for_review(self, thread: Conversation) -> None:
        """Ask for a payment whose turn pauses. Then wait, withdraw it, try to answer it, or talk over it."""
        self._records.tally["reviews: turns that pause"] += 1
        turn, payment = self._review_turn(PAUSING_TOOL)
        await self.say(thread, turn)
        await self.follow(thread, turn)
        asked = await self._list_reviews(thread, payment)
        afterthought = self.random.choice(["none", "none", "withdraw", "approve it", "talk over"])
        self._records.desk.taken_back.add(payment)  # Any message withdraws it.
        if turn.error or afterthought == "talk over":
            turn.is_waiting = True
            message = self.plain_turn()
            await self._take_turn(thread, message)
            _note_void(asked, after=message)
            return
        if afterthought == "withdraw":
            await self._withdraw(thread, asked)
        elif afterthought == "approve it":
            await self._approve_own(asked)
            await self._resume_own(thread, asked)
        await self._wait_for_turn(thread, turn)

    async def _wait_for_turn(self, thread: Conversation, turn: Turn) -> None:
        """Wait until the run that a worker makes after the decision has ended. The turn is then owed its answer."""
        while True:
            runs = await self.list_runs(thread)
            since = runs[: [run["run_id"] for run in runs].index(turn.run_id)]  # The newest is first.
            answers = [run for run in since if run["metadata"].get("treadle_purpose") == "answer"]
            if answers:
                break
            await asyncio.sleep(_POLL_SECONDS)
        turn.error = (await self.client.follow(thread.id, answers[0]["run_id"])).error
        turn.is_waiting = False
        turn.period.close()

    async def _list_reviews(self, thread: Conversation, payment: str | None = None) -> list[Review]:
        listed = (await self.client.request("GET", f"/threads/{thread.id}/approvals")).json()
        reviews = [self._records.desk.note_request(request) for request in listed]
        return [review for review in reviews if payment in (None, review.ticket)]

    async def _withdraw(self, thread: Conversation, reviews: list[Review]) -> None:
        for review in reviews:
            reply = await self.client.request("DELETE", f"/threads/{thread.id}/approvals/{review.shown['id']}")
            review.is_withdrawn = reply.is_success
            if reply.status not in (200, 409):
                self._records.surprises.append(f"withdrawing {review.ticket} got {reply.status} {reply.text}")

    async def _approve_own(self, reviews: list[Review]) -> None:
        """Try to decide one's own request. Every customer holds the permission."""
        for review in reviews:
            await send_verdict(self.client, self._records, review.shown, "approve", (403,))

    async def _resume_own(self, thread: Conversation, reviews: list[Review]) -> None:
        """Try to answer the pause as if it were one's own question."""
        for review in reviews:
            resume = {review.shown["id"]: {"decisions": [{"type": "approve"}]}}
            if await self._submit(thread, {"command": {"resume": resume}}, refusals=(403, 409, 422)):
                self._records.surprises.append(f"{self.name} resumed their own request for {review.ticket}")

    # Staff

    async def _talk_to_staff(self, thread: Conversation) -> None:
        """Have staff take the thread, because a tool asked or in the middle of a turn, and chat until they are gone."""
        member, colleague = self.random.sample(self._staff, 2)
        visit = Visit(member, colleague, thread, self._records, self._plan.random(f"visit {next(self._tickets)}"))
        if self.random.random() < 0.5:
            hold = await self._ask_for_staff(thread, visit)
        else:
            hold = await self._be_interrupted(thread, visit)
        await asyncio.gather(visit.attend(hold, self._tickets), self._chat(thread, hold))
        while await self._is_held(thread):
            await asyncio.sleep(_POLL_SECONDS)

    async def _ask_for_staff(self, thread: Conversation, visit: Visit) -> Hold:
        ticket = next(self._tickets)
        await self._take_turn(thread, scripts.scripted(ticket, calls(("call_staff", {"ticket": ticket}))))
        return await visit.take_over()

    async def _be_interrupted(self, thread: Conversation, visit: Visit) -> Hold:
        """Begin a turn that pays or asks for a review. It may be kept, cut short or finished."""
        if "review" in self._plan.habits and self.random.random() < 0.4:
            turn, payment = self._review_turn(self.random.choice([*DEFERRED_TOOLS, PAUSING_TOOL]))
            if turn.steps[0]["calls"][0]["name"] == PAUSING_TOOL:
                self._records.desk.taken_back.add(payment)  # A message after the hold withdraws it.
        else:
            ticket = next(self._tickets)
            payment = f"{ticket}.0"
            self._records.needs_no_approval[payment] = 5
            turn = scripts.scripted(ticket, calls(("send", {"ticket": payment, "amount": 5})))
        turn.answer = None
        await self.say(thread, turn)
        await asyncio.sleep(self.random.uniform(0, 0.8))
        hold = await visit.take_over()
        if self._assistant is None:  # A hand-built graph calls its model itself, and finishes the turn that it is in.
            hold.interrupted_ticket = payment
        await self.follow(thread, turn)
        return hold

    async def _chat(self, thread: Conversation, hold: Hold) -> None:
        for _ in range(self.random.choice([1, 1, 2])):
            await asyncio.sleep(self.random.uniform(0, 0.6))
            turn = self.plain_turn()
            turn.answer = None
            hold.written[turn.ticket] = time.monotonic()
            await self.say(thread, turn)
            await self.follow(thread, turn)

    async def _is_held(self, thread: Conversation) -> bool:
        return (await self.client.request("GET", f"/threads/{thread.id}/handoff")).json()["status"] == "held"

    # The end

    async def _read_updates(self, thread: Conversation) -> None:
        thread.updates = (await self.client.request("GET", f"/threads/{thread.id}/updates")).json()

    async def _has_settled(self, thread: Conversation) -> bool:
        """Whether every request and hold has ended, and the agent has said all that it owes."""
        reviews = await self._list_reviews(thread)
        await self._read_updates(thread)
        if not (reviews or thread.updates or thread.is_left_to_schedule):
            return True
        reported = {update["data"].get("approval_id") for update in thread.updates}
        for review in reviews:
            request = review.shown
            if request["status"] == "pending" or not (request["pauses_turn"] or request["id"] in reported):
                return False
        events = [update["data"]["event"] for update in thread.own_updates if update["kind"] == "handoff"]
        if events[-1:] == ["taken"]:
            return False
        interrupts: list[Json] = (await self._get_state(thread))["interrupts"]
        thread.was_left_paused = any("approver" not in each["value"] for each in interrupts)
        thread.runs = await self.list_runs(thread)
        if any(run["status"] in ("pending", "running") for run in thread.runs):
            return False
        return not updates.find_untold(thread, self._records)


def _note_void(reviews: list[Review], *, after: Turn) -> None:
    """Note that these requests can no longer be approved, if the turn that left them behind ran."""
    if after.run_id and not after.error:
        for review in reviews:
            review.note_void()
