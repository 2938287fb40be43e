"""The web search tool, which uses SearXNG or DeepSeek's search."""

import re
from typing import Annotated, Any, Literal, Self

from langchain_core.tools import ArgsSchema, BaseTool, ToolException
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

from treadle.tools.http import Endpoint, run_sync
from treadle.tools.services import BaseUrl, ToolSettings

_TITLE_CHARS = 150
_TEXT_CHARS = 400
# An application will show results as links, so any other scheme, such as `javascript:`, is dropped.
_LINK = re.compile(r"https?://\S{1,2000}", re.IGNORECASE)
_LANGUAGE = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{2}))?")

_DEEPSEEK_QUERY_CHARS = 128
# SearXNG reads these words as commands: "!!" redirects, "!go" picks an engine, ":fr" a language, "<3" a timeout.
_SEARXNG_COMMAND = re.compile(r"(?<!\S)(!\S*|:[\w-]+|<\d+)(?!\S)")
_SEARXNG_REMEDIES = {
    403: "add json to search.formats in SearXNG's settings.yml",
    429: "add this server's address to pass_ip in SearXNG's limiter.toml, as its limiter allows four searches an hour",
}


class SearchSettings(ToolSettings):
    """Which search service to use, and how to reach it."""

    searxng_url: BaseUrl | None = Field(default=None, repr=False)  # It may hold a proxy's password.
    deepseek_search: bool = False
    deepseek_api_key: SecretStr | None = Field(default=None, validation_alias="DEEPSEEK_API_KEY")
    deepseek_api_base: str = Field(default="https://api.deepseek.com/v1", validation_alias="DEEPSEEK_API_BASE")

    def missing(self) -> str | None:
        if self.searxng_url:
            return None
        if not self.deepseek_search:
            return "set TREADLE_SEARXNG_URL, or TREADLE_DEEPSEEK_SEARCH=true for DeepSeek's billed search"
        if not self.deepseek_api_key:
            return "set DEEPSEEK_API_KEY, which TREADLE_DEEPSEEK_SEARCH needs"
        return None


def _collapse_whitespace(value: object) -> str:
    return " ".join(str(value or "").split())


Line = Annotated[str, BeforeValidator(_collapse_whitespace)]


class WebResult(BaseModel):
    """One page that a search found, in the same form for both services."""

    title: Line = ""
    url: Line = ""
    text: Line = ""
    published: Line = Field(default="", validation_alias=AliasChoices("publishedDate", "date"))


class _SearxngResult(WebResult):
    """A result as SearXNG sends it."""

    text: Line = Field(default="", validation_alias="content")


class _SearxngReply(BaseModel):
    """SearXNG's results, with the name and error of each engine that did not answer."""

    results: list[_SearxngResult]
    unresponsive_engines: list[list[str | None]] = []


class _DeepSeekResult(WebResult):
    """A result as DeepSeek sends it."""

    text: Line = Field(default="", validation_alias="summary")
    snippet: Line = Field(default="", exclude=True)

    @model_validator(mode="after")
    def _fall_back_on_snippet(self) -> Self:
        self.text = self.text or self.snippet
        return self


class _DeepSeekReply(BaseModel):
    """DeepSeek's results."""

    results: list[_DeepSeekResult]


async def _search(settings: SearchSettings, query: str, count: int, language: str | None) -> list[WebResult]:
    """Search with the configured service. DeepSeek bills each search, so it is never a fallback for SearXNG."""
    if settings.searxng_url:
        return await _search_searxng(str(settings.searxng_url), query, language)
    return await _search_deepseek(settings, query, count, language)


