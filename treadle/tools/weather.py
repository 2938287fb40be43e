"""The weather tool, which finds a place and its weather on Open-Meteo."""

import re
import unicodedata
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from langchain_core.tools import ArgsSchema, BaseTool, ToolException
from pydantic import AliasPath, BaseModel, BeforeValidator, Field, OnErrorOmit, StringConstraints, field_validator

from treadle.tools.dates import WEEKDAYS, parse_day
from treadle.tools.http import Endpoint, run_sync
from treadle.tools.services import BaseUrl, Credential, ToolSettings

CREDIT = "Weather data by Open-Meteo.com (CC BY 4.0)"

_Api = Literal["geocoding", "forecast", "archive"]

_API_HOSTS = {"geocoding": "geocoding-api", "forecast": "api", "archive": "archive-api"}
_API_PATHS = {"geocoding": "search", "forecast": "forecast", "archive": "archive"}

_UNITS = {"c": "celsius", "摄氏": "celsius", "℃": "celsius", "f": "fahrenheit", "华氏": "fahrenheit", "℉": "fahrenheit"}

_CHINESE = re.compile("[\u3400-\u9fff]")
_REGION_THEN_PLACE = re.compile(r"^(\w{2,}?(?:省|自治区|市))(\w{2,})$")
_DIVISION_SUFFIX = re.compile(r"(?<=\w\w)(省|市|县|自治区|区)$")
_NAMESAKES_SHOWN = 3
_NAMESAKE_POPULATION_RATIO = 20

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


class WeatherSettings(ToolSettings):
    """The addresses of Open-Meteo's APIs, and the key of a paid plan. All are optional."""

    open_meteo_api_key: Credential | None = None
    open_meteo_geocoding_url: BaseUrl | None = None
    open_meteo_forecast_url: BaseUrl | None = None
    open_meteo_archive_url: BaseUrl | None = None

    def url(self, api: _Api) -> str:
        """Return the address of one API. By default it is on Open-Meteo's hosts, which differ for a paid plan."""
        host = _API_HOSTS[api]
        if self.open_meteo_api_key:
            host = f"customer-{host}"
        base = getattr(self, f"open_meteo_{api}_url") or f"https://{host}.open-meteo.com"
        return f"{str(base).rstrip('/')}/v1/{_API_PATHS[api]}"

    def headers(self) -> dict[str, str]:
        """Return the headers of a request. The key is not sent as `apikey`, since the HTTP client logs each URL."""
        if not self.open_meteo_api_key:
            return {}
        return {"X-Api-Key": self.open_meteo_api_key.get_secret_value()}

    def endpoint(self, api: _Api) -> Endpoint:
        """Return the endpoint of one API."""
        return Endpoint("Open-Meteo", self.url(api), self.headers())


class Place(BaseModel):
    """A place that the geocoder knows. Fields have defaults because it leaves out any that is empty or zero."""

    id: int
    name: str
    admin1: str = Field(default="", serialization_alias="region")
    admin2: str = Field(default="", exclude=True)
    country: str = ""
    latitude: float = 0
    longitude: float = 0
    timezone: ZoneInfo
    population: int = 0

    def __str__(self) -> str:
        parts = [part for part in (self.name, self.admin1, self.country) if part]
        return ", ".join(dict.fromkeys(parts))


class _GeocoderReply(BaseModel):
    """The geocoder's results. An ocean or a wide country is dropped, since it has no one time zone or weather."""

    results: list[OnErrorOmit[Place]] = []


async def _find_places(geocoder: Endpoint, written: str) -> list[Place]:
    """Return the likeliest place, followed by any others of that name that are large enough to have been meant.

    The geocoder's own order is not used, since it has put villages ahead of 北京.
    """
    text = unicodedata.normalize("NFKC", written)
    text = _REGION_THEN_PLACE.sub(r"\2,\1", text)  # 浙江省杭州市 becomes 杭州市,浙江省.
    name, _, rest = text.partition(",")
    name = name.strip()
    region = rest.partition(",")[0].strip()

    if _CHINESE.search(text):
        found = await _geocode_chinese(geocoder, name, region)
    elif region:
        found = await _geocode(geocoder, f"{name}, {region}", "en")
    else:
        found = await _geocode(geocoder, name, "en")
    if not found:
        raise ToolException(
            f"No place called {written!r} was found. Try the city's name alone, its English name, "
            "or a larger city nearby."
        )
    return _rank_places(found, name)


