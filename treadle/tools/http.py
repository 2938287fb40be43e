"""Requests to a JSON service, limited in time and size, with errors that tell the model what to do next."""

import asyncio
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx2
from langchain_core.tools import ToolException
from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from treadle import loops

T = TypeVar("T")
Reply = TypeVar("Reply", bound=BaseModel)

SECONDS = 20.0
MAX_BYTES = 2_000_000

_OUTAGE_ADVICE = "This is an outage, not an empty answer. Try once more, or tell the user."
_SECRET_HEADERS = ("Authorization", "X-Api-Key")


class _ErrorBody(BaseModel):
    """The reason in an error reply, wherever the service puts it."""

    reason: str = Field(validation_alias=AliasChoices("reason", AliasPath("error", "message"), "error"))


@dataclass(frozen=True)
class Endpoint:
    """One URL of a JSON service. Its errors name the service but never the URL or a header, which may hold a secret."""

    service: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    remedies: Mapping[int, str] = field(default_factory=dict)
    """What the operator has to do about an HTTP status."""

    async def get(self, reply: type[Reply], **params: str | float) -> Reply:
        """Send a GET with these query parameters, and parse the answer as `reply`. A failure is a ToolException."""
        return await self._request(reply, "GET", params=params)

    async def post(self, reply: type[Reply], **body: object) -> Reply:
        """Send a POST with this JSON body, and parse the answer as `reply`. A failure is a ToolException."""
        return await self._request(reply, "POST", json=body)

    async def _request(self, reply: type[Reply], method: str, **request: Any) -> Reply:
        try:
            # This deadline covers the whole request, whereas the client's own timeout restarts with every byte.
            async with asyncio.timeout(SECONDS):
                status, body = await self._send(method, request)
        except TimeoutError:
            raise ToolException(f"{self.service} did not answer within {SECONDS:g} s. {_OUTAGE_ADVICE}") from None
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError, UnicodeError):
            raise ToolException(f"{self.service}'s address or key is malformed. The operator has to fix it.") from None
        except httpx2.HTTPError as error:
            raise ToolException(
                f"{self.service} could not be reached ({type(error).__name__}). {_OUTAGE_ADVICE}"
            ) from None
        if status != 200:
            raise ToolException(f"{self.service} answered HTTP {status}. {self._advice(status, body)}")
        try:
            return reply.model_validate_json(body)
        except ValidationError:
            raise ToolException(f"{self.service} sent a reply that cannot be read. {_OUTAGE_ADVICE}") from None

    async def _send(self, method: str, request: dict[str, Any]) -> tuple[int, bytes]:
        url = httpx2.URL(self.url)
        # The client logs each URL, so a password is moved out of it.
        auth = None
        if url.userinfo:
            auth = (url.username, url.password)
        body = bytearray()
        # Each request has its own client, since a client belongs to one event loop and callers bring their own.
        async with (
            httpx2.AsyncClient(auth=auth, headers=self.headers, timeout=None) as client,
            client.stream(method, url.copy_with(userinfo=b""), **request) as response,
        ):
            async for piece in response.aiter_bytes():
                body += piece
                if len(body) > MAX_BYTES:
                    raise ToolException(f"{self.service} sent more than {MAX_BYTES:,} bytes. {_OUTAGE_ADVICE}")
        return response.status_code, bytes(body)

    def _advice(self, status: int, body: bytes) -> str:
        if status in self.remedies:
            return f"Trying again will not help: the operator has to {self.remedies[status]}."
        if status >= 500:
            return _OUTAGE_ADVICE
        reason = self._reason(body)
        if status in (400, 422):
            return f"It refused the request: {reason or 'it gave no reason.'}"
        if status == 429:
            advice = "It is limiting requests. Do not try again now: tell the user."
        else:
            advice = "Trying again will not help: the operator has to check its address, key and plan."
        if reason:
            advice += f" Its reason: {reason}"
        return advice

    def _reason(self, body: bytes) -> str | None:
        try:
            reason = _ErrorBody.model_validate_json(body).reason
        except ValidationError:
            return None
        for name in self.headers.keys() & _SECRET_HEADERS:
            reason = reason.replace(self.headers[name].removeprefix("Bearer "), "***")
        return reason[:300]


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine for a sync caller. It gets its own thread, since the caller's may be running an event loop."""
    return loops.in_thread(lambda: asyncio.run(work)).result()
