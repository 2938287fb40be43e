from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from langchain_core.tools import ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool

from treadle.state.context import Context
from treadle.tools import clock


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    moment = datetime(2026, 7, 5, 20, 30, 15, tzinfo=UTC)
    monkeypatch.setattr(clock, "datetime", SimpleNamespace(now=moment.astimezone))


def time_in(timezone):
    runtime = SimpleNamespace(context=Context("ana", timezone="Asia/Shanghai"))
    return clock.get_current_time.func(runtime, timezone)


@pytest.mark.parametrize("timezone", [None, "", "  "])
def test_the_default_is_the_users_zone(timezone):
    assert time_in(timezone) == "2026-07-06 04:30:15, Monday, Asia/Shanghai (UTC+08:00)"


@pytest.mark.parametrize("timezone", ["America/New_York", "AMERICA/NEW_YORK", " america/new york "])
def test_a_named_zone_in_any_case_observes_summer_time(timezone):
    assert time_in(timezone) == "2026-07-05 16:30:15, Sunday, America/New_York (UTC-04:00)"


@pytest.mark.parametrize(
    ("timezone", "time", "offset"),
    [
        ("utc", "20:30", "+00:00"),
        ("UTC+8", "04:30", "+08:00"),
        ("gmt+8", "04:30", "+08:00"),
        ("+0545", "02:15", "+05:45"),
        ("UTC+530", "02:00", "+05:30"),
        ("UTC−03:30", "17:00", "-03:30"),
        ("UTC+14", "10:30", "+14:00"),
    ],
)
def test_offsets(timezone, time, offset):
    result = time_in(timezone)
    assert f" {time}:15" in result
    assert result.endswith(f"(UTC{offset})")


@pytest.mark.parametrize(
    "timezone", ["北京", "Asia/Beijing", "Asia", "UTC+25", "UTC+8:75", "../x", "localtime", "\0", "x" * 300]
)
def test_an_unknown_zone_is_shown_the_form(timezone):
    with pytest.raises(ToolException, match=r"not a time zone\. Use an IANA name such as 'Asia/Shanghai'"):
        time_in(timezone)


@pytest.mark.parametrize("timezone", ["Tokyo", "Asia/Tokyoo"])
def test_a_near_miss_gets_a_hint(timezone):
    with pytest.raises(ToolException, match="Did you mean 'Asia/Tokyo'"):
        time_in(timezone)


def test_the_model_sees_one_optional_argument():
    parameters = convert_to_openai_tool(clock.get_current_time)["function"]["parameters"]
    assert list(parameters["properties"]) == ["timezone"]
    assert not parameters.get("required")