async def _geocode(geocoder: Endpoint, name: str, language: str) -> list[Place]:
    reply = await geocoder.get(_GeocoderReply, name=name, language=language, count=100)
    return reply.results


async def _geocode_chinese(geocoder: Endpoint, name: str, region: str) -> list[Place]:
    """Try each spelling, since two characters match only exactly, and a city may be listed with or without 市."""
    stem = _without_suffix(name)
    spellings = [name, stem]
    if name == stem or name.endswith("市"):
        spellings.append(f"{stem}市")
    found = []
    for spelling in dict.fromkeys(spellings):
        found += await _geocode(geocoder, spelling, "zh")
    return [place for place in found if _is_in_region(place, region)]


def _rank_places(found: list[Place], name: str) -> list[Place]:
    places = list({place.id: place for place in found}.values())
    full_matches = [place for place in places if not _matches_part_of_word(place.name, name)]
    best, *others = sorted(full_matches or places, key=lambda place: -place.population)
    namesakes = []
    for place in others:
        large_enough = place.population * _NAMESAKE_POPULATION_RATIO >= best.population
        if large_enough and str(place) != str(best):
            namesakes.append(place)
    return [best, *namesakes[:_NAMESAKES_SHOWN]]


def _is_in_region(place: Place, region: str) -> bool:
    """Compare regions by prefix, since people write 广西 or 辽宁省 for what is listed as 广西壮族自治区 or 辽宁."""
    if not region:
        return True
    areas = [_without_suffix(area) for area in (place.admin1, place.admin2, place.country) if area]
    return any(area.startswith(_without_suffix(region)) or region.startswith(area) for area in areas)


def _matches_part_of_word(listed: str, name: str) -> bool:
    """Return whether the name ends inside a word: Hyde does in Hyderabad, but not Frankfurt in Frankfurt am Main."""
    pattern = re.escape(_without_suffix(name)) + r"\w"
    return re.match(pattern, _without_suffix(listed), re.IGNORECASE) is not None


def _without_suffix(name: str) -> str:
    return _DIVISION_SUFFIX.sub("", name)


def _describe_wmo_code(code: object) -> str | None:
    if type(code) is not int:
        return None
    return _WMO_CODES.get(code, f"WMO code {code}")


Conditions = Annotated[str | None, BeforeValidator(_describe_wmo_code)]


def _daily(variable: str) -> Any:
    return Field(default=None, validation_alias=AliasPath("daily", variable, 0))


class CurrentWeather(BaseModel):
    """The weather at this moment, which only a reply for today has."""

    time: str
    conditions: Conditions = Field(default=None, validation_alias="weather_code")
    temperature: float | None = Field(default=None, validation_alias="temperature_2m")
    feels_like: float | None = Field(default=None, validation_alias="apparent_temperature")
    humidity_percent: float | None = Field(default=None, validation_alias="relative_humidity_2m")


class DayWeather(BaseModel):
    """One day's weather at a place. Any figure may be missing."""

    day: date = Field(validation_alias=AliasPath("daily", "time", 0), serialization_alias="date")
    conditions: Conditions = _daily("weather_code")
    low: float | None = _daily("temperature_2m_min")
    high: float | None = _daily("temperature_2m_max")
    precipitation_mm: float | None = _daily("precipitation_sum")
    precipitation_chance_percent: float | None = _daily("precipitation_probability_max")
    wind_kmh: float | None = _daily("wind_speed_10m_max")
    now: CurrentWeather | None = Field(default=None, validation_alias="current")


