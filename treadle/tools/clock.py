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

# strftime would follow the process's locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_OFFSET = re.compile(r"(?:utc|gmt)?\s*([-+])(0?\d|1[0-4])(?::?([0-5]\d))?")


@tool(parse_docstring=True)
def get_current_time(runtime: ToolRuntime[Context], timezone: str | None = None) -> str:
    """Get the current date, time and weekday. Use it whenever an answer depends on them.

    Args:
        timezone: An IANA name such as "Europe/Paris". Leave it out for the user's own time zone.
    """
    name = (timezone or "").strip()
    zone = _find_zone(name) if name else ZoneInfo(runtime.context.timezone)
    now = datetime.now(UTC).astimezone(zone)
    offset = f"{now:%z}"
    return f"{now:%Y-%m-%d %H:%M:%S}, {_WEEKDAYS[now.weekday()]}, {zone} (UTC{offset[:3]}:{offset[3:]})"


def _find_zone(name: str) -> tzinfo:
    key = name.lower().replace("−", "-")
    if match := _OFFSET.fullmatch(key):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return fixed_zone(-offset if match[1] == "-" else offset)
    key = key.replace(" ", "_")
    zones = _zones()
    if key in zones:
        return ZoneInfo(zones[key])
    # By city alone: whole names are mostly region, and Asia/Beijing would resemble Asia/Beirut.
    cities = {known.rpartition("/")[2]: zone for known, zone in zones.items() if "/" in known}
    close = get_close_matches(key.rpartition("/")[2][:50], cities, n=1, cutoff=0.85)
    hint = f" Did you mean {cities[close[0]]!r}?" if close else ""
    raise ToolException(
        f"{name[:50]!r} is not a time zone.{hint} Use an IANA name such as 'Asia/Shanghai' or an offset "
        "such as 'UTC+8', or leave it out for the user's own."
    )


@cache
def _zones() -> dict[str, str]:
    """IANA names by their lower case. Sorted, so that hints are the same in every process."""
    # Some systems list `localtime`, which is the server's zone and nobody's intent.
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}