async def _search_searxng(base: str, query: str, language: str | None) -> list[WebResult]:
    url = f"{base.rstrip('/').removesuffix('/search')}/search"
    # The limiter refuses a request without this header. SearXNG would search in its language if none were named.
    endpoint = Endpoint("SearXNG", url, headers={"Accept-Language": "en"}, remedies=_SEARXNG_REMEDIES)
    params = {"q": _SEARXNG_COMMAND.sub(r'"\1"', query), "format": "json", "language": language or "all"}
    reply = await endpoint.get(_SearxngReply, **params)
    if reply.unresponsive_engines and not reply.results:
        failures = "; ".join(": ".join(filter(None, failure)) for failure in reply.unresponsive_engines)
        raise ToolException(
            f"The search failed, since SearXNG's engines did not answer ({failures[:300]}). "
            "That does not mean there are no results. Try once more, or tell the user."
        )
    return list(reply.results)


async def _search_deepseek(settings: SearchSettings, query: str, count: int, language: str | None) -> list[WebResult]:
    assert settings.deepseek_api_key, "without it, the tool is off"
    operator = ""
    if language:
        operator = f" lang:{language.partition('-')[0]}"
    room = _DEEPSEEK_QUERY_CHARS - len(operator)
    if len(query) > room:
        raise ToolException(f"The query has {len(query)} characters. Shorten it to {room} or fewer.")
    # The chat API answers with /v1, with /beta or with neither, and search only with /v1.
    root = re.sub(r"(/v1|/beta)?/*$", "", settings.deepseek_api_base)
    key = settings.deepseek_api_key.get_secret_value().strip()
    endpoint = Endpoint(
        "DeepSeek's search",
        f"{root}/v1/tools/search",
        headers={"Authorization": f"Bearer {key}"},
        remedies={401: "check DEEPSEEK_API_KEY", 402: "top up the DeepSeek account"},
    )
    reply = await endpoint.post(_DeepSeekReply, query=query + operator, count=count, need_content=False)
    return list(reply.results)


# The arguments of `search_web`. A docstring would become part of the tool's JSON Schema.
class WebQuery(BaseModel):
    query: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=400)] = Field(
        description="A few keywords."
    )
    max_results: int = Field(default=5, ge=1, le=20)
    language: str | None = Field(default=None, description='Of the results, such as "zh" or "en".')

    @field_validator("language")
    @classmethod
    def _normalize_language(cls, language: str | None) -> str | None:
        written = (language or "").strip().lower()
        if written in ("", "all", "any", "auto"):
            return None
        match = _LANGUAGE.fullmatch(written)
        if not match:
            raise ValueError('use a code such as "zh", "zh-TW" or "en", or leave it out')
        code, region = match.groups()
        if region:
            return f"{code}-{region.upper()}"
        return code


class SearchWeb(BaseTool):
    """The `search_web` tool."""

    name: str = "search_web"
    description: str = "Search the web for news and facts that you do not know. Cite the addresses that you use."
    args_schema: ArgsSchema | None = WebQuery
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"

    def _run(self, query: str, max_results: int = 5, language: str | None = None) -> tuple[str, list[Any]]:
        return run_sync(self._arun(query, max_results, language))

    async def _arun(self, query: str, max_results: int = 5, language: str | None = None) -> tuple[str, list[Any]]:
        by_url: dict[str, WebResult] = {}
        for result in await _search(SearchSettings.for_call(), query, max_results, language):
            if _LINK.fullmatch(result.url):
                by_url.setdefault(result.url, result)
        results = list(by_url.values())[:max_results]
        if not results:
            return "The search found nothing. Try fewer or other words.", []
        content = "\n\n".join(_format_result(number, result) for number, result in enumerate(results, 1))
        return content, [result.model_dump() for result in results]


def _format_result(number: int, result: WebResult) -> str:
    heading = f"[{number}] {_truncate(result.title, _TITLE_CHARS)}"
    if result.published:
        heading += f" ({result.published[:10]})"
    text = _truncate(result.text, _TEXT_CHARS)
    return f"{heading}\n{result.url}\n{text}".strip()


def _truncate(text: str, limit: int) -> str:
    # `textwrap.shorten` cuts only at spaces, so it would drop a whole Chinese passage.
    if len(text) <= limit:
        return text
    return f"{text[:limit]}…"


search_web = SearchWeb()
