"""Tools that set, list and cancel reminders. Each is safe to run again, so none is an effect."""

import re
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from langchain_core.tools import ToolException
from langgraph.prebuilt import ToolRuntime
from pydantic import Field, StringConstraints

from treadle.calls.decorator import tool
from treadle.calls.runtime import SCOPE, idempotency_key
from treadle.calls.scope import CallScope
from treadle.errors import DefinitionError, InvalidInputError, LimitError, NotFoundError
from treadle.host.execution import Execution
from treadle.host.owner import StoredOwner
from treadle.state import times
from treadle.state.scheduled import Scheduled
from treadle.store import threads, timers, updates, workers
from treadle.store.connection import Connection
from treadle.store.timers import Timer
from treadle.tools.dates import WEEKDAYS, parse_day

TEXT_CHARS = 1000

_LISTED_CHARS = 120
_DAY_AND_TIME = re.compile(r"(?:(.+?)[ t]+)?(\d{1,2}):(\d\d)(?::(\d\d))?")
_AT = (
    'In the user\'s own time: "21:00", or a day and a time, as "tomorrow 09:00", "friday 18:30", "in 3 days 08:00", '
    '"下周三 14:00", "March 5 09:00" or "2030-01-31 09:00". Give the day as they did, and do not guess a date.'
)

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=TEXT_CHARS)]


@tool
async def set_reminder(
    text: Annotated[Text, Field(description="What to remind the user of, in their language.")],
    runtime: ToolRuntime[Any],
    at: Annotated[str | None, Field(max_length=60, description=_AT)] = None,
    in_minutes: Annotated[float | None, Field(gt=0, le=times.FURTHEST.days * 24 * 60)] = None,
    repeat: Annotated[str | None, Field(description='A cron expression in their time, as "0 9 * * 1-5".')] = None,
) -> str:
    """Remind the user later, in this conversation. Give exactly one of at, in_minutes and repeat."""
    execution = _find_execution(runtime)
    reminder_id = idempotency_key(runtime)
    # This may be a second try, after a crash. The update of a reminder that fires once has the reminder's id.
    if await updates.exists(execution.database, reminder_id):
        return "The reminder was set, and has been given already."
    try:
        timer = await timers.find(execution.database, "reminder", reminder_id)
        if timer is None:
            due_at = await _first_time(execution, at, in_minutes, repeat)
            timer = await _store(execution, reminder_id, text, due_at, repeat or None)
    except (InvalidInputError, LimitError) as error:
        raise ToolException(f"No reminder was set. {error}") from None
    result = f"Set. {_describe(timer.to_scheduled())}"
    if not await workers.is_served(execution.database, execution.agent):
        result += "\nNo Treadle worker is running, and the reminder is given only while one is. Tell the user that."
    return result


@tool
async def list_reminders(runtime: ToolRuntime[Any]) -> str:
    """List the user's reminders that are still to come, with their ids."""
    execution = _find_execution(runtime)
    found = await timers.of_user(execution.database, execution.caller.user_id, [execution.agent], ["reminder"])
    return "\n".join(_describe(timer.to_scheduled()) for timer in found) or "The user has no reminders."


@tool
async def cancel_reminder(reminder_id: str, runtime: ToolRuntime[Any]) -> str:
    """Cancel one of the user's reminders, by its id."""
    execution = _find_execution(runtime)
    timer = await timers.find(execution.database, "reminder", reminder_id.strip())
    try:
        if timer is None or (timer.user_id, timer.agent) != (execution.caller.user_id, execution.agent):
            raise timers.not_found(reminder_id)
        await timers.cancel(execution.database, timer)
    except NotFoundError as error:
        raise ToolException(f"{error} Get the ids from list_reminders.") from None
    return f"Cancelled. {_describe(timer.to_scheduled())}"


def _find_execution(runtime: ToolRuntime[Any]) -> Execution:
    scope = runtime.config.get("configurable", {}).get(SCOPE)
    if not isinstance(scope, CallScope):
        raise DefinitionError("The reminder tools work only in a graph that a Treadle agent is running.")
    return scope.task.execution


async def _first_time(execution: Execution, at: str | None, in_minutes: float | None, repeat: str | None) -> datetime:
    if len([given for given in (at, in_minutes, repeat) if given]) != 1:
        raise InvalidInputError("Give exactly one of at, in_minutes and repeat.")
    now = await timers.read_clock(execution.database)
    timezone = execution.caller.timezone
    if repeat:
        return times.Recurrence(repeat, timezone).check(now, execution.limits.repeat_seconds)
    if in_minutes:
        return now + timedelta(minutes=in_minutes)
    due_at = times.to_moment(read_time(str(at), now.astimezone(times.check_zone(timezone))), timezone, now)
    if due_at <= now:
        raise InvalidInputError(f"{_show(due_at, timezone)} has passed. It is now {_show(now, timezone)}.")
    return due_at


def read_time(text: str, now: datetime) -> datetime:
    """Read a time as the model gives it. With only a weekday, or no day, it is the next such time after `now`."""
    match = _DAY_AND_TIME.fullmatch(text.strip().lower())
    try:
        if match is None:
            given = datetime.fromisoformat(text.strip())
            if given.tzinfo is None:
                raise ValueError("It has no time of day.")
            return given
        day, hour, minute, second = match.groups()
        clock = time(int(hour), int(minute), int(second or 0))
        return datetime.combine(_read_day(day, clock, now), clock)
    except (ValueError, ToolException):
        raise InvalidInputError(f"{text!r} is not a time. {_AT} It is now {_show(now, str(now.tzinfo))}.") from None


def _read_day(day: str | None, clock: time, now: datetime) -> date:
    coming = [now.date() + timedelta(days=ahead) for ahead in range(8)]
    if clock <= now.time():
        del coming[0]
    for each in coming:
        if day in (None, WEEKDAYS[each.weekday()].lower()):
            return each
    return parse_day(str(day), now.date())


async def _store(execution: Execution, reminder_id: str, text: str, due_at: datetime, repeat: str | None) -> Timer:
    assert execution.invocation is not None
    caller = execution.caller
    data = {"text": text, "timezone": caller.timezone, "repeat": repeat}
    owner = StoredOwner.of(execution.invocation).dumps()
    timer = Timer("reminder", reminder_id, caller.user_id, execution.thread_id, execution.agent, due_at, data, owner)

    async def work(connection: Connection) -> Timer:
        async with connection.transaction():
            await execution.lease.fence(connection)
            if await threads.is_temporary(connection, execution.thread_id):
                raise InvalidInputError("This conversation is not kept, so the user would never see it.")
            return await timers.add(connection, timer, execution.limits.schedules)

    return await execution.lease.finish(execution.database.run(work))


def _describe(reminder: Scheduled) -> str:
    when = _show(reminder.due_at, reminder.timezone)
    if reminder.repeat:
        when += f", and then by {reminder.repeat!r}"
    return f"{reminder.id}, due {when}: {reminder.text[:_LISTED_CHARS]}"


def _show(moment: datetime, timezone: str) -> str:
    local = moment.astimezone(ZoneInfo(timezone))
    return f"{WEEKDAYS[local.weekday()]} {local:%Y-%m-%d %H:%M} ({timezone})"
