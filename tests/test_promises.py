"""All four promises, after every step of a seeded mix of messages, answers, cancels and bad replies.

The second test takes out each guard in turn, and shows that the first then fails.
"""

import asyncio
import contextlib
import itertools
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.helpers import results
from tests.standin import calls, script
from treadle import Context, Edit, ToolRuntime, errors, tool
from treadle.calls import approval
from treadle.graph import repair, view
from treadle.models import replies
from treadle.store import items, leases
from treadle.store.ledger import Claim

USERS = ["u1", "u10"]


class World:
    """Two users with a thread each. What really happened is kept here, apart from the database."""

    def __init__(self, make_agent, standin, seed):
        self.random, self.standin = random.Random(seed), standin
        self.numbers = itertools.count(1000)
        self.accepted = {user: [] for user in USERS}
        self.asked_for = set()
        self.effects = Counter()
        self.reached = []
        self.hanging = set()
        tools = self.tools()
        self.agents = [make_agent(*tools, limits={"model_steps": 4}) for _ in range(2)]

    def tools(self):
        async def send(number: int, runtime: ToolRuntime[Context]) -> str:
            """Have an effect."""
            user = runtime.context.user_id
            self.effects[user, number] += 1
            await runtime.store.aput(("sent",), str(number), {"by": user})
            self.reached += [item.value for item in await runtime.store.asearch(()) if item.value["by"] != user]
            if number in self.hanging:
                self.hanging.remove(number)
                runtime.stream_writer("hanging")
                await asyncio.sleep(60)
            return f"sent {number}"

        return [
            tool(send, effect=True),
            tool("refund", send, effect=True, approval=True),
            tool("read", send, approval=True),
        ]

    def thread(self, user, of=None):
        return self.random.choice(self.agents).thread(f"of-{of or user}", user=user)

    def call(self, user, name):
        number = next(self.numbers)
        if name == "send":
            self.asked_for.add((user, number))
        return name, {"number": number}

    def say(self, user, *steps, thread=None):
        message = script(*steps, text=f"#{next(self.numbers)}")
        self.accepted[user].append(message)
        return (thread or self.thread(user)).run(message)

    # The steps.

    def message(self, user):
        names = self.random.choices(["send", "refund", "read"], [2, 2, 1], k=self.random.randint(0, 3))
        turn = self.say(user, calls(*(self.call(user, name) for name in names)) if names else "hello")
        assert turn.pending or turn.text, "stuck: the turn has neither an answer nor a question"

    def answer(self, user):
        for call in self.thread(user).pending():
            answer = self.random.choice([True, True, False, Edit({"number": next(self.numbers)})])
            if answer:
                self.asked_for.add((user, (call if answer is True else answer).args["number"]))
            threads = [agent.thread(f"of-{user}", user=user) for agent in self.agents]
            self.together(*(partial(thread.resume, {call.id: answer}) for thread in threads))

    def cancel(self, user):
        name, args = self.call(user, "send")
        self.hanging.add(args["number"])
        message = script(calls((name, args), self.call(user, "send")), text=f"#{next(self.numbers)}")
        self.accepted[user].append(message)
        with contextlib.closing(self.thread(user).stream(message)) as events:
            next(event for event in events if event.type == "progress")
        if self.random.random() < 0.5:
            self.thread(user).resume()

    def bad_reply(self, user):
        unasked = f'{{"number": {next(self.numbers)}'
        for step in [
            calls(("send", unasked), finish=self.random.choice(["length", "tool_calls"])),
            self.random.choice(
                [calls(("send", {"number": next(self.numbers)}), drop=True), {"status": 402}, calls(("nope", "[1]"))]
            ),
        ]:
            with contextlib.suppress(errors.ModelBalanceError):
                self.say(user, step)

    def overlap(self, user):
        slow = {"say": "hello", "delay": 0.05}
        threads = [agent.thread(f"of-{user}", user=user) for agent in self.agents]
        self.together(*(partial(self.say, user, slow, thread=thread) for thread in threads))

    def trespass(self, user):
        [other] = set(USERS) - {user}
        theirs = self.thread(user, of=other)
        for attempt in (theirs.messages, theirs.resume, lambda: theirs.run("Hello")):
            with contextlib.suppress(errors.ThreadNotFoundError):
                self.reached.append(attempt())

    def together(self, *attempts):
        with ThreadPoolExecutor() as pool:
            for attempt in [pool.submit(attempt) for attempt in attempts]:
                with contextlib.suppress(errors.InvalidAnswerError):
                    attempt.result()

    def play(self, steps):
        for user in USERS:
            self.say(user, "hello")
        kinds = (
            [self.message] * 3 + [self.answer] * 2 + [self.cancel] * 2 + [self.bad_reply, self.overlap, self.trespass]
        )
        for _ in range(steps):
            try:
                self.random.choice(kinds)(self.random.choice(USERS))
            except errors.ModelError as error:
                raise AssertionError(f"stuck: {error}") from error
            self.check()

    def check(self):
        assert not self.reached, "leaked: a user reached another's data"
        assert set(self.effects.values()) <= {1}, "twice: an effect was repeated"
        assert set(self.effects) <= self.asked_for, "unasked: an effect was not approved, or came from a broken reply"
        assert not self.standin.refusals, "stuck: the model was sent an invalid history"
        for user in USERS:
            messages = self.agents[0].thread(f"of-{user}", user=user).messages()
            kept = [message.text for message in messages if message.type == "human"]
            assert sorted(kept) == sorted(self.accepted[user]), "lost: a message is not in its thread"
            closed = messages[: max(i for i, message in enumerate(messages) if message.type == "human")]
            made = {call["id"]: call["args"] for m in closed if m.type == "ai" for call in m.tool_calls}
            told = {result.tool_call_id: result.text for result in results(closed)}
            for call_id, args in made.items():
                if (user, args.get("number")) in self.effects:
                    assert told.get(call_id, "").startswith(("sent", "Outcome unknown")), "lost: what a tool did"


