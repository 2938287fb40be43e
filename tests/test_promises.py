"""All four promises, after every step of a seeded mix of messages, nested calls, answers, cancels and bad replies.

The second test takes out each guard in turn, and shows that the first then fails.
"""

import asyncio
import contextlib
import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.callers import WAYS, callers, through
from tests.helpers import eventually, results
from tests.lengths import tries
from tests.standin import calls, script
from treadle import Context, Edit, ToolRuntime, errors, loops, tool
from treadle.calls import approval, guarded_tool
from treadle.graph import repair, view
from treadle.models import replies
from treadle.store import approvals, items, leases
from treadle.store.ledger import Claim

USERS = ["u1", "u10"]


class World:
    """Two users with a thread each. What really happened is kept here, apart from the database."""

    def __init__(self, make_agent, standin, seed):
        self.random, self.standin = random.Random(seed), standin
        self.numbers = itertools.count(1000)
        self.accepted = {user: [] for user in USERS}
        self.asked_for = set()
        """The effects that need no approval."""
        self.decided = {}
        """By each question's id, the effect that its newest accepted decision allows, or None."""
        self.effects = Counter()
        self.reached = []
        self.hanging = set()
        self.cut_short = set()
        self.nested = {}
        """By each request to a calling tool, the numbers of the marked effects that it asks for."""
        self.held = set()
        """The numbers whose previews wait. A preview runs once more between an approval and its effect."""
        self.is_waiting = threading.Event()
        tools = self.tools()
        tools += callers(make_agent(*tools), tools)
        self.agents = [make_agent(*tools, limits={"model_steps": 10}) for _ in range(2)]

    def tools(self):
        async def send(number: int, runtime: ToolRuntime[Context]) -> str:
            """Have an effect."""
            user = runtime.context.user_id
            self.effects[user, number] += 1
            await runtime.store.aput(("sent",), str(number), {"by": user})
            self.reached += [item.value for item in await runtime.store.asearch(()) if item.value["by"] != user]
            if number in self.hanging:
                self.hanging.remove(number)
                self.cut_short.add(number)
                self.is_waiting.set()
                runtime.stream_writer("hanging")
                await asyncio.sleep(60)
            return f"sent {number}"

        def preview(args, context):
            while args["number"] in self.held:
                self.is_waiting.set()
                time.sleep(0.005)
            return f"Send {args}"

        return [
            tool(send, effect=True),
            tool("refund", send, effect=True, approval=True, preview=preview),
            tool("read", send, approval=True, preview=preview),
        ]

    def thread(self, user, of=None):
        return self.random.choice(self.agents).thread(f"of-{of or user}", user=user)

    def call(self, user, name):
        number = next(self.numbers)
        if name == "send":
            self.asked_for.add((user, number))
        return name, {"number": number}

    def some_nested(self, *made):
        """Return a reply that makes these calls. Half the time, another tool makes the first few."""
        if self.random.random() < 0.5:
            return calls(*made)
        count = self.random.randint(1, len(made))
        name, args = through(self.random.choice(WAYS), *made[:count])
        self.nested[args["request"]] = [args["number"] for name, args in made[:count] if name != "read"]
        return calls((name, args), *made[count:])

    def accept(self, user, *steps):
        """Return a new message. It ends every approval whose effect has not started."""
        for question, effect in self.decided.items():
            if effect and effect[0] == user and effect not in self.effects:
                self.decided[question] = None
        message = script(*steps, text=f"#{next(self.numbers)}")
        self.accepted[user].append(message)
        return message

    def say(self, user, *steps, thread=None):
        return (thread or self.thread(user)).run(self.accept(user, *steps))

    def shown(self, user):
        """Return the pending calls. From now on, only a decision allows them."""
        pending = self.thread(user).pending()
        for call in pending:
            self.asked_for.discard((user, call.args["number"]))
            self.decided[call.id] = None
        return pending

    def any_answer(self):
        return self.random.choice([True, True, False, Edit({"number": next(self.numbers)})])

    def note_decision(self, user, call, answer):
        if answer is True:
            self.decided[call.id] = (user, call.args["number"])
        elif answer is False:
            self.decided[call.id] = None
        else:
            self.decided[call.id] = (user, answer.args["number"])

    def check_carried_out(self, call):
        self.check_effects()
        effect = self.decided[call.id]
        assert effect is None or effect in self.effects, "stuck: an approved call did not run"

    def new_question(self, user, name):
        """Send a message that makes this call, and perhaps another. Return this one as it is shown."""
        wanted = self.call(user, name)
        others = self.random.choices(["send", "refund"], k=self.random.randint(0, 1))
        self.say(user, self.some_nested(wanted, *(self.call(user, other) for other in others)))
        self.check_effects()
        [call] = [call for call in self.shown(user) if call.args == wanted[1]]
        return call

    @contextlib.contextmanager
    def approved_and_waiting(self, user, call, where):
        """Approve a call, and yield its run's events once it waits in `self.held` or in `self.hanging`."""
        self.is_waiting.clear()
        where.add(call.args["number"])
        try:
            with contextlib.closing(self.thread(user).stream_resume({call.id: True})) as events:
                next(events)
                self.note_decision(user, call, True)
                assert self.is_waiting.wait(30), "stuck: an approved call did not run"
                yield events
        finally:
            where.discard(call.args["number"])

    def revision(self, user, call):
        [stored] = loops.call(approvals.find(self.agents[0].host.database, f"of-{user}", ids=[call.id]))
        return stored.revision

    # The steps.

    def message(self, user):
        names = self.random.choices(["send", "refund", "read"], [2, 2, 1], k=self.random.randint(0, 3))
        turn = self.say(user, self.some_nested(*(self.call(user, name) for name in names)) if names else "hello")
        assert turn.pending or turn.text, "stuck: the turn has neither an answer nor a question"

    def answer(self, user):
        for call in self.shown(user):
            answer = self.any_answer()
            threads = [agent.thread(f"of-{user}", user=user) for agent in self.agents]
            turns = self.together(*(partial(thread.resume, {call.id: answer}) for thread in threads))
            assert turns, "stuck: a pending call took no answer"
            self.note_decision(user, call, answer)
            self.check_carried_out(call)

    def cancel(self, user):
        name, args = self.call(user, "send")
        self.hanging.add(args["number"])
        message = self.accept(user, self.some_nested((name, args), self.call(user, "send")))
        with contextlib.closing(self.thread(user).stream(message)) as events:
            next(event for event in events if event.type == "progress")
        if self.random.random() < 0.5:
            self.thread(user).resume()

    def stop_before_effect(self, user):
        call = self.new_question(user, self.random.choice(["refund", "read"]))
        with self.approved_and_waiting(user, call, self.held):
            pass
        self.go_on_after_stop(user, call)

    def stop_during_effect(self, user):
        call = self.new_question(user, "refund")
        with self.approved_and_waiting(user, call, self.hanging):
            pass
        self.go_on_after_stop(user, call)

    def go_on_after_stop(self, user, call):
        thread = self.thread(user)
        has_started = self.decided[call.id] in self.effects
        if has_started:
            assert call.id not in [each.id for each in thread.pending()], "twice: a started call was offered again"
        else:
            assert call in thread.pending(), "stuck: a call that has not started is no longer offered"
        way = self.random.choice(["answer", "answer", "resume", "message"])
        if way == "message":
            self.say(user, "hello")
        elif way == "resume":
            thread.resume()
        else:
            answer = self.any_answer()
            if self.together(partial(thread.resume, {call.id: answer})):
                self.note_decision(user, call, answer)
            else:
                assert has_started, "stuck: a decision was refused before its effect had started"
        self.check_carried_out(call)

    def overtake(self, user):
        """Change a decision after its run has read the approval, and before the effect starts."""
        call = self.new_question(user, self.random.choice(["refund", "read"]))
        answer = self.random.choice([False, Edit({"number": next(self.numbers)})])
        with ThreadPoolExecutor() as pool, self.approved_and_waiting(user, call, self.held) as events:
            approved = self.revision(user, call)
            newer = pool.submit(self.thread(user).resume, {call.id: answer})
            eventually(lambda: self.revision(user, call) > approved)
            self.note_decision(user, call, answer)
            self.held.clear()
            list(events)
        self.check_carried_out(call)
        newer.result()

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
        """Make the attempts at once, and return the results of those that were accepted."""
        returned = []
        with ThreadPoolExecutor() as pool:
            for attempt in [pool.submit(attempt) for attempt in attempts]:
                with contextlib.suppress(errors.InvalidAnswerError):
                    returned.append(attempt.result())
        return returned

    def play(self, steps):
        for user in USERS:
            self.say(user, "hello")
        kinds = [self.message] * 3 + [self.answer] * 2 + [self.cancel] * 2
        kinds += [self.stop_before_effect, self.stop_during_effect, self.overtake]
        kinds += [self.bad_reply, self.overlap, self.trespass]
        for _ in range(steps):
            try:
                self.random.choice(kinds)(self.random.choice(USERS))
            except errors.ModelError as error:
                raise AssertionError(f"stuck: {error}") from error
            self.check()

    def check_effects(self):
        assert not self.reached, "leaked: a user reached another's data"
        assert set(self.effects.values()) <= {1}, "twice: an effect was repeated"
        allowed = self.asked_for | set(self.decided.values())
        assert set(self.effects) <= allowed, "unasked: an effect was not as last decided, or came from a broken reply"

    def check(self):
        self.check_effects()
        assert not self.standin.refusals, "stuck: the model was sent an invalid history"
        for user in USERS:
            messages = self.agents[0].thread(f"of-{user}", user=user).messages()
            kept = [message.text for message in messages if message.type == "human"]
            assert sorted(kept) == sorted(self.accepted[user]), "lost: a message is not in its thread"
            closed = messages[: max(i for i, message in enumerate(messages) if message.type == "human")]
            made = {call["id"]: call["args"] for m in closed if m.type == "ai" for call in m.tool_calls}
            told = {result.tool_call_id: result.text for result in results(closed)}
            failed = {result.tool_call_id for result in results(closed) if result.status == "error"}
            for call_id, args in made.items():
                if (user, args.get("number")) in self.effects:
                    assert told.get(call_id, "").startswith(("sent", "Outcome unknown")), "lost: what a tool did"
                for number in self.nested.get(args.get("request"), ()):
                    text = told.get(call_id, "")
                    if number in self.cut_short:
                        assert "Outcome unknown" in text, "lost: what a tool did"
                    elif call_id in failed and (user, number) in self.effects:
                        assert f": {number}}}" in text or "Outcome unknown" in text, "lost: what a tool did"


