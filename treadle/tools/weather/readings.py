"""A day's weather at a place, from the forecast or from the archive."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal

from langchain_core.tools import ToolException
from pydantic import AliasPath, BaseModel, BeforeValidator, Field

from treadle.tools.http import Endpoint
from treadle.tools.services import WeatherSettings
from treadle.tools.weather.places import Place

_FIRST_DAY = date(1940, 1, 1)
_FORECAST_REACH = timedelta(days=15)
# The archive can be five days behind, and the forecast's oldest days come back empty.
_ARCHIVE_LAG = timedelta(days=7)

_DAILY = "weather_code,temperature_2m_min,temperature_2m_max,precipitation_sum,wind_speed_10m_max"
_CURRENT = "weather_code,temperature_2m,apparent_temperature,relative_humidity_2m"

_WMO_CODES = {
    0: "clear sky", 1: "mainly clear", 2: "partly cloudy", 3: "overcast",
    45: "fog", 48: "freezing fog",
    51: "light drizzle", 53: "drizzle", 55: "dense drizzle", 56: "light freezing drizzle", 57: "freezing drizzle",
    61: "light rain", 63: "rain", 65: "heavy rain", 66: "light freezing rain", 67: "heavy freezing rain",
    71: "light snow", 73: "snow", 75: "heavy snow", 77: "snow grains",
    80: "light showers", 81: "showers", 82: "violent showers", 85: "light snow showers", 86: "heavy snow showers",
    95: "thunderstorm", 96: "thunderstorm with hail", 99: "thunderstorm with heavy hail",
}  # fmt: skip

Conditions = Annotated[
    str | None, BeforeValidator(lambda code: _WMO_CODES.get(code, f"WMO code {code}") if type(code) is int else None)
]


def _daily(variable: str) -> Any:
    return Field(default=None, validation_alias=AliasPath("daily", variable, 0))


class Now(BaseModel):
    time: str
    conditions: Conditions = Field(default=None, validation_alias="weather_code")
    temperature: float | None = Field(default=None, validation_alias="temperature_2m")
    feels_like: float | None = Field(default=None, validation_alias="apparent_temperature")
    humidity_percent: float | None = Field(default=None, validation_alias="relative_humidity_2m")


class Reading(BaseModel):
    day: date = Field(validation_alias=AliasPath("daily", "time", 0), serialization_alias="date")
    conditions: Conditions = _daily("weather_code")
    low: float | None = _daily("temperature_2m_min")
    high: float | None = _daily("temperature_2m_max")
    precipitation_mm: float | None = _daily("precipitation_sum")
    precipitation_chance_percent: float | None = _daily("precipitation_probability_max")
    wind_kmh: float | None = _daily("wind_speed_10m_max")
    now: Now | None = Field(default=None, validation_alias="current")


def open_meteo(settings: WeatherSettings, api: Literal["geocoding", "forecast", "archive"]) -> Endpoint:
    return Endpoint("Open-Meteo", settings.url(api), settings.headers())


async def read_weather(settings: WeatherSettings, place: Place, day: date, today: date, unit: str) -> Reading:
    if not _FIRST_DAY <= day <= today + _FORECAST_REACH:
        raise ToolException(
            f"There is no weather for {day}: records begin on {_FIRST_DAY}, "
            f"and the forecast for {place} ends on {today + _FORECAST_REACH}."
        )
    variables = {"daily": _DAILY if day < today else f"{_DAILY},precipitation_probability_max"}
    if day == today:
        variables["current"] = _CURRENT
    reading = await open_meteo(settings, "archive" if day < today - _ARCHIVE_LAG else "forecast").get(
        Reading,
        latitude=place.latitude,
        longitude=place.longitude,
        timezone=place.timezone.key,
        start_date=day.isoformat(),
        end_date=day.isoformat(),
        temperature_unit=unit,
        **variables,
    )
    if reading.low is None and reading.high is None:
        raise ToolException(f"Open-Meteo has no data for {place} on {day}. Try a day closer to today.")
    return reading
