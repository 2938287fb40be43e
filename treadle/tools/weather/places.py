"""Which place a name means. The geocoder's first answer will not do: it has put villages ahead of 北京."""

import re
import unicodedata
from zoneinfo import ZoneInfo

from langchain_core.tools import ToolException
from pydantic import BaseModel, Field, OnErrorOmit

from treadle.tools.http import Endpoint

_CHINESE = re.compile("[\u3400-\u9fff]")
_ADDRESS = re.compile(r"^(\w{2,}?(?:省|自治区|市))(\w{2,})$")
_RANK = re.compile(r"(?<=\w\w)(省|市|县|自治区|区)$")
_NAMESAKES_SHOWN = 3


class Place(BaseModel):
    """The geocoder leaves out a field that is empty or zero."""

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
        return ", ".join(dict.fromkeys(part for part in (self.name, self.admin1, self.country) if part))


class _Matches(BaseModel):
    # An ocean or a wide country has no time zone, and no one weather either.
    results: list[OnErrorOmit[Place]] = []


async def find_places(geocoder: Endpoint, written: str) -> list[Place]:
    """The likeliest place, and after it any namesakes large enough to have been meant."""
    text = _ADDRESS.sub(r"\2,\1", unicodedata.normalize("NFKC", written))  # 浙江省杭州市 is 杭州市,浙江省
    name, region, *_ = (part.strip() for part in f"{text},".split(","))
    if _CHINESE.search(text):
        # Two characters match only exactly, and a city may be listed with its 市 or without.
        stem = _RANK.sub("", name)
        spellings = [name, stem, f"{stem}市"] if name == stem or name.endswith("市") else [name, stem]
        found = [p for each in dict.fromkeys(spellings) for p in await _search(geocoder, each, "zh")]
        found = [place for place in found if _lies_in(place, region)]
    else:
        found = await _search(geocoder, f"{name}, {region}" if region else name, "en")
    if not found:
        raise ToolException(
            f"No place called {written!r} was found. Try the city's name alone, its English name, "
            "or a larger city nearby."
        )
    places = list({place.id: place for place in found}.values())
    whole = [place for place in places if not _only_begins(place.name, name)]
    best, *rest = sorted(whole or places, key=lambda place: -place.population)
    namesakes = [place for place in rest if place.population * 20 >= best.population and str(place) != str(best)]
    return [best, *namesakes[:_NAMESAKES_SHOWN]]


async def _search(geocoder: Endpoint, name: str, language: str) -> list[Place]:
    return (await geocoder.get(_Matches, name=name, language=language, count=100)).results


def _lies_in(place: Place, region: str) -> bool:
    """People write 广西 or 辽宁省 for what is listed as 广西壮族自治区 or 辽宁."""
    areas = [_RANK.sub("", area) for area in (place.admin1, place.admin2, place.country) if area]
    return not region or any(area.startswith(_RANK.sub("", region)) or region.startswith(area) for area in areas)


def _only_begins(listed: str, name: str) -> bool:
    """Hyde is not Hyderabad, though Frankfurt is Frankfurt am Main."""
    return bool(re.match(rf"{re.escape(_RANK.sub('', name))}\w", _RANK.sub("", listed), re.IGNORECASE))
