"""From the records to the promises that broke. Each count is a list of its cases."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.fault_run.records import Conversation, Json, Records, Turn, owners
from benchmarks.fault_run.scripts import EFFECT_TOOLS


@dataclass(frozen=True)
class Report:
    broken: dict[str, list[str]]
    tally: Counter[str]


def count(records: Records) -> Report:
    tally, threads = records.tally.copy(), records.conversations
    happened = Counter(effect.ticket for effect in records.effects)
    tally["threads"], tally["effects"] = len(threads), len(records.effects)
    for thread in threads:
        tally["turns: given up as WorkerLostError"] += sum(_error(turn) == "WorkerLostError" for turn in thread.turns)
        for ticket, result in _results(thread):
            if _is_unknown(result):
                tally[f"unknown outcomes: {'had' if ticket in happened else 'had not'} happened"] += 1

    lost = [f"thread {t.id}: {case}" for t in threads if t.messages for case in _lost(t, happened)]
    misplaced = [f"{e} ran as the wrong user" for e in records.effects if owners(e.ticket) != {e.user}]
    broken = {
        "lost turns": lost,
        "stuck threads": [f"thread {thread.id}: {thread.stuck}" for thread in threads if thread.stuck],
        "repeated effects": [f"{ticket} happened {times} times" for ticket, times in happened.items() if times > 1],
        "unapproved effects": [str(effect) for effect in records.effects if effect not in records.allowed],
        "data seen by the wrong user": records.leaks + misplaced,
        "other surprises": records.surprises,
    }
    return Report(broken, tally)


def _lost(thread: Conversation, happened: Counter[str]) -> Iterator[str]:
    said = [message["content"] for message in thread.messages if message["type"] == "human"]
    answers = Counter(message["content"] for message in thread.messages if message["type"] == "ai")
    accepted = [turn for turn in thread.turns if turn.run_id]
    for turn in accepted:
        had_effect = any(f"{turn.ticket}.{number}" in happened for number in (0, 1))
        withdrawn = "rollback" in turn.cancels and turn.run is None and not had_effect
        if said.count(turn.text) != (0 if withdrawn else 1):
            yield f"{turn.ticket} is there {said.count(turn.text)} times, after {turn.cancels or 'no cancel'}"
        elif _is_owed_an_answer(turn) and answers[turn.answer] != 1:
            yield f"{turn.ticket} has {answers[turn.answer]} answers, and its run's error is {_error(turn)}"

    order = [turn.text for turn in accepted if turn.text in said]
    if order != [text for text in dict.fromkeys(said) if text in order]:
        yield "its messages are out of order"

    for ticket, result in _results(thread):
        if not _is_unknown(result) and (result["status"] == "success") != (ticket in happened):
            yield f"{ticket} happened {happened[ticket]} times, but its result is {result['content']!r}"


def _is_owed_an_answer(turn: Turn) -> bool:
    excused = turn.cancels or (turn.asks and not turn.answered) or _error(turn) == "WorkerLostError"
    return turn.answer is not None and not excused


def _error(turn: Turn) -> str | None:
    return turn.run["error"]["error"] if turn.run and turn.run["error"] else None


def _results(thread: Conversation) -> Iterator[tuple[str, Json]]:
    """What the thread says of each call of an effect, by ticket."""
    made = {call["id"]: call for message in thread.messages for call in message.get("tool_calls", ())}
    for message in thread.messages:
        if (call := made.get(message.get("tool_call_id"))) and call["name"] in EFFECT_TOOLS:
            yield call["args"].get("ticket"), message


def _is_unknown(result: Json) -> bool:
    return result["response_metadata"].get("outcome") == "unknown"
