"""What a user does in their own threads: send, repeat, cancel, talk over a run, and answer what is asked."""

import asyncio
import itertools
from random import Random

from benchmarks.fault_run import scripts
from benchmarks.fault_run.client import Client
from benchmarks.fault_run.records import Conversation, Effect, Json, Records, Turn, mark

_MODES = [["updates", "custom"], ["messages-tuple", "custom"], ["values"]]


class User:
    def __init__(self, name: str, client: Client, records: Records, random: Random) -> None:
        self.name, self.client, self.random = name, client, random
        self._records = records
        self._tickets = (f"{mark(name)}{number}" for number in itertools.count())

    async def begin(self) -> Conversation:
        thread = Conversation(f"{self.random.getrandbits(64):016x}", self.name)
        await self.client.request("POST", "/threads", {"thread_id": thread.id, "if_exists": "do_nothing"})
        self._records.conversations.append(thread)
        return thread

    async def act(self, thread: Conversation) -> None:
        """Send a message, perhaps with second thoughts, and wait until the thread is quiet."""
        turns = [await self.say(thread)]
        whim = self.random.choices(["wait", "cancel", "talk over"], [76, 10, 14])[0]
        if whim == "cancel":
            turns[0].cancels.add(await self._cancel(thread, turns[0].run_id))
        elif whim == "talk over":
            await asyncio.sleep(self._moment())
            strategy = self.random.choice(["enqueue", "enqueue", "interrupt", "rollback", "reject"])
            self._records.tally[f"faults: second message, {strategy}"] += 1
            if strategy in ("interrupt", "rollback"):
                turns[0].cancels.add(strategy)
            turns.append(await self.say(thread, strategy=strategy))
        accepted = [turn for turn in turns if turn.run_id]
        for turn in accepted:
            await self.client.follow(thread.id, turn.run_id)
        # Some questions are left open, for the next message to decline.
        if accepted and accepted[-1].asks and not accepted[-1].cancels and self.random.random() < 0.9:
            accepted[-1].answered = await self._answer(thread)

    async def say(self, thread: Conversation, *, strategy: str = "enqueue", plain: bool = False) -> Turn:
        ticket = next(self._tickets)
        turn = scripts.plain(ticket) if plain else scripts.compose(self.random, self._records, self.name, ticket)
        thread.turns.append(turn)
        body = {"input": {"messages": [{"role": "user", "content": turn.text}]}, "multitask_strategy": strategy}
        turn.run_id = await self._submit(thread, body, ticket, may_refuse=409 if strategy == "reject" else None)
        self._records.tally["turns: closing" if plain else "turns"] += bool(turn.run_id)
        return turn

    async def _submit(self, thread: Conversation, body: Json, key: str, may_refuse: int | None = None) -> str | None:
        body = body | {"stream_mode": self.random.choice(_MODES)}
        copies = 2 if self.random.random() < 0.1 else 1
        self._records.tally["faults: request sent twice"] += copies - 1
        responses = await asyncio.gather(*(self.client.submit(thread.id, body, key) for _ in range(copies)))
        run_ids = {r.headers["Content-Location"].rpartition("/")[2] for r in responses if r.is_success}
        if len(run_ids) > 1:
            self._records.surprises.append(f"{key} made two runs")
        for response in responses:
            if not response.is_success and response.status_code != may_refuse:
                self._records.surprises.append(f"{key} was refused: {response.status_code} {response.text}")
        return min(run_ids, default=None)

    async def _answer(self, thread: Conversation) -> bool:
        """Answer the pending calls, one or all at a time. True if none is left, and no answer was cut short."""
        while pending := (await self.client.request("GET", f"/threads/{thread.id}/state")).json()["interrupts"]:
            chosen = self.random.choice([pending, pending[:1]])
            resume = {asked["id"]: {"decisions": [self._decide(asked["value"])]} for asked in chosen}
            if not (run_id := await self._submit(thread, {"command": {"resume": resume}}, next(self._tickets))):
                return False
            cancelled = self.random.random() < 0.1 and await self._cancel(thread, run_id)
            error = await self.client.follow(thread.id, run_id)
            if error and not cancelled and error["error"] != "WorkerLostError":
                self._records.surprises.append(f"the answer {run_id} in thread {thread.id} failed: {error}")
            if error or cancelled:
                return False
        return True

    def _decide(self, question: Json) -> Json:
        [call] = question["action_requests"]
        kind = self.random.choice(["approve", "approve", "edit", "reject"])
        self._records.tally[f"answers: {kind}"] += 1
        args = call["args"] | ({"amount": 200} if kind == "edit" else {})
        if kind != "reject":
            self._records.allowed.add(Effect(self.name, **args))
        return {"type": kind} | ({"edited_action": {"name": call["name"], "args": args}} if kind == "edit" else {})

    async def _cancel(self, thread: Conversation, run_id: str | None) -> str:
        action = self.random.choice(["interrupt", "rollback"])
        self._records.tally[f"faults: cancel, {action}"] += 1
        await asyncio.sleep(self._moment())
        await self.client.request("POST", f"/threads/{thread.id}/runs/{run_id}/cancel?action={action}")
        return action

    def _moment(self) -> float:
        """From a run that is still queued to one that is nearly over."""
        return self.random.choice([0, 0, 0.3, 1.5]) * self.random.random()