@pytest.mark.parametrize("seed", range(3))
def test_the_promises_hold(make_agent, standin, seed):
    world = World(make_agent, standin, seed)

    world.play(60)

    assert len(world.effects) > 20


def _no_lease(patch, sql):
    patch.setattr(leases, "_TAKE", leases._TAKE.replace("lease IS NULL OR", "true OR"))
    sql("CREATE OR REPLACE FUNCTION treadle.hold_lease(token bigint) RETURNS void LANGUAGE sql AS ''")


def _no_owner(patch, sql):
    patch.setattr(leases, "_TAKE", leases._TAKE.replace("coalesce(user_id = %(user)s, true)", "true"))


def _no_scope(patch, sql):
    patch.setattr(items, "scope", lambda user_id: "everyone")


def _no_ledger(patch, sql):
    write = Claim.write
    every = ["running", "unknown", "succeeded", "failed"]
    patch.setattr(Claim, "write", lambda *args, **options: write(*args, **options | {"again": every}))


def _no_approval(patch, sql):
    patch.setattr(approval, "_needs_approval", lambda *_: asyncio.sleep(0, False))


def _no_strict_reading(patch, sql):
    patch.setattr(replies, "validate_reply", lambda reply, streamed: reply)


def _no_repair(patch, sql):
    patch.setattr(repair, "close_turn", lambda execution, toolbox, config, saved, ending: asyncio.sleep(0, config))


def _no_repair_or_pairing(patch, sql):
    _no_repair(patch, sql)
    patch.setattr(view, "pair_calls_with_results", iter)
    patch.setattr("treadle.graph.model_call.pair_calls_with_results", iter)


@pytest.mark.parametrize(
    ("remove", "broken"),
    [
        (_no_lease, "lost"),
        (_no_owner, "leaked"),
        (_no_scope, "leaked"),
        (_no_ledger, "twice"),
        (_no_approval, "unasked"),
        (_no_strict_reading, "unasked"),
        (_no_repair, "lost: what a tool did"),
        (_no_repair_or_pairing, "stuck"),
    ],
)
def test_each_guard_is_needed(make_agent, standin, monkeypatch, sql, remove, broken):
    world = World(make_agent, standin, seed=0)
    world.agents[0].threads("anyone")  # migrates
    remove(monkeypatch, sql)

    with pytest.raises(AssertionError, match=f"^{broken}"):
        world.play(60)