async def _fetch_weather(settings: WeatherSettings, place: Place, day: date, today: date, unit: str) -> DayWeather:
    """Fetch a day's weather, from the forecast or from the archive."""
    # Open-Meteo counts its days from the date in UTC, whatever the place's time zone.
    last_day = datetime.now(UTC).date() + _FORECAST_REACH
    if not _FIRST_DAY <= day <= last_day:
        raise ToolException(
            f"There is no weather for {day}: records begin on {_FIRST_DAY}, "
            f"and the forecast for {place} ends on {last_day}."
        )
    variables = {"daily": _DAILY}
    if day >= today:
        variables["daily"] += ",precipitation_probability_max"
    if day == today:
        variables["current"] = _CURRENT
    api: _Api = "forecast"
    if day < today - _ARCHIVE_LAG:
        api = "archive"

    weather = await settings.endpoint(api).get(
        DayWeather,
        latitude=place.latitude,
        longitude=place.longitude,
        timezone=place.timezone.key,
        start_date=day.isoformat(),
        end_date=day.isoformat(),
        temperature_unit=unit,
        **variables,
    )
    if weather.low is None and weather.high is None:
        raise ToolException(f"Open-Meteo has no data for {place} on {day}. Try a day closer to today.")
    return weather


def _format_report(place: Place, namesakes: list[Place], weather: DayWeather, today: date, unit: str) -> str:
    degrees = f"°{unit[0].upper()}"
    if weather.day == today:
        when = "today"
    elif weather.day > today:
        when = "forecast"
    else:
        when = "past"
    figures = _format_figures(
        ("{}", weather.conditions),
        ("low {:g}" + degrees, weather.low),
        ("high {:g}" + degrees, weather.high),
        ("precipitation {:g} mm", weather.precipitation_mm),
        ("chance of precipitation {:g}%", weather.precipitation_chance_percent),
        ("wind up to {:g} km/h", weather.wind_kmh),
    )
    lines = [f"{place}, {WEEKDAYS[weather.day.weekday()]} {weather.day} ({when}): {figures}."]
    if weather.now:
        lines.append(_format_current(weather.now, degrees))
    if namesakes:
        lines.append(f"Other places of that name: {'; '.join(map(str, namesakes))}.")
    lines.append(CREDIT)
    return "\n".join(lines)


def _format_current(now: CurrentWeather, degrees: str) -> str:
    figures = _format_figures(
        ("{}", now.conditions),
        ("{:g}" + degrees, now.temperature),
        ("feels like {:g}" + degrees, now.feels_like),
        ("humidity {:g}%", now.humidity_percent),
    )
    time_of_day = now.time.partition("T")[2]
    return f"Now ({time_of_day} local time): {figures}."


def _format_figures(*figures: tuple[str, object]) -> str:
    """Fill each template with its value, and leave out those whose value is None."""
    return ", ".join(template.format(value) for template, value in figures if value is not None)


# The arguments of `get_weather`. A docstring would become part of the tool's JSON Schema.
class WeatherQuery(BaseModel):
    city: Annotated[str, StringConstraints(strip_whitespace=True, min_length=2, max_length=100)] = Field(
        description='Such as "北京" or "Portland, Maine".'
    )
    date: str = Field(default="today", max_length=50, description='YYYY-MM-DD, or words such as "tomorrow".')
    unit: Literal["celsius", "fahrenheit"] = "celsius"

    @field_validator("date", mode="before")
    @classmethod
    def _null_is_today(cls, date: object) -> object:
        if date is None:
            return "today"
        return date

    @field_validator("unit", mode="before")
    @classmethod
    def _normalize_unit(cls, unit: object) -> str:
        word = str(unit or "celsius").lower().strip(" °度")
        return _UNITS.get(word, word)


class GetWeather(BaseTool):
    """The `get_weather` tool, written as a `BaseTool` subclass."""

    name: str = "get_weather"
    description: str = "Get a city's weather: today, about two weeks ahead, or on a past date."
    args_schema: ArgsSchema | None = WeatherQuery
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"

    def _run(self, city: str, date: str = "today", unit: str = "celsius") -> tuple[str, dict[str, Any]]:
        return run_sync(self._arun(city, date, unit))

    async def _arun(self, city: str, date: str = "today", unit: str = "celsius") -> tuple[str, dict[str, Any]]:
        settings = WeatherSettings.for_call()
        place, *namesakes = await _find_places(settings.endpoint("geocoding"), city)
        today = datetime.now(place.timezone).date()
        day = parse_day(date, today)
        weather = await _fetch_weather(settings, place, day, today, unit)
        artifact = {
            "place": place.model_dump(mode="json", by_alias=True),
            **weather.model_dump(mode="json", by_alias=True),
            "unit": unit,
            "credit": CREDIT,
        }
        return _format_report(place, namesakes, weather, today, unit), artifact


get_weather = GetWeather()
