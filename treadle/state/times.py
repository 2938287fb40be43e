"""When a timer is due: once, or by a cron expression in a time zone."""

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
        zone = ZoneInfo(self.timezone)
        if any(field.startswith("*") for field in self.expression.split()[:2]):
            return self._next_by_running_clock(moment, zone)
        firings = (local.astimezone(UTC) for local in CronSim(self.expression, moment.astimezone(zone)))
        # From within a repeated hour, the library gives that hour's first pass.
        return next((firing for firing in firings if firing > moment), None)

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
        for earlier, later in pairwise(islice(CronSim(self.expression, now.astimezone(UTC)), _SAMPLED_FIRINGS)):
            if later - earlier < shortest:
                return True
            if later - now > _SAMPLED_SPAN:
                break
        return False

    def _next_by_running_clock(self, moment: datetime, zone: ZoneInfo) -> datetime | None:
        """Return the next firing of an expression that follows the clock as it runs.

        The library misses firings where the clocks change by half an hour, so it gets only the clock's readings.
        """
        first_pass, second_pass = _passes_of(moment.astimezone(zone), zone)
        earliest = moment.astimezone(zone).replace(tzinfo=None) - (second_pass - first_pass)
        repeats: list[datetime] = []
        for reading in CronSim(self.expression, earliest):
            first_pass, second_pass = _passes_of(reading, zone)
            if first_pass > second_pass:
                continue  # The clocks skip this reading.
            if first_pass > moment:
                return min([first_pass, *repeats])
            if second_pass > moment:
                repeats.append(second_pass)
        return None


def _passes_of(reading: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """Return the first and the last moment at which the clock reads so. If it never does, they are reversed."""
    first, last = (reading.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    return first, last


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
