"""The operator's settings for the chat bubble that their own site embeds."""

import re
import tomllib
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from treadle.errors import ConfigurationError
from treadle.settings import ServiceSettings, read_options

Language = Literal["en", "zh"]
Words = str | Annotated[dict[Language, str], Field(min_length=1)]
"""One text for everyone, or one for each language."""

_ORIGIN = re.compile(r"https?://[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:[0-9]{1,5})?")
_DEFAULT_PORTS = {"https": ":443", "http": ":80"}
_PUBLIC = {"origins", "name", "colour", "language"}


class Bubble(BaseModel):
    """docs/embedding.md explains each key. With no `origins`, there is no bubble."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    origins: list[str] = []
    name: Words = {"en": "Assistant", "zh": "智能助手"}
    colour: str = Field("#17695f", pattern="^#[0-9a-fA-F]{6}$")
    language: Language | None = None
    greeting: Words = ""
    suggestions: list[Words] = Field([], max_length=6)
    panels: list[Literal["tools", "memory", "documents", "usage", "audit"]] = []
    agent: str | None = None
    tools: dict[str, Words] = {}
    arguments: dict[str, Words] = {}

    @field_validator("origins")
    @classmethod
    def _as_browsers_write_them(cls, given: list[str]) -> list[str]:
        origins = []
        for each in given:
            origin = each.strip().rstrip("/").lower()
            if not _ORIGIN.fullmatch(origin):
                raise ValueError(f"{each!r} is not an origin, such as https://shop.example, with no path or wildcard")
            scheme, _, _ = origin.partition(":")
            origins.append(origin.removesuffix(_DEFAULT_PORTS[scheme]))
        return origins

    def for_anyone(self) -> dict[str, Any]:
        """Return what is needed before anyone has signed in."""
        return self.model_dump(include=_PUBLIC)

    def for_customers(self) -> dict[str, Any]:
        """Return the rest, which names the agent's tools."""
        return self.model_dump(exclude=_PUBLIC)


def read_bubble(given: Mapping[str, Any] | None, settings: ServiceSettings, agents: Collection[str]) -> Bubble:
    """Validate the argument of `create_app`, or else the file that the settings name."""
    if given is None and settings.bubble_file:
        try:
            given = tomllib.loads(settings.bubble_file.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise ConfigurationError(f"TREADLE_BUBBLE_FILE cannot be read as UTF-8 TOML: {error}.") from None
    bubble = read_options(Bubble, "bubble", given)
    if bubble.agent is not None and bubble.agent not in agents:
        raise ConfigurationError(f"bubble.agent is {bubble.agent!r}, which is not one of: {', '.join(agents)}.")
    return bubble
