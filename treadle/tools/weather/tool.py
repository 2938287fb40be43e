"""The weather tool, written as a `BaseTool` subclass."""

import datetime
from typing import Annotated, Any, Literal

from langchain_core.tools import ArgsSchema, BaseTool
from pydantic import BaseModel, Field, StringConstraints, field_validator

from treadle.tools.http import wait_for
from treadle.tools.services import WeatherSettings
from treadle.tools.weather.dates import WEEKDAYS, read_day
from treadle.tools.weather.places import Place, find_places
from treadle.tools.weather.readings import Reading, open_meteo, read_weather

CREDIT = "Weather data by Open-Meteo.com (CC BY 4.0)"

_UNITS = {"c": "celsius", "摄氏": "celsius", "℃": "celsius", "f": "fahrenheit", "华氏": "fahrenheit", "℉": "fahrenheit"}


class WeatherQuery(BaseModel):
    city: Annotated[str, StringConstraints(strip_whitespace=True, min_length=2, max_length=100)] = Field(
        description='Such as "北京" or "Portland, Maine".'
    )
    date: str = Field(default="today", max_length=50, description='YYYY-MM-DD, or words such as "tomorrow".')
    unit: Literal["celsius", "fahrenheit"] = "celsius"

    @field_validator("date", mode="before")
    @classmethod
    def _null_is_today(cls, date: object) -> object:
        return "today" if date is None else date

    @field_validator("unit", mode="before")
    @classmethod
    def _spelled_out(cls, unit: object) -> str:
        word = str(unit or "celsius").lower().strip(" °度")
        return _UNITS.get(word, word)


class GetWeather(BaseTool):
    name: str = "get_weather"
    description: str = "Get a city's weather: today, up to 15 days ahead, or on a past date."
    args_schema: ArgsSchema | None = WeatherQuery
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"

    def _run(self, city: str, date: str = "today", unit: str = "celsius") -> tuple[str, dict[str, Any]]:
        return wait_for(self._arun(city, date, unit))

    async def _arun(self, city: str, date: str = "today", unit: str = "celsius") -> tuple[str, dict[str, Any]]:
        settings = WeatherSettings.for_call()
        place, *namesakes = await find_places(open_meteo(settings, "geocoding"), city)
        today = datetime.datetime.now(place.timezone).date()
        reading = await read_weather(settings, place, read_day(date, today), today, unit)
        artifact = {
            "place": place.model_dump(mode="json", by_alias=True),
            **reading.model_dump(mode="json", by_alias=True),
            "unit": unit,
            "credit": CREDIT,
        }
        return _report(place, namesakes, reading, today, f"°{unit[0].upper()}"), artifact


def _report(place: Place, namesakes: list[Place], reading: Reading, today: datetime.date, degrees: str) -> str:
    when = "today" if reading.day == today else "forecast" if reading.day > today else "past"
    figures = _known(
        ("{}", reading.conditions),
        ("low {:g}" + degrees, reading.low),
        ("high {:g}" + degrees, reading.high),
        ("precipitation {:g} mm", reading.precipitation_mm),
        ("chance of precipitation {:g}%", reading.precipitation_chance_percent),
        ("wind up to {:g} km/h", reading.wind_kmh),
    )
    lines = [f"{place}, {WEEKDAYS[reading.day.weekday()]} {reading.day} ({when}): {figures}."]
    if now := reading.now:
        figures = _known(
            ("{}", now.conditions),
            ("{:g}" + degrees, now.temperature),
            ("feels like {:g}" + degrees, now.feels_like),
            ("humidity {:g}%", now.humidity_percent),
        )
        lines.append(f"Now ({now.time.partition('T')[2]} local time): {figures}.")
    if namesakes:
        lines.append(f"Other places of that name: {'; '.join(map(str, namesakes))}.")
    return "\n".join([*lines, CREDIT])


def _known(*figures: tuple[str, object]) -> str:
    """Any figure may be null, and is then left out."""
    return ", ".join(template.format(value) for template, value in figures if value is not None)


get_weather = GetWeather()
