"""Which pages of other origins may call the API from a browser."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from pydantic import BaseModel, ConfigDict, NonNegativeInt
from starlette.applications import Starlette

from treadle.errors import ConfigurationError
from treadle.settings import ServiceSettings, read_options
from treadle.tracing import runs as run_spans

# The SDKs read these, to resume a stream, to wait and to page.
_ALWAYS_EXPOSED = ["Content-Location", "Location", "Retry-After", "X-Pagination-Next"]
# Any page can send the first, from a sandboxed frame. The others stand for a stranger's site.
_STRANGERS = ("null", "https://stranger.invalid", "http://stranger.invalid")


class _Rules(BaseModel):
    """The keys of `http.cors` in langgraph.json."""

    model_config = ConfigDict(extra="forbid")

    allow_origins: list[str] = []
    allow_origin_regex: re.Pattern[str] | None = None
    allow_methods: list[str] = ["*"]
    allow_headers: list[str] = ["*"]
    allow_credentials: bool = False
    expose_headers: list[str] = []
    max_age: NonNegativeInt = 600


def install(app: FastAPI, cors: Mapping[str, Any] | None, settings: ServiceSettings) -> None:
    """Allow the origins of `cors` and of the setting. With none, a browser lets no other origin read a reply."""
    rules = read_options(_Rules, "cors", cors)
    listed = [*rules.allow_origins, *settings.cors_origins.split(",")]
    origins = [origin.strip().rstrip("/") for origin in listed if origin.strip()]
    pattern = None
    if rules.allow_origin_regex:
        pattern = rules.allow_origin_regex.pattern
    if not origins and not pattern:
        return
    if rules.allow_credentials:
        _refuse_strangers("cors", origins, pattern)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_origin_regex=pattern,
        allow_methods=[method.upper() for method in rules.allow_methods],
        allow_headers=[*rules.allow_headers, *run_spans.HEADERS],
        allow_credentials=rules.allow_credentials,
        expose_headers=[*_ALWAYS_EXPOSED, *rules.expose_headers],
        max_age=rules.max_age,
    )


def check_projects_rules(http_app: Starlette) -> None:
    """Hold a project's own CORS middleware to the same rule, since it wraps Treadle's routes too."""
    for middleware in http_app.user_middleware:
        kind: Any = middleware.cls
        options: Mapping[str, Any] = middleware.kwargs
        if isinstance(kind, type) and issubclass(kind, CORSMiddleware) and options.get("allow_credentials"):
            origins = options.get("allow_origins", ())
            _refuse_strangers("The CORSMiddleware of http.app", origins, options.get("allow_origin_regex"))


def _refuse_strangers(source: str, origins: Collection[str], pattern: str | None) -> None:
    matches_stranger = pattern is not None and any(re.fullmatch(pattern, origin) for origin in _STRANGERS)
    if "*" in origins or "null" in origins or matches_stranger:
        raise ConfigurationError(
            f"{source} has allow_credentials for every origin, so any site could act with a visitor's cookies. "
            "List the origins that you trust, or drop allow_credentials, which keys and tokens do not need."
        )
