"""The operator's file of prices, which docs/costs.md describes."""

import re
import tomllib
from datetime import UTC
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator, model_validator

from treadle.errors import ConfigurationError
from treadle.pricing.request import Request
from treadle.state.money import DOLLARS

Price = Annotated[Decimal, Field(ge=0, le=10**9)]
"""For a million tokens."""
Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]

_HOURS = re.compile(r"([01][0-9]|2[0-3]):[0-5][0-9]-(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)")
_MODEL_NAME = re.compile(r"[^:\s]+:.*")


def key_of(model_name: str) -> str:
    """Return the form in which names are compared, so that no price is missed for a capital letter or a space."""
    return "".join(model_name.lower().split())


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Rate(_Table):
    """The prices of each kind of token. The two kinds for the cache cost as input does, unless they are given."""

    input: Price
    output: Price
    cached_input: Price | None = None
    cache_write: Price | None = None

    def cost(self, request: Request) -> Decimal:
        usage = request.usage
        total = usage.output_tokens * self.output
        other_input = usage.input_tokens
        for tokens, price in ((usage.cached_tokens, self.cached_input), (request.cache_writes, self.cache_write)):
            if price is not None:
                total += tokens * price
                other_input -= tokens
        return (total + max(0, other_input) * self.input) / 1_000_000


class SpecialRate(Rate):
    """A rate that holds only at some times, in UTC, or only for long requests."""

    hours: list[str] = []
    days: list[Day] = []
    input_over: PositiveInt | None = None

    @field_validator("hours")
    @classmethod
    def _check_hours(cls, given: list[str]) -> list[str]:
        for span in given:
            if not _HOURS.fullmatch(span) or span[:5] == span[6:]:
                raise ValueError(f'{span!r} is not a span of time, such as "01:00-04:00"')
        return given

    @model_validator(mode="after")
    def _check_condition(self) -> Self:
        if not (self.hours or self.days or self.input_over):
            raise ValueError("say when it holds, with hours, days or input_over")
        return self

    def holds_for(self, request: Request) -> bool:
        at = request.at.astimezone(UTC)
        if self.input_over and request.usage.input_tokens <= self.input_over:
            return False
        if self.days and get_args(Day)[at.weekday()] not in self.days:
            return False
        return not self.hours or any(_is_within(f"{at:%H:%M}", span) for span in self.hours)


def _is_within(time: str, span: str) -> bool:
    start, end = span.split("-")
    if start < end:
        return start <= time < end
    return time >= start or time < end


class ModelRates(Rate):
    """A model's usual rate, and its special ones, of which the last that holds is used."""

    when: list[SpecialRate] = []

    @model_validator(mode="after")
    def _check_cache_prices(self) -> Self:
        """Refuse a special rate that leaves one out, since a cache hit would silently cost as much as a miss."""
        for key in ("cached_input", "cache_write"):
            if getattr(self, key) is not None and any(getattr(rate, key) is None for rate in self.when):
                raise ValueError(f"the usual rate has {key}, so give it in each `when` too")
        return self

    def rate_for(self, request: Request) -> Rate:
        return next((rate for rate in reversed(self.when) if rate.holds_for(request)), self)


class PriceFile(_Table):
    currency: str = DOLLARS
    per_dollar: Annotated[Decimal, Field(gt=0, le=10**9)] | None = None
    """How much of the currency a dollar is. Without it, the library's prices serve only if the currency is dollars."""
    models: dict[str, ModelRates] = {}
    same_as: dict[str, str] = {}
    """For a model, the one whose price it has."""

    @field_validator("models", "same_as")
    @classmethod
    def _key_by_model(cls, given: dict[str, Any]) -> dict[str, Any]:
        keyed = {}
        for name, value in given.items():
            if key_of(name) in keyed:
                raise ValueError(f"{name!r} is there twice, since letter case and spaces are ignored")
            keyed[key_of(name)] = value
        return keyed

    @field_validator("currency")
    @classmethod
    def _check_currency(cls, given: str) -> str:
        if not re.fullmatch("[A-Z]{3}", given) or given == "RMB":
            raise ValueError(f"{given!r} is not a currency's code, such as USD or CNY")
        return given

    @model_validator(mode="after")
    def _check_entries(self) -> Self:
        for name in (*self.models, *self.same_as, *map(key_of, self.same_as.values())):
            if not _MODEL_NAME.fullmatch(name):
                raise ValueError(f'write the model {name!r} with its provider, as in "deepseek:deepseek-flash"')
        for name in self.same_as:
            if name in self.models:
                raise ValueError(f"{name!r} is in both models and same_as")
        if self.per_dollar and self.currency == DOLLARS:
            raise ValueError("per_dollar needs a currency other than USD")
        return self


def read_price_file(path: Path) -> PriceFile:
    """Read and check the file, or raise a ConfigurationError that says where it is wrong."""
    try:
        return PriceFile.model_validate(tomllib.loads(path.expanduser().read_text("utf-8-sig"), parse_float=Decimal))
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            place = ".".join(map(str, problem["loc"])) or "the file"
            problems.append(f"In {place}: {problem['msg'].removeprefix('Value error, ')}.")
        raise ConfigurationError(f"TREADLE_PRICES_FILE ({path}) is not valid. {' '.join(problems)}") from None
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"TREADLE_PRICES_FILE ({path}) cannot be read as UTF-8 TOML: {error}.") from None
