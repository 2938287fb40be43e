import asyncio
import logging
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from langchain_core.tools import ToolException

from tests.tools.calling import invoke, result_of
from treadle.tools import get_weather
from treadle.tools.weather import WeatherSettings

FORECAST, ARCHIVE = "/forecast/v1/forecast", "/archive/v1/archive"


def test_today_has_the_day_the_present_and_the_credit(thread_with):
    result = result_of(thread_with(get_weather).call("get_weather", {"city": "北京", "date": None}))

    day, now, credit = result.text.splitlines()
    assert day.startswith("北京市, 中国, ")
    assert day.endswith(
        "(today): light rain, low -5°C, high 10°C, precipitation 0 mm, chance of precipitation 40%, "
        "wind up to 12.5 km/h."
    )
    assert now == "Now (09:15 local time): clear sky, 0°C, feels like -5°C, humidity 30%."
    assert credit == result.artifact["credit"] == "Weather data by Open-Meteo.com (CC BY 4.0)"
    assert result.artifact["place"]["timezone"] == "Asia/Shanghai"
    assert (result.artifact["high"], result.artifact["now"]["temperature"]) == (10, 0)


@pytest.mark.parametrize(
    ("city", "chosen"),
    [
        ("Beijing", "Beijing, China"),
        ("北京市", "北京市, 中国"),
        ("杭州市", "杭州, 浙江, 中国"),
        ("浙江省杭州市", "杭州, 浙江, 中国"),
        ("北京市朝阳区", "朝阳, 北京市, 中国"),
        ("朝阳，辽宁省", "朝阳, 辽宁, 中国"),
        ("Portland, Maine, United States", "Portland, Maine, United States"),
        (" hyde ", "Hyde, England, United Kingdom"),
        ("Hyder", "Hyderabad, Telangana, India"),
    ],
)
def test_the_place_that_was_meant_is_chosen_and_named(services, city, chosen):
    result = invoke(get_weather, city=city)

    assert result.text.startswith(f"{chosen}, ")
    assert "Other places" not in result.text
    assert float(services.requests[-1].params["latitude"]) == result.artifact["place"]["id"]


def test_a_large_namesake_is_mentioned():
    text = invoke(get_weather, city="Portland").text

    assert text.startswith("Portland, Oregon")
    assert "Other places of that name: Portland, Maine, United States." in text


@pytest.mark.parametrize("city", ["Nowhere", "Atlantic Ocean", "杭州, 辽宁"])
def test_an_unknown_place_is_not_replaced_by_another(city):
    with pytest.raises(ToolException, match=r"No place called .* Try the city's name alone"):
        invoke(get_weather, city=city)


@pytest.mark.parametrize(("city", "hours"), [("Kiritimati", 14), ("Pago Pago", -11)])
def test_today_is_the_places_own(monkeypatch, city, hours):
    # At 10:30 UTC, one is already in tomorrow and the other still in yesterday.
    instant = datetime.now(UTC).replace(hour=10, minute=30)
    clock = SimpleNamespace(now=instant.astimezone)
    monkeypatch.setattr("treadle.tools.weather.datetime", clock)

    assert invoke(get_weather, city=city).artifact["date"] == f"{instant + timedelta(hours=hours):%Y-%m-%d}"


@pytest.mark.parametrize("city", ["Kiritimati", "Pago Pago"])
def test_the_forecast_is_counted_from_the_date_in_utc(monkeypatch, city):
    instant = datetime.now(UTC).replace(hour=10, minute=30)
    monkeypatch.setattr("treadle.tools.weather.datetime", SimpleNamespace(now=instant.astimezone))
    last_day = instant.date() + timedelta(days=15)

    assert invoke(get_weather, city=city, date=str(last_day)).artifact["date"] == str(last_day)
    with pytest.raises(ToolException, match=f"ends on {last_day}"):
        invoke(get_weather, city=city, date=str(last_day + timedelta(days=1)))


@pytest.mark.parametrize(
    ("status", "reason"), [(401, "A key is needed."), (403, "This needs a larger plan."), (429, "Daily limit passed.")]
)
def test_the_reason_for_a_refusal_is_passed_on(services, status, reason):
    services.instead[ARCHIVE] = status, {"error": True, "reason": reason}

    with pytest.raises(ToolException, match=f"HTTP {status}.* Its reason: {reason}"):
        invoke(get_weather, city="Beijing", date="2020-01-01")


@pytest.mark.parametrize(
    ("date", "path", "label"),
    [
        ("in 14 days", FORECAST, "(forecast)"),
        ("yesterday", FORECAST, "(past)"),
        ("80 days ago", ARCHIVE, "(past)"),
        ("1940年1月1日", ARCHIVE, "Monday 1940-01-01 (past)"),
    ],
)
def test_each_day_comes_from_the_api_that_has_it(services, date, path, label):
    result = invoke(get_weather, city="Beijing", date=date)

    assert services.requests[-1].path == path
    assert label in result.text
    assert ("chance" in result.text) == (label == "(forecast)")
    assert result.artifact["now"] is None


@pytest.mark.parametrize("date", ["in 17 days", "1939-12-31"])
def test_a_day_out_of_range_names_the_range(services, date):
    with pytest.raises(ToolException, match=r"records begin on 1940-01-01, and the forecast .* ends on"):
        invoke(get_weather, city="Beijing", date=date)
    assert len(services.requests) == 1


@pytest.mark.parametrize("unit", ["fahrenheit", "Fahrenheit", "°F", "华氏度"])
def test_fahrenheit(unit):
    assert "low 23°F, high 50°F" in invoke(get_weather, city="Beijing", unit=unit).text


def test_null_figures_are_left_out_and_a_day_of_them_is_an_error(services):
    daily = {"time": ["2020-01-01"], "weather_code": [None], "temperature_2m_max": [3]}
    services.instead[ARCHIVE] = 200, {"daily": daily}
    assert "(past): high 3°C.\n" in invoke(get_weather, city="Beijing", date="2020-01-01").text

    daily["temperature_2m_max"] = [None]
    with pytest.raises(ToolException, match="has no data"):
        invoke(get_weather, city="Beijing", date="2020-01-01")


def test_a_geocoder_that_is_down_is_not_an_unknown_place(services):
    services.instead["/geocoding/v1/search"] = 503, "Unavailable"

    with pytest.raises(ToolException, match=r"HTTP 503\. This is an outage"):
        invoke(get_weather, city="Beijing")


def test_the_key_reaches_the_service_and_nothing_else(services, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("TREADLE_OPEN_METEO_API_KEY", "hunter2")
    services.instead[FORECAST] = 400, {"error": True, "reason": "The key hunter2 is invalid."}

    with pytest.raises(ToolException, match=r"The key \*\*\* is invalid"):
        invoke(get_weather, city="Beijing")

    assert [request.headers["X-Api-Key"] for request in services.requests] == ["hunter2"] * 2
    assert "HTTP Request" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_key_selects_the_customer_hosts():
    free = WeatherSettings(open_meteo_forecast_url=None)
    paid = WeatherSettings(open_meteo_archive_url=None, open_meteo_api_key="key")

    assert free.url("forecast") == "https://api.open-meteo.com/v1/forecast"
    assert paid.url("archive") == "https://customer-archive-api.open-meteo.com/v1/archive"


def test_it_runs_on_one_loop_after_another_and_from_sync_code_inside_one():
    async def both_ways():
        return [await get_weather.ainvoke({"city": "Hyde"}), get_weather.invoke({"city": "Hyde"})]

    assert [text[:5] for _ in range(2) for text in asyncio.run(both_ways())] == ["Hyde,"] * 4
