"""The two search services, behind one kind of hit."""

import re
from typing import Annotated

from langchain_core.tools import ToolException
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from treadle.tools.http import Endpoint
from treadle.tools.services import SearchSettings

_DEEPSEEK_QUERY_CHARS = 128
# SearXNG reads these words as commands: "!!" redirects, "!go" picks an engine, ":fr" a language, "<3" a timeout.
_SEARXNG_COMMAND = re.compile(r"(?<!\S)(!\S*|:[\w-]+|<\d+)(?!\S)")

Line = Annotated[str, BeforeValidator(lambda text: " ".join(str(text or "").split()))]


class Hit(BaseModel):
    title: Line = ""
    url: Line = ""
    text: Line = ""
    published: Line = Field(default="", validation_alias=AliasChoices("publishedDate", "date"))


class _SearxngHit(Hit):
    text: Line = Field(default="", validation_alias="content")


class _SearxngReply(BaseModel):
    results: list[_SearxngHit]
    unresponsive_engines: list[list[str | None]] = []


class _DeepSeekHit(Hit):
    text: Line = Field(default="", validation_alias=AliasChoices("summary", "snippet"))


class _DeepSeekReply(BaseModel):
    results: list[_DeepSeekHit]


async def search(settings: SearchSettings, query: str, count: int, language: str | None) -> list[Hit]:
    """DeepSeek bills each search, so it never stands in for a SearXNG that is down."""
    if settings.searxng_url:
        return await _searxng(str(settings.searxng_url), query, language)
    return await _deepseek(settings, query, count, language)


async def _searxng(base: str, query: str, language: str | None) -> list[Hit]:
    url = f"{base.rstrip('/').removesuffix('/search')}/search"
    endpoint = Endpoint("SearXNG", url, remedies={403: "add json to search.formats in SearXNG's settings.yml"})
    options = {"language": language} if language else {}
    reply = await endpoint.get(_SearxngReply, q=_SEARXNG_COMMAND.sub(r'"\1"', query), format="json", **options)
    if reply.unresponsive_engines and not reply.results:
        failures = "; ".join(": ".join(filter(None, failure)) for failure in reply.unresponsive_engines)
        raise ToolException(
            f"The search failed, since SearXNG's engines did not answer ({failures[:300]}). "
            "That does not mean there are no results. Try once more, or tell the user."
        )
    return list(reply.results)


async def _deepseek(settings: SearchSettings, query: str, count: int, language: str | None) -> list[Hit]:
    assert settings.deepseek_api_key, "without it, the tool is off"
    operator = f" lang:{language.partition('-')[0]}" if language else ""
    if len(query) > (room := _DEEPSEEK_QUERY_CHARS - len(operator)):
        raise ToolException(f"The query has {len(query)} characters. Shorten it to {room} or fewer.")
    # The chat API answers with /v1, with /beta or with neither, and search only with /v1.
    root = re.sub(r"(/v1|/beta)?/*$", "", settings.deepseek_api_base)
    endpoint = Endpoint(
        "DeepSeek's search",
        f"{root}/v1/tools/search",
        {"Authorization": f"Bearer {settings.deepseek_api_key.get_secret_value().strip()}"},
        {401: "check DEEPSEEK_API_KEY", 402: "top up the DeepSeek account"},
    )
    reply = await endpoint.post(_DeepSeekReply, query=query + operator, count=count, need_content=False)
    return list(reply.results)
