"""From the records to the promises that broke. Each count is a list of its cases."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.fault_run.desk import approvals, holds, updates, webhooks
from benchmarks.fault_run.desk.rules import PAUSING_TOOL, needs_review
from benchmarks.fault_run.later import bookings, schedules
from benchmarks.fault_run.later.rules import turn_ticket
from benchmarks.fault_run.model import FOLLOW_UP
from benchmarks.fault_run.plan import Plan
from benchmarks.fault_run.records import (
    Conversation,
    Effect,
    Json,
    Question,
    Records,
    Turn,
    owners,
    results_in,
    said_in,
)
from benchmarks.fault_run.releases import NAMES
from benchmarks.fault_run.scripts import EFFECT_TOOLS, NESTING_TOOLS

_NESTING_TOOLS = {*NESTING_TOOLS, PAUSING_TOOL}
_PAYING_TOOLS = {*EFFECT_TOOLS, *_NESTING_TOOLS, *NAMES["send_tool"]}
_UPGRADE_COUNTS = ("lost turns", "repeated effects")
_CRASHES_TO_GIVE_UP = 3


@dataclass(frozen=True)
class Report:
    broken: dict[str, list[str]]
    tally: Counter[str]


def count(records: Records, plan: Plan) -> Report:
    """Compare the records with the threads. In an upgrade, only loss and repeats count, and the rest is tallied."""
    threads = records.conversations
    is_upgrade = plan.upgrade_from is not None
    judge = _Judge(records, is_upgrade)
    misplaced = [f"{each} ran as the wrong user" for each in records.effects if owners(each.ticket) != {each.user}]
    orders = records.later.orders.values()
    misplaced += [f"{each} ran as the wrong user" for each in orders if owners(each.ticket) != {each.user}]
    tally = records.tally + judge.tally()
    broken = {
        "lost turns": [f"thread {thread.id}: {case}" for thread in threads for case in judge.lost_turns(thread)],
        "stuck threads": [f"thread {thread.id}: {thread.stuck}" for thread in threads if thread.stuck],
        "repeated effects": [*judge.repeated_effects(), *bookings.repeated(records)],
        "unapproved effects": list(judge.unapproved_effects()),
        "data seen by the wrong user": records.leaks + misplaced,
        "ready but not working": records.false_readiness,
    }
    if plan.has_desk:
        broken["effects without a valid second approval"] = list(approvals.effects_without_approval(records))
        broken["model replies in a held thread"] = list(holds.replies_while_held(records))
    if plan.has_desk or plan.has_later_work:
        broken["updates lost or doubled"] = list(updates.lost_or_doubled(records))
    if "bookings" in plan.habits:
        broken["outcomes left unknown or settled wrongly"] = list(bookings.unknown_or_wrong(records))
        broken["bookings half done and not on the desk"] = list(bookings.half_done(records))
        broken["undos done twice or unasked"] = list(bookings.undone_twice_or_unasked(records))
        tally += bookings.tally(records)
    if "schedules" in plan.habits:
        broken["schedules missed or doubled"] = list(schedules.missed_or_doubled(records, plan.patience))
        tally += schedules.tally(records)
    if "webhooks" in plan.habits:
        broken["webhook events that never arrived"] = list(webhooks.never_arrived(records))
    broken["other surprises"] = [
        *records.surprises,
        *_early_expiries(threads),
        *approvals.surprises(records),
        *webhooks.surprises(records),
    ]
    if is_upgrade:
        for name in broken.keys() - _UPGRADE_COUNTS:
            tally[f"not counted in an upgrade: {name}"] = len(broken.pop(name))
    return Report(broken, tally)


class _Judge:
    def __init__(self, records: Records, is_upgrade: bool) -> None:
        self._records = records
        self._is_upgrade = is_upgrade
        self._by_call = Counter(effect.call_id for effect in records.effects)
        self._paying_turns = {effect.ticket.rpartition(".")[0] for effect in records.effects}
        self._paying_turns |= {
            turn_ticket(each.ticket) for each in records.later.orders.values() if each.state == "booked"
        }
        self._questions: defaultdict[str, list[Question]] = defaultdict(list)
        for question in records.questions.values():
            self._questions[question.call_id].append(question)

    def tally(self) -> Counter[str]:
        threads = self._records.conversations
        tally = Counter(threads=len(threads), effects=len(self._records.effects))
        unknown_calls = set()
        for thread in threads:
            for turn in thread.turns:
                if turn.error and turn.answer and not turn.cancels:
                    tally[f"turns: ended with {turn.error['error']}"] += 1
            unknown_calls.update(call["id"] for call, result in _results(thread) if _is_unknown(result))
            for update in thread.updates:
                tally[f"updates: {update['kind']} {update['data'].get('outcome', '')}".strip()] += 1
            tally["turns: follow-ups"] += sum(message["content"] == FOLLOW_UP for message in thread.messages)
        tally["reviews"] = len(self._records.desk.reviews)
        tally["effects: after a review"] = sum(needs_review(effect.ticket) for effect in self._records.effects)
        tally["unknown outcomes: had happened"] = len(unknown_calls & self._by_call.keys())
        tally["unknown outcomes: had not happened"] = len(unknown_calls - self._by_call.keys())
        return tally

    # Effects

    def repeated_effects(self) -> Iterator[str]:
        """Yield each call that took effect twice, and each payment that two calls made with no one asked."""
        tickets = {effect.call_id: effect.ticket for effect in self._records.effects}
        for call_id, times in self._by_call.items():
            if times > 1:
                yield f"{tickets[call_id]} happened {times} times, by one call"
        unasked = Counter(ticket for call_id, ticket in tickets.items() if call_id not in self._questions)
        for ticket, times in unasked.items():
            if times > 1 and not needs_review(ticket):
                yield f"{ticket} happened {times} times, by calls that did not ask"

    def unapproved_effects(self) -> Iterator[str]:
        for effect in self._records.effects:
            allowed = self._allowed_amounts(effect)
            if effect.amount not in allowed and not needs_review(effect.ticket):
                questions = self._questions.get(effect.call_id, "no question")
                yield f"{effect.ticket} paid {effect.amount}, after {questions}"

    def _allowed_amounts(self, effect: Effect) -> list[int | None]:
        if effect.call_id not in self._questions:
            return [self._records.needs_no_approval.get(effect.ticket)]
        return [each.approved_amount for each in self._questions[effect.call_id] if each.ticket == effect.ticket]

    # Turns

    def lost_turns(self, thread: Conversation) -> Iterator[str]:
        if not thread.messages:
            return  # It is stuck, and was not read.
        said = said_in(thread.messages)
        if said[: len(thread.inherited)] != thread.inherited:
            yield "it does not begin with the messages of the thread that it is a copy of"
        for call, result in _results(thread):
            if self._is_contradicted(call, result):
                times = self._by_call[call["id"]]
                yield f"{call['args'].get('ticket')} happened {times} times, but its result is {result['content']!r}"

        # A request that timed out may arrive after its retry was refused or rolled back. It is then a new run,
        # which the user knows nothing of, and which may decline a call or stop a turn.
        late = [turn for turn in thread.turns if turn.was_resent and not turn.is_run_stored and turn.text in said]
        late = [turn for turn in late if not turn.run_id or "rollback" in turn.cancels]
        answers = Counter(message["content"] for message in thread.messages if message["type"] == "ai")
        accepted = [turn for turn in thread.turns if turn.run_id and turn not in late]
        for turn in accepted:
            times = said.count(turn.text)
            if not turn.error:  # A turn that goes on after a pause may reply to updates in its answer.
                answers[turn.answer] += answers[f"{FOLLOW_UP} {turn.answer}"]
            if times != self._expected_times(turn):
                yield f"{turn.ticket} is there {times} times, after {turn.cancels or 'no cancel'} and {turn.error}"
            elif self._is_owed_an_answer(turn) and answers[turn.answer] != 1 and not late:
                yield f"{turn.ticket} has {answers[turn.answer]} answers, and its error is {turn.error}"

        order = [turn.text for turn in accepted if turn.text in said]
        if order != [text for text in dict.fromkeys(said) if text in order]:
            yield "its messages are out of order"

    def _expected_times(self, turn: Turn) -> int:
        is_rolled_back = "rollback" in turn.cancels and not turn.is_run_stored
        if turn.is_replaced or (is_rolled_back and turn.ticket not in self._paying_turns):
            return 0
        return 1

    def _is_owed_an_answer(self, turn: Turn) -> bool:
        if turn.answer is None or turn.cancels or turn.is_replaced:
            return False
        if turn.error:
            return not self._is_excused(turn, turn.error["error"])
        return not turn.is_waiting

    def _is_excused(self, turn: Turn, error: str) -> bool:
        """Whether the documentation allows this turn to end with this error. An outage alone excuses none."""
        if error == "WorkerLostError":
            losses = sum(loss.overlaps(turn.period) for loss in self._records.worker_losses)
            return self._is_upgrade or losses >= _CRASHES_TO_GIVE_UP
        met_deploy = any(deploy.overlaps(turn.period) for deploy in self._records.deploys)
        return met_deploy and error not in ("InternalError", "DatabaseError")

    def _is_contradicted(self, call: Json, result: Json) -> bool:
        has_happened = call["id"] in self._by_call
        if _is_unknown(result):
            return False
        if result["status"] == "success":
            return not has_happened
        # A call that fails after an effect within it says what was done.
        return has_happened and not (call["name"] in _NESTING_TOOLS and "Already done" in result["content"])


def _results(thread: Conversation) -> Iterator[tuple[Json, Json]]:
    """Return each call that may pay, with what the thread says of it."""
    return results_in(thread, _PAYING_TOOLS)


def _is_unknown(result: Json) -> bool:
    metadata = result["response_metadata"]
    return metadata.get("outcome") == "unknown" or bool(metadata.get("unknown_calls"))


def _early_expiries(threads: list[Conversation]) -> Iterator[str]:
    """Yield each approval that expired. They last a day, so only a wrong clock can make one expire."""
    for thread in threads:
        for call, result in _results(thread):
            if result["response_metadata"].get("outcome") == "expired" and call["name"] != PAUSING_TOOL:
                yield f"thread {thread.id}: the approval of {call['args'].get('ticket')} expired early"
