"""Signing in and out.

A session is a bearer token and not a cookie. A browser sends a cookie unasked, and to every port of its host,
so any other program that listens on 127.0.0.1 would be handed it.
"""

import time
from typing import Annotated, Self

from fastapi import HTTPException, Request
from pydantic import StringConstraints, model_validator

from treadle.server.auth import unauthorized
from treadle.server.bodies import Body
from treadle.server.dependencies import Backend, Credential, Json, routes
from treadle.store import sessions

public = routes("sessions")
router = routes("sessions")

Secret = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]

_FAILURES = 10
_WINDOW_SECONDS = 60
_MOST_ADDRESSES = 10_000


class Attempts:
    """Each address's recent failures. An attempt counts from its start, so that a burst cannot outrun the count."""

    def __init__(self) -> None:
        self._times: dict[str, list[float]] = {}

    def begin(self, address: str) -> None:
        now = time.monotonic()
        self._times[address] = recent = [t for t in self._times.pop(address, ()) if t > now - _WINDOW_SECONDS]
        if len(self._times) > _MOST_ADDRESSES:
            del self._times[next(iter(self._times))]
        if len(recent) >= _FAILURES:
            wait = {"Retry-After": str(int(recent[0] + _WINDOW_SECONDS - now) + 1)}
            raise HTTPException(429, "Too many sign-ins have failed. Wait a minute, and try again.", wait)
        recent.append(now)

    def forgive(self, address: str) -> None:
        del self._times.get(address, [])[-1:]


class SignIn(Body):
    key: Secret | None = None
    link: Secret | None = None

    @model_validator(mode="after")
    def _one(self) -> Self:
        if (self.key is None) == (self.link is None):
            raise ValueError("send either key or link")
        return self


@public.post("/session")
async def sign_in(request: Request, body: SignIn, service: Backend) -> Json:
    """Exchange an API key, or the secret of a one-time link, for a token to send as `Authorization: Bearer`."""
    attempts: Attempts = request.app.state.sign_ins
    address = request.client.host if request.client else ""
    attempts.begin(address)
    if body.key:
        session = await sessions.open_with_key(service.database, body.key)
        refusal = "The API key is unknown, or has been revoked."
    else:
        session = await sessions.open_with_link(service.database, body.link or "")
        refusal = "The link has been used, or has expired. `treadle serve` prints a new one when it starts."
    if session is None:
        raise unauthorized(refusal)
    request.state.user_id = session.user_id
    request.app.state.rates.spend(session.user_id)
    attempts.forgive(address)
    return Json(vars(session), headers={"Cache-Control": "no-store"})


@router.delete("/session", status_code=204)
async def sign_out(credential: Credential, service: Backend) -> None:
    """End the session whose token this request carries. A key or a JWT is left as it is."""
    await sessions.close(service.database, credential or "")
