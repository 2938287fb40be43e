"""The web search tool."""

import re
from typing import Annotated, Any, Literal

from langchain_core.tools import ArgsSchema, BaseTool
from pydantic import BaseModel, Field, StringConstraints, field_validator

from treadle.tools.http import wait_for
from treadle.tools.services import SearchSettings
from treadle.tools.web.engines import Hit, search

_TITLE_CHARS = 150
_TEXT_CHARS = 400
# An application will show these as links, so `javascript:` and its like are dropped.
_LINK = re.compile(r"https?://\S{1,2000}", re.IGNORECASE)
_LANGUAGE = re.compile(r"([a-z]{2,3})(?:[-_]([a-z]{2}))?")


class WebQuery(BaseModel):
    query: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=400)] = Field(
        description="A few keywords."
    )
    max_results: int = Field(default=5, ge=1, le=20)
    language: str | None = Field(default=None, description='Of the results, such as "zh" or "en".')

    @field_validator("language")
    @classmethod
    def _as_code(cls, language: str | None) -> str | None:
        written = (language or "").strip().lower()
        if written in ("", "all", "any", "auto"):
            return None
        if not (code := _LANGUAGE.fullmatch(written)):
            raise ValueError('use a code such as "zh", "zh-TW" or "en", or leave it out')
        return f"{code[1]}-{code[2].upper()}" if code[2] else code[1]


class SearchWeb(BaseTool):
    name: str = "search_web"
    description: str = "Search the web for news and facts that you do not know. Cite the addresses that you use."
    args_schema: ArgsSchema | None = WebQuery
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"

    def _run(self, query: str, max_results: int = 5, language: str | None = None) -> tuple[str, list[Any]]:
        return wait_for(self._arun(query, max_results, language))

    async def _arun(self, query: str, max_results: int = 5, language: str | None = None) -> tuple[str, list[Any]]:
        pages: dict[str, Hit] = {}
        for hit in await search(SearchSettings.for_call(), query, max_results, language):
            if _LINK.fullmatch(hit.url):
                pages.setdefault(hit.url, hit)
        hits = list(pages.values())[:max_results]
        content = "\n\n".join(_cite(number, hit) for number, hit in enumerate(hits, 1))
        return content or "The search found nothing. Try fewer or other words.", [hit.model_dump() for hit in hits]


def _cite(number: int, hit: Hit) -> str:
    published = f" ({hit.published[:10]})" if hit.published else ""
    return f"[{number}] {_cut(hit.title, _TITLE_CHARS)}{published}\n{hit.url}\n{_cut(hit.text, _TEXT_CHARS)}".strip()


def _cut(text: str, limit: int) -> str:
    # Not `textwrap.shorten`, which cuts at spaces and so would drop a Chinese passage whole.
    return text if len(text) <= limit else f"{text[:limit]}…"


search_web = SearchWeb()