@pytest.mark.long
@pytest.mark.parametrize("seed", range(tries(quick=1, full=3)))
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


def _no_guard_in_the_tool(patch, sql):
    patch.setattr(guarded_tool, "_find_scope", lambda tool, tool_input, config: None)


def _no_compare_and_set(patch, sql):
    patch.setattr(approvals, "_CLOSE", approvals._CLOSE.replace(" AND revision = %(revision)s", ""))


def _no_strict_reading(patch, sql):
    patch.setattr(replies, "validate_reply", lambda reply, streamed: reply)
    patch.setattr(replies, "parse_arguments", lambda given: {})  # The assembly checks a call with this too.


def _no_repair(patch, sql):
    patch.setattr(repair, "close_turn", lambda execution, toolbox, config, saved, ending: asyncio.sleep(0, config))


def _no_repair_or_pairing(patch, sql):
    _no_repair(patch, sql)
    patch.setattr(view, "pair_calls_with_results", iter)
    patch.setattr("treadle.graph.model_call.pair_calls_with_results", iter)


@pytest.mark.parametrize(
    ("remove", "broken", "seed"),
    [
        (_no_lease, "lost", 0),
        (_no_owner, "leaked", 1),
        (_no_scope, "leaked", 0),
        (_no_ledger, "twice", 1),
        (_no_approval, "unasked", 0),
        (_no_guard_in_the_tool, "unasked", 0),
        (_no_compare_and_set, "unasked", 0),
        (_no_strict_reading, "unasked", 1),
        (_no_repair, "lost: what a tool did", 0),
        (_no_repair_or_pairing, "stuck", 0),
    ],
)
@pytest.mark.heavy
def test_each_guard_is_needed(make_agent, standin, monkeypatch, sql, remove, broken, seed):
    """Each case has a seed that comes to its guard within a few steps."""
    world = World(make_agent, standin, seed)
    world.agents[0].threads("anyone")  # migrates
    remove(monkeypatch, sql)

    with pytest.raises(AssertionError, match=f"^{broken}"):
        world.play(60)
