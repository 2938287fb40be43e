"""When a timer is due: once, or by a cron expression in a time zone."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from treadle.errors import InvalidInputError

FURTHEST = timedelta(days=3660)

_EXPRESSION_CHARS = 200
_SAMPLED_FIRINGS = 800
_SAMPLED_SPAN = timedelta(days=400)


@dataclass(frozen=True)
class Recurrence:
    """A cron expression of five fields, read in a time zone as Debian's cron does.

    A fixed time of day that the clocks skip fires when they have jumped, and one that they repeat fires the first
    time. An expression whose minute or hour begins with `*` follows the clock as it runs.
    """

    expression: str
    timezone: str

    def next_after(self, moment: datetime) -> datetime | None:
        """Return the first firing after that moment, in UTC, or None if there is none."""
        return next(self._firings(moment, self.timezone), None)

    def check(self, now: datetime, shortest_seconds: float) -> datetime:
        """Return the first firing. Raise if the expression is not valid, never fires, or fires too often."""
        shown = repr(self.expression[:_EXPRESSION_CHARS])
        if len(self.expression.split()) != 5 or len(self.expression) > _EXPRESSION_CHARS:
            raise InvalidInputError(
                f"{shown} is not a cron expression. It has five fields (minute, hour, day, month and weekday) and at "
                f"most {_EXPRESSION_CHARS} characters, as in '0 9 * * 1-5'."
            )
        check_zone(self.timezone)
        try:
            first = self.next_after(now)
        except CronSimError as error:
            raise InvalidInputError(f"{shown} is not a cron expression: {str(error).lower()}.") from None
        if first is None:
            raise InvalidInputError(f"The cron expression {shown} never fires.")
        if shortest_seconds > 60 and self._has_gap_below(timedelta(seconds=shortest_seconds), now):
            raise InvalidInputError(f"{shown} fires too often. The limit is once in {shortest_seconds:g} seconds.")
        return first

    def _has_gap_below(self, shortest: timedelta, now: datetime) -> bool:
        # In UTC, a change of the clocks does not shorten a gap.
        for earlier, later in pairwise(islice(self._firings(now, "UTC"), _SAMPLED_FIRINGS)):
            if later - earlier < shortest:
                return True
            if later - now > _SAMPLED_SPAN:
                break
        return False

    def _firings(self, after: datetime, timezone: str) -> Iterator[datetime]:
        for local in CronSim(self.expression, after.astimezone(ZoneInfo(timezone))):
            firing = local.astimezone(UTC)
            if firing > after:  # From within a repeated hour, the library gives that hour's first pass.
                yield firing


def check_zone(name: str) -> ZoneInfo:
    """Return the time zone of an IANA name."""
    try:
        if name != "localtime":  # That is the host's zone.
            return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        pass
    raise InvalidInputError(f"{name[:100]!r} is not a time zone. Use an IANA name, such as 'Asia/Shanghai'.")


def to_moment(at: object, timezone: str, now: datetime) -> datetime:
    """Return a time or a delay as a moment in UTC. A time with no zone of its own is in `timezone`."""
    if not isinstance(at, datetime | timedelta):
        raise InvalidInputError(f"A time is a datetime or a timedelta, not a {type(at).__name__}.")
    try:
        if isinstance(at, timedelta):
            at = now + at
        elif at.utcoffset() is None:
            at = at.replace(tzinfo=check_zone(timezone))
        if abs(at - now) <= FURTHEST:
            return at.astimezone(UTC)
    except OverflowError:
        pass
    raise InvalidInputError(f"A time may be at most {FURTHEST.days:,} days from now.")
