"""Counting the thread updates that were lost or doubled, and the agent's follow-up turns likewise.

A new kind of update needs its causes in `_expected`, its subject in `_subject_of`, and a line in `_owed_a_reply`.
The causes of results and undos are in `later/updates.py`, and those of reminders in `later/schedules.py`.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.fault_run.desk.records import Review
from benchmarks.fault_run.later import updates as later_updates
from benchmarks.fault_run.model import FOLLOW_UP, later_key, outcome_key
from benchmarks.fault_run.records import Conversation, Json, Period, Records, moment_of, update_in


class _Expected(NamedTuple):
    subject: str
    fewest: int
    most: int


def lost_or_doubled(records: Records) -> Iterator[str]:
    reviews: dict[str, list[Review]] = {thread.id: [] for thread in records.conversations}
    for review in records.desk.reviews.values():
        reviews[review.shown["thread_id"]].append(review)
    paid_calls = {effect.call_id for effect in records.effects}
    for thread in records.conversations:
        if not thread.messages:
            continue  # It is stuck, and was not read.
        cases = [
            *_miscounted(thread, list(_expected(thread, reviews[thread.id], records))),
            *_unpaired_holds(thread, records),
            *_untrue_outcomes(thread, records, paid_calls),
            *later_updates.lost_or_doubled(thread, records),
            *(f"the agent never took a turn for {key}" for key in thread.untold),
            *_needless_follow_ups(thread),
        ]
        yield from (f"thread {thread.id}: {case}" for case in cases)


# Updates


def _expected(thread: Conversation, reviews: list[Review], records: Records) -> Iterator[_Expected]:
    """Yield the updates that people's own actions call for."""
    for review in reviews:
        # A paused turn hears of the decision in its call's result.
        yield _Expected(review.shown["id"], int(not review.shown["pauses_turn"]), 1)
    for reply in records.desk.replies:
        if reply.thread_id == thread.id:
            yield _Expected(reply.text, int(reply.is_accepted), int(reply.is_accepted or thread.is_retired))
    for message in thread.messages:
        metadata = message.get("response_metadata", {})
        if metadata.get("outcome") == "pending":  # The model was promised an update, in a copy too.
            yield _Expected(metadata["approval_id"], 1, 1)


def _subject_of(update: Json) -> str:
    if update["kind"] == "approval":
        return update["data"]["approval_id"]
    if update["kind"] == "staff":
        return update["text"]
    return update["id"]


def _miscounted(thread: Conversation, expected: list[_Expected]) -> Iterator[str]:
    in_transcript = Counter(_subject_of(update) for update in map(update_in, thread.messages) if update)
    for subject, fewest, most in dict.fromkeys(expected):
        if not fewest <= in_transcript[subject] <= most:
            yield f"the transcript has {in_transcript[subject]} updates for {subject}"

    message_ids = Counter(message["id"] for message in thread.messages)
    for update in thread.updates:
        times = message_ids[update["message_id"]]
        if times != 1:
            yield f"clients were sent the {update['kind']} update {update['id']}, which is there {times} times"


def _unpaired_holds(thread: Conversation, records: Records) -> Iterator[str]:
    """Each hold has one update for its start and one for its end. A takeover that was resent may make another."""
    holds = sum(hold.thread_id == thread.id for hold in records.desk.holds)
    changes = [update["data"] for update in thread.own_updates if update["kind"] == "handoff"]
    # A request goes back to the queue if its hold runs out unanswered, and a late hand-back then dismisses it.
    events = [each["event"] for each in changes if each["event"] != "requested" and each.get("ending") != "dismissed"]
    if thread.is_retired:
        holds = max(holds, events.count("taken"))
    if events != ["taken", "returned"] * holds:
        yield f"{holds} holds have the updates {events}"


def _untrue_outcomes(thread: Conversation, records: Records, paid_calls: set[str]) -> Iterator[str]:
    """Yield each update that the receiver contradicts, since the true one was then lost."""
    for update in thread.updates:
        review = records.desk.reviews.get(update["data"].get("approval_id"))
        if review is None or review.shown["thread_id"] != thread.id:
            continue
        outcome = update["data"]["outcome"]
        has_happened = review.shown["call_id"] in paid_calls
        if outcome != "unknown" and has_happened != (outcome == "succeeded"):
            yield f"the update says that {review.ticket} is {outcome}, and the receiver says otherwise"


# Follow-up turns


def find_untold(thread: Conversation, records: Records) -> list[str]:
    """Return what the agent owes a reply to, and its model has not been shown so far."""
    if thread.was_left_paused:
        return []  # Updates wait for the answer to the user's own question.
    untold = []
    for key, update in _owed_a_reply(thread.own_updates):
        is_excused = _may_have_been_cut_short(thread, update) or _has_met_deploy(thread, update, records)
        if key not in records.shown_to_model and not is_excused:
            untold.append(key)
    return untold


def _owed_a_reply(updates: list[Json]) -> Iterator[tuple[str, Json]]:
    """Yield each update that wants a reply, with the key under which the model notes that it has seen it."""
    for position, update in enumerate(updates):
        data = update["data"]
        if update["kind"] == "approval" and data["outcome"] != "withdrawn":
            yield outcome_key(data["args"]["ticket"], data["outcome"]), update
        elif update["kind"] in ("result", "undo") and data["outcome"] != "cancelled":
            yield later_key(update["kind"], f"{data.get('args')} {update['text']}", data["outcome"]), update
        elif update["kind"] == "reminder":
            yield update["text"], update
        elif update["kind"] == "message" and not any(later["kind"] == "staff" for later in updates[position:]):
            yield update["text"].split()[0], update


def _may_have_been_cut_short(thread: Conversation, update: Json) -> bool:
    """Whether the turn that took the update may have been one that its user stopped, or that ended in an error."""
    made_at = moment_of(update["created_at"])
    if any(run["status"] == "error" and moment_of(run["updated_at"]) > made_at for run in thread.runs):
        return True
    return any(turn.cancels and turn.period.end > made_at for turn in thread.turns)


def _has_met_deploy(thread: Conversation, update: Json, records: Records) -> bool:
    """Whether a deploy came between the user's message and the reply. Their stored context may then not fit."""
    review = records.desk.reviews.get(update["data"].get("approval_id"))
    since = moment_of(review.shown["asked_at"] if review else update["created_at"])
    if update["kind"] in ("result", "undo", "reminder"):
        about = f"{update['data']} {update['text']}"
        causes = [turn for turn in thread.turns if f"{turn.ticket}." in about] or thread.turns
        since = causes[0].period.start
    ran_at = [moment_of(run["updated_at"]) for run in thread.runs if "treadle_purpose" in run["metadata"]]
    return records.has_renamed_context(Period(since, max(ran_at, default=0)))


def _needless_follow_ups(thread: Conversation) -> Iterator[str]:
    """Yield each turn that the agent took by itself with nothing new to reply to."""
    has_news = False
    for message in thread.messages:
        update = update_in(message)
        if update:
            has_news = has_news or any(_owed_a_reply([update]))
        elif message["type"] == "human":
            has_news = True
        elif message["type"] == "ai":
            if message["content"] == FOLLOW_UP and not has_news:
                yield f"the follow-up {message['id']} replies to nothing new"
            has_news = False
