"""Counting the firings that were missed, doubled, early or late, by PostgreSQL's clock, which is the users' too."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

from benchmarks.fault_run.later.records import Timer
from benchmarks.fault_run.records import Conversation, Period, Records, moment_of, results_in, said_in

_SLACK_SECONDS = 0.25


def missed_or_doubled(records: Records, limit_seconds: float) -> Iterator[str]:
    """`limit_seconds` is how late a firing may be."""
    for timer, thread in _readable(records):
        check = _check_cron if timer.kind == "cron" else _check_once
        yield from (f"the {timer.kind} {timer.ticket} {case}" for case in check(timer, thread, records, limit_seconds))


def tally(records: Records) -> Counter[str]:
    found: Counter[str] = Counter()
    lateness = [0.0]
    for timer, thread in _readable(records):
        firings = _firings(timer, thread, records)
        found[f"schedules: firings of {timer.kind}s"] += len(firings)
        found["schedules: stopped by a deploy"] += _stopped_at(timer, thread, records) < math.inf
        if timer.kind == "cron":
            lateness += [(firing - _a_minutes_start()) % 60 for firing in firings]
        else:
            lateness += [firing - timer.set_at - timer.seconds for firing in firings]
    found["schedules: seconds by which the latest firing was late"] = round(max(lateness))
    return found


def _readable(records: Records) -> Iterator[tuple[Timer, Conversation]]:
    threads = {thread.id: thread for thread in records.conversations}
    for timer in records.later.timers:
        if threads[timer.thread_id].messages:  # Otherwise it is stuck, and was not read.
            yield timer, threads[timer.thread_id]


def _firings(timer: Timer, thread: Conversation, records: Records) -> list[float]:
    if timer.kind == "cron":
        runs = [run for run in thread.runs if run["metadata"].get("cron_id") == timer.id]
        return sorted(moment_of(run["created_at"]) for run in runs)
    if timer.kind == "reminder":
        updates = [each for each in thread.updates if (each["kind"], each["text"]) == ("reminder", timer.ticket)]
        return [moment_of(update["created_at"]) for update in updates]
    ended_at = [moment_of(run["updated_at"]) for run in thread.runs if run["run_id"] == timer.id]
    # If its run fails, the model first sees its message in a later turn.
    moment = min([records.shown_to_model.get(timer.ticket, math.inf), *ended_at])
    return [moment] * _count_messages(timer, thread)


def _count_messages(timer: Timer, thread: Conversation) -> int:
    return sum(text.split()[0] == timer.ticket for text in said_in(thread.messages))


def _stopped_at(timer: Timer, thread: Conversation, records: Records) -> float:
    """Return when its thread was told that it had stopped, if a deploy had made its stored context unfit by then."""
    for update in thread.updates:
        data = update["data"]
        if update["kind"] == "stopped" and (data["schedule_id"] == timer.id or data["text"] == timer.ticket):
            moment = moment_of(update["created_at"])
            if records.has_renamed_context(Period(timer.sent_at, moment)):
                return moment
    return math.inf


def _check_once(timer: Timer, thread: Conversation, records: Records, limit_seconds: float) -> Iterator[str]:
    firings = _firings(timer, thread, records)
    was_stopped = min(timer.cancelled_at, _stopped_at(timer, thread, records)) < math.inf
    if len(firings) > 1 or (firings and timer.is_cancelled):
        yield f"fired {len(firings)} times{', though it was deleted' if timer.is_cancelled else ''}"
    elif firings and firings[0] < timer.sent_at + timer.seconds - _SLACK_SECONDS:
        yield f"fired {timer.sent_at + timer.seconds - firings[0]:.1f} s early"
    elif firings and firings[0] > timer.set_at + timer.seconds + limit_seconds:
        yield f"fired {firings[0] - timer.set_at - timer.seconds:.0f} s late"
    elif not (firings or was_stopped) and _was_set(timer, thread):
        yield "never fired"


def _was_set(timer: Timer, thread: Conversation) -> bool:
    if timer.kind != "reminder":
        return timer.id is not None
    results = results_in(thread, ["set_reminder"])
    return any(call["args"]["text"] == timer.ticket and result["status"] == "success" for call, result in results)


def _check_cron(timer: Timer, thread: Conversation, records: Records, limit_seconds: float) -> Iterator[str]:
    """A minute may go without a firing only if a fault struck in it. The next firing then stands for both."""
    if timer.id is None:
        return
    firings = _firings(timer, thread, records)
    by_minute = Counter(_minute_of(firing) for firing in firings)
    for minute, times in by_minute.items():
        if times > 1:
            yield f"fired {times} times in one minute"
        elif _start_of(minute) < timer.sent_at - _SLACK_SECONDS:
            yield "fired before its first time"

    end = min(timer.cancelled_at, _stopped_at(timer, thread, records))
    for minute in range(_minute_of(timer.set_at) + 1, _minute_of(end) + 1):
        due = _start_of(minute)
        waited = min([end, *(firing for firing in firings if firing >= due)]) - due
        was_calm = not any(fault.overlaps(Period(due, due + 60)) for fault in records.outages)
        if waited > limit_seconds or (waited >= 60 and was_calm):
            yield f"had not fired {waited:.0f} s after its time"

    runs = sum("cron_id" in run["metadata"] for run in thread.runs)
    if _count_messages(timer, thread) != runs:
        yield f"made {runs} runs, and its message is there {_count_messages(timer, thread)} times"


def _a_minutes_start() -> float:
    return moment_of(datetime.fromtimestamp(0, UTC).isoformat())


def _minute_of(moment: float) -> int:
    return math.floor((moment - _a_minutes_start()) / 60)


def _start_of(minute: int) -> float:
    return _a_minutes_start() + 60 * minute
