"""Cron expressions through changes of the clocks, and the times that a model gives."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.lengths import tries
from treadle.errors import InvalidInputError
from treadle.state.times import Recurrence
from treadle.tools.reminders import read_time

# Each is the moment of a change. Santiago's are at midnight, Lord Howe's are of half an hour, and Troll's of two.
CHANGES = [
    ("America/New_York", "2024-03-10T07:00Z"),
    ("America/New_York", "2024-11-03T06:00Z"),
    ("Europe/London", "2024-03-31T01:00Z"),
    ("Europe/London", "2024-10-27T01:00Z"),
    ("America/Santiago", "2024-04-07T03:00Z"),
    ("America/Santiago", "2024-09-08T04:00Z"),
    ("Australia/Lord_Howe", "2024-04-06T15:00Z"),
    ("Australia/Lord_Howe", "2024-10-05T15:30Z"),
    ("Antarctica/Troll", "2024-03-31T01:00Z"),
    ("Antarctica/Troll", "2024-10-27T01:00Z"),
]
MINUTE = timedelta(minutes=1)


def by_watching_the_clock(zone, start, end, minutes, hours, *, is_fixed):
    """Return the firings, found with no cron library."""
    firings = []
    moment = start
    latest = start.astimezone(zone).replace(tzinfo=None)
    while moment < end:
        moment += MINUTE
        clock = moment.astimezone(zone).replace(tzinfo=None)
        reached = [clock]
        if is_fixed:  # It goes by the times that the clock has come to for the first time, or has jumped over.
            reached = [latest + MINUTE * (n + 1) for n in range((clock - latest) // MINUTE)]
            latest = max(latest, clock)
        if any(each.minute in minutes and each.hour in hours for each in reached):
            firings.append(moment)
    return firings


@pytest.mark.long
def test_a_cron_fires_once_at_each_of_its_times_through_a_change_of_the_clocks():
    for seed in range(tries(quick=50, full=1000)):
        chance = random.Random(seed)
        name, change = CHANGES[seed % len(CHANGES)]
        change = datetime.fromisoformat(change)
        minutes = chance.sample([0, 1, 15, 30, 45, 59], chance.randint(1, 2))
        hours = chance.sample([0, 1, 2, 3, 9, 23], chance.randint(1, 3))
        fields = [",".join(map(str, minutes)), ",".join(map(str, hours))]
        if chance.random() < 0.2:
            minutes, fields[0] = range(0, 60, 20), "*/20"
        if chance.random() < 0.2:
            hours, fields[1] = range(24), "*"
        recurrence = Recurrence(" ".join([*fields, "* * *"]), name)
        start, end = change - timedelta(hours=5), change + timedelta(hours=26)
        is_fixed = "*" not in "".join(fields)
        expected = by_watching_the_clock(ZoneInfo(name), start, end, minutes, hours, is_fixed=is_fixed)

        # A worker asks after each firing, and at any other moment after downtime.
        restarts = [change + timedelta(seconds=chance.uniform(-7200, 7200)) for _ in range(5)]
        for asked_at in [start, *expected, *restarts]:
            following = next((each for each in expected if each > asked_at), None)
            if following:
                assert recurrence.next_after(asked_at) == following, (seed, recurrence, asked_at)


def test_a_time_is_read_with_no_need_of_a_clock():
    thursday = datetime(2030, 1, 31, 10, 0, tzinfo=ZoneInfo("Asia/Shanghai"))
    for text, expected in {
        "tomorrow 09:00": "2030-02-01T09:00",
        "Today 9:05": "2030-01-31T09:05",
        "09:00": "2030-02-01T09:00",
        "21:00": "2030-01-31T21:00",
        "thursday 09:00": "2030-02-07T09:00",
        "Thursday 11:00": "2030-01-31T11:00",
        "后天 09:00": "2030-02-02T09:00",
        "下周三 14:00": "2030-02-06T14:00",
        "in 3 days 08:00": "2030-02-03T08:00",
        "March 5 09:00": "2030-03-05T09:00",
        "2030-03-01T08:00:30": "2030-03-01T08:00:30",
        "2030-03-01T08:00+01:00": "2030-03-01T08:00+01:00",
    }.items():
        assert read_time(text, thursday) == datetime.fromisoformat(expected), text
    for text in ("2030-03-01", "soon", "25:00", "2030-02-30 09:00"):
        with pytest.raises(InvalidInputError, match="It is now Thursday 2030-01-31 10:00"):
            read_time(text, thursday)


def test_a_cron_that_never_fires_is_refused():
    with pytest.raises(InvalidInputError, match="never fires"):
        Recurrence("0 0 */20 2 1#5", "UTC").check(datetime.now(UTC), 60)
