"""What a user does in their own threads: send, repeat, cancel, talk over a run, answer, edit, regenerate and copy."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Collection

from benchmarks.fault_run import scripts
from benchmarks.fault_run.client import Client
from benchmarks.fault_run.plan import Plan
from benchmarks.fault_run.records import Conversation, Json, Period, Question, Records, Turn, mark, said_in
from benchmarks.fault_run.releases import amount_argument

_MODES = [["updates", "custom"], ["messages-tuple", "custom"], ["values"]]
_WHIMS = {"wait": 68, "cancel": 10, "talk over": 14, "revise": 6, "copy": 2}
_EDITED_AMOUNTS = range(200, 300)


class User:
    def __init__(self, name: str, client: Client, records: Records, plan: Plan, assistant: str | None) -> None:
        self.name = name
        self.client = client
        self.random = plan.random(name)
        self.threads: list[Conversation] = []
        self._records = records
        self._plan = plan
        self._assistant = assistant
        self._tickets = (f"{mark(name)}{number}" for number in itertools.count())

    # Threads

    async def begin(self) -> Conversation:
        thread_id = f"{self.random.getrandbits(64):016x}"
        await self.client.request("POST", "/threads", {"thread_id": thread_id, "if_exists": "do_nothing"})
        return self._add_thread(Conversation(thread_id, self.name))

    async def close(self, thread: Conversation) -> None:
        """Show that the thread still works, and read what it holds."""
        last = await self.say(thread, self.plain_turn(), label="turns: closing")
        await self.follow(thread, last)
        thread.messages = (await self._get_state(thread))["values"].get("messages", [])
        runs = thread.runs = await self.list_runs(thread)
        stored = {run["run_id"] for run in runs}
        for turn in thread.turns:
            turn.is_run_stored = turn.run_id in stored
        if last.error or not thread.messages or thread.messages[-1]["content"] != last.answer:
            thread.stuck = f"its closing message got no answer: {last.error}"
        elif any(run["status"] in ("pending", "running") for run in runs):
            thread.stuck = "a run is still open"

    @contextlib.asynccontextmanager
    async def patiently(self, thread: Conversation, complaint: str) -> AsyncIterator[None]:
        """Give up on the thread as stuck if the block takes too long."""
        try:
            async with asyncio.timeout(self._plan.patience):
                yield
        except TimeoutError:
            thread.stuck = f"{complaint} within {self._plan.patience:g} s"

    async def list_runs(self, thread: Conversation) -> list[Json]:
        return (await self.client.request("GET", f"/threads/{thread.id}/runs?limit=1000")).json()

    def _add_thread(self, thread: Conversation) -> Conversation:
        self.threads.append(thread)
        self._records.conversations.append(thread)
        return thread

    async def _get_state(self, thread: Conversation) -> Json:
        return (await self.client.request("GET", f"/threads/{thread.id}/state")).json()

    async def _copy(self, thread: Conversation) -> Conversation:
        self._records.tally["branches: copy"] += 1
        messages = (await self._get_state(thread))["values"].get("messages", [])
        said = said_in(messages)
        response = await self.client.request("POST", f"/threads/{thread.id}/copy")
        if not response.is_success:
            self._records.surprises.append(f"thread {thread.id} was not copied: {response.text}")
            return thread
        copy = response.json()
        return self._add_thread(Conversation(copy["thread_id"], self.name, said, copied_at=copy["created_at"]))

    # Messages

    async def act(self, thread: Conversation) -> None:
        """Send a message, perhaps with second thoughts, and wait until the thread is quiet."""
        [whim] = self.random.choices(list(_WHIMS), list(_WHIMS.values()))
        if whim == "cancel":
            turn = await self.say(thread, self._random_turn())
            await asyncio.sleep(self._moment())
            turn.cancels.add(await self.cancel(thread, turn.run_id))
            await self.follow(thread, turn)
        elif whim == "talk over":
            await self._talk_over(thread)
        elif whim == "revise" and "revise" in self._plan.habits:
            await self._revise(thread)
        elif whim == "copy" and "copy" in self._plan.habits:
            await self._take_turn(await self._copy(thread), self._random_turn())
        else:
            await self._take_turn(thread, self._random_turn())

    def plain_turn(self, *steps: Json, **answer_options: object) -> Turn:
        return scripts.scripted(next(self._tickets), *steps, **answer_options)

    def _random_turn(self) -> Turn:
        return scripts.compose(self.random, self._records, self._plan.habits, next(self._tickets))

    async def say(self, thread: Conversation, turn: Turn, *, label: str = "turns", **options: object) -> Turn:
        """Submit a turn's message, with these options of a run."""
        thread.turns.append(turn)
        body = {"input": {"messages": [{"role": "user", "content": turn.text}]}, **options}
        refusals = []
        if options.get("multitask_strategy") == "reject":
            refusals.append(409)
        retries = self.client.retries
        turn.run_id = await self._submit(thread, body, refusals, may_ask=bool(turn.steps))
        turn.was_resent = self.client.retries > retries
        if turn.run_id:
            self._records.tally[label] += 1
        return turn

    async def follow(self, thread: Conversation, turn: Turn) -> None:
        """Wait for a turn's run, if it was accepted, and record how it ended."""
        if turn.run_id:
            ending = await self.client.follow(thread.id, turn.run_id)
            turn.error = ending.error
            turn.is_waiting = ending.has_asked
        turn.period.close()

    async def cancel(self, thread: Conversation, run_id: str | None) -> str:
        action = self.random.choice(["interrupt", "rollback"])
        self._records.tally[f"faults: cancel, {action}"] += 1
        await self.client.request("POST", f"/threads/{thread.id}/runs/{run_id}/cancel?action={action}")
        return action

    async def _take_turn(self, thread: Conversation, turn: Turn, **options: object) -> None:
        await self.say(thread, turn, **options)
        await self._finish(thread, turn)

    async def _finish(self, thread: Conversation, turn: Turn) -> None:
        await self.follow(thread, turn)
        # Some questions are left open, for the next message to decline.
        if turn.is_waiting and not (turn.cancels or turn.error) and self.random.random() < 0.9:
            await self._answer(thread, turn)
            turn.period.close()

    async def _talk_over(self, thread: Conversation) -> None:
        first = await self.say(thread, self._random_turn())
        await asyncio.sleep(self._moment())
        strategy = self.random.choice(["enqueue", "enqueue", "interrupt", "rollback", "reject"])
        self._records.tally[f"faults: second message, {strategy}"] += 1
        if strategy in ("interrupt", "rollback"):
            first.cancels.add(strategy)
        second = await self.say(thread, self._random_turn(), multitask_strategy=strategy)
        if second.run_id:
            await self.follow(thread, first)
            await self._finish(thread, second)
        else:
            await self._finish(thread, first)

    async def _submit(
        self, thread: Conversation, body: Json, refusals: Collection[int] = (), *, may_ask: bool = True
    ) -> str | None:
        """Return the id of the run, or None if it was refused. Any refusal but those given is a surprise."""
        key = next(self._tickets)
        body = body | {"stream_mode": self.random.choice(_MODES)}
        if self._assistant:
            self._records.tally["requests: runs of the hand-built graph"] += 1
            body["assistant_id"] = self._assistant
        copies = 1
        if self.random.random() < 0.1:
            self._records.tally["faults: request sent twice"] += 1
            copies = 2
        requests = [self.client.submit(thread.id, body, key, needs_events=may_ask) for _ in range(copies)]
        run_ids = set()
        for response in await asyncio.gather(*requests):
            if response.is_success:
                run_ids.add(response.headers["Content-Location"].rpartition("/")[2])
            elif response.status not in refusals:
                self._records.surprises.append(f"thread {thread.id}: refused, {response.status} {response.text}")
        if len(run_ids) > 1:
            self._records.surprises.append(f"{key} made two runs")
        return min(run_ids, default=None)

    def _moment(self) -> float:
        """Return a delay that finds a run anywhere from still queued to nearly over."""
        return self.random.choice([0, 0, 0.3, 1.5]) * self.random.random()

    # Branches

    async def _revise(self, thread: Conversation) -> None:
        """Take a turn, and go back past it. The model then makes the same calls again."""
        before = await self._find_edit_point(thread)
        turn = self._random_turn()
        await self._take_turn(thread, turn)
        if turn.answer is None or not turn.run_id:
            return
        if before and self.random.random() < 0.6:
            await self._edit(thread, turn, before)
        else:
            await self._regenerate(thread, turn)

    async def _find_edit_point(self, thread: Conversation) -> str | None:
        """Return the checkpoint from which an edit would replace the next turn, and no other."""
        state = await self._get_state(thread)
        if state["next"]:
            return None  # A branch from an unfinished turn may replace that turn's message too.
        said = said_in(state["values"].get("messages", []))
        if any(turn.cancels and turn.text not in said for turn in thread.turns[-1:]):
            return None  # A cancelled run may have yet to store its message, which the branch would leave behind.
        return state["checkpoint_id"]

    async def _edit(self, thread: Conversation, turn: Turn, checkpoint_id: str) -> None:
        """Replace a turn. Its calls are made again at once, or else in a copy of the edited thread."""
        self._records.tally["branches: edit"] += 1
        turn.is_replaced = True
        if "copy" in self._plan.habits and self.random.random() < 0.5:
            await self._take_turn(thread, self.plain_turn(), checkpoint_id=checkpoint_id)
            await self._take_turn(await self._copy(thread), self.plain_turn(*turn.steps))
        else:
            await self._take_turn(thread, self.plain_turn(*turn.steps), checkpoint_id=checkpoint_id)

    async def _regenerate(self, thread: Conversation, turn: Turn) -> None:
        # The update that closed the previous turn has this run's id too, and comes before its message.
        own_steps = {"run_id": turn.run_id, "source": "loop"}
        query = {"metadata": own_steps, "select": ["checkpoint_id", "next"], "limit": 100}
        history = (await self.client.request("POST", f"/threads/{thread.id}/history", query)).json()
        before_replies = [state["checkpoint_id"] for state in history if state["next"] == ["model"]]
        if not before_replies:
            return
        self._records.tally["branches: regenerate"] += 1
        run_id = await self._submit(thread, {"checkpoint_id": before_replies[-1]})
        if run_id:
            turn.run_id = run_id
            await self._finish(thread, turn)

    # Answers

    async def _answer(self, thread: Conversation, turn: Turn) -> None:
        """Answer the pending calls, one or all at a time, until none is left or an answer is cut short."""
        while True:
            interrupts = (await self._get_state(thread))["interrupts"]
            pending = [each for each in interrupts if "approver" not in each["value"]]
            if not pending:
                turn.is_waiting = False
                return
            for interrupt in pending:
                self._record_question(interrupt)
            chosen = self.random.choice([pending, pending[:1]])
            # After a deploy, an edit may be refused because it names the old arguments.
            since_turn = Period(turn.period.start)
            may_be_refused = any(deploy.overlaps(since_turn) for deploy in self._records.deploys)
            run_id = await self._decide(thread, chosen, ["approve", "approve", "edit", "reject"], may_be_refused)
            if run_id is None:
                return
            if self.random.random() < 0.2:
                await self._stop_answer(thread, run_id, chosen)
                return
            ending = await self.client.follow(thread.id, run_id)
            if ending.error or not ending.has_asked:
                turn.error = ending.error
                turn.is_waiting = False
                return

    async def _stop_answer(self, thread: Conversation, run_id: str, interrupts: list[Json]) -> None:
        """Stop the run that brought an answer, and perhaps give another, with or without waiting for the stop."""
        question = self._records.questions[interrupts[0]["id"]]
        if question.approved_amount and self.random.random() < 0.6:
            await self._wait_for_effect(question.call_id)
        else:
            await asyncio.sleep(self._moment())
        await self.cancel(thread, run_id)
        if self.random.random() < 0.5:
            await self.client.follow(thread.id, run_id)
        if "change-answer" in self._plan.habits:
            second_run_id = await self._decide(thread, interrupts[:1], ["reject", "edit"], may_be_refused=True)
            if second_run_id:
                self._records.tally["answers: changed after a stop"] += 1
                await self.client.follow(thread.id, second_run_id)
            else:
                self._records.tally["answers: too late to change"] += 1
        await self.client.follow(thread.id, run_id)

    async def _wait_for_effect(self, call_id: str) -> None:
        """Wait a little for a call to reach the receiver, so that a stop finds it in mid-effect."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(5):
                while not any(effect.call_id == call_id for effect in self._records.effects[-50:]):
                    await asyncio.sleep(0.05)

    def _record_question(self, interrupt: Json) -> None:
        [call] = interrupt["value"]["action_requests"]
        args = call["args"]
        shown_amount = args.get(amount_argument(args))
        question = Question(args["ticket"], interrupt["value"]["call_id"], shown_amount)
        self._records.questions.setdefault(interrupt["id"], question).shown_amount = shown_amount

    async def _decide(
        self, thread: Conversation, interrupts: list[Json], kinds: list[str], may_be_refused: bool
    ) -> str | None:
        """Send a decision of one of these kinds on each interrupt. They are recorded only if they are accepted."""
        resume = {}
        amounts = {}
        for interrupt in interrupts:
            kind = self.random.choice(kinds)
            self._records.tally[f"answers: {kind}"] += 1
            decision: Json = {"type": kind}
            amount = None
            if kind == "approve":
                amount = self._records.questions[interrupt["id"]].shown_amount
            elif kind == "edit":
                [call] = interrupt["value"]["action_requests"]
                amount = self.random.choice(_EDITED_AMOUNTS)
                args = call["args"] | {amount_argument(call["args"]): amount}
                decision["edited_action"] = {"name": call["name"], "args": args}
            resume[interrupt["id"]] = {"decisions": [decision]}
            amounts[interrupt["id"]] = amount

        refusals = []
        if may_be_refused:
            refusals.append(422)
        run_id = await self._submit(thread, {"command": {"resume": resume}}, refusals)
        if run_id:
            for interrupt_id, amount in amounts.items():
                self._records.questions[interrupt_id].approved_amount = amount
        return run_id
