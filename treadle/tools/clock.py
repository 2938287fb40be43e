"""The clock tool."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as fixed_zone
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from langchain_core.tools import ToolException, tool
from langgraph.prebuilt import ToolRuntime

from treadle.state.context import Context
from treadle.tools.dates import WEEKDAYS

_OFFSET = re.compile(r"(?:utc|gmt)?\s*([-+])(0?\d|1[0-4])(?::?([0-5]\d))?")


@tool(parse_docstring=True)
def get_current_time(runtime: ToolRuntime[Context], timezone: str | None = None) -> str:
    """Get the current date, time and weekday. Use it whenever an answer depends on them.

    Args:
        timezone: An IANA name such as "Europe/Paris". Leave it out for the user's own time zone.
    """
    name = (timezone or "").strip()
    zone = _choose_zone(name, runtime)
    now = datetime.now(UTC).astimezone(zone)
    offset = f"{now:%z}"
    weekday = WEEKDAYS[now.weekday()]  # strftime would follow the process's locale.
    return f"{now:%Y-%m-%d %H:%M:%S}, {weekday}, {zone} (UTC{offset[:3]}:{offset[3:]})"


def _choose_zone(name: str, runtime: ToolRuntime[Context]) -> tzinfo:
    """Return the zone for an offset or an IANA name in any case. An empty name means the user's own zone."""
    if not name:
        return ZoneInfo(runtime.context.timezone)
    key = name.lower().replace("−", "-")
    match = _OFFSET.fullmatch(key)
    if match:
        sign, hours, minutes = match.groups()
        offset = timedelta(hours=int(hours), minutes=int(minutes or 0))
        if sign == "-":
            offset = -offset
        return fixed_zone(offset)
    key = key.replace(" ", "_")
    if key in _zones():
        return ZoneInfo(_zones()[key])

    hint = ""
    suggestion = _suggest_zone(key)
    if suggestion:
        hint = f" Did you mean {suggestion!r}?"
    raise ToolException(
        f"{name[:50]!r} is not a time zone.{hint} Use an IANA name such as 'Asia/Shanghai' or an offset "
        "such as 'UTC+8', or leave it out for the user's own."
    )


def _suggest_zone(key: str) -> str | None:
    """Return the zone with a similar city. Whole names are mostly region, so Asia/Beijing would match Asia/Beirut."""
    zones_by_city = {known.rpartition("/")[2]: zone for known, zone in _zones().items() if "/" in known}
    city = key.rpartition("/")[2][:50]
    matches = get_close_matches(city, zones_by_city, n=1, cutoff=0.85)
    if not matches:
        return None
    return zones_by_city[matches[0]]


@cache
def _zones() -> dict[str, str]:
    """Return the IANA names by their lower case. They are sorted, so that every process gives the same hints."""
    # Some systems list `localtime`, which is the server's zone and never what a user means.
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}
