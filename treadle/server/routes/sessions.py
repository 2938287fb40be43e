"""Signing in and out.

A session is a bearer token and not a cookie. A browser sends a cookie unasked, and to every port of its host,
so any other program that listens on 127.0.0.1 would be handed it.
"""

from typing import Annotated, Self

from fastapi import Request
from pydantic import StringConstraints, model_validator

from treadle.server.auth import unauthorized
from treadle.server.bodies import Body
from treadle.server.dependencies import Credential, Db, new_router
from treadle.server.limiters import SignInLimiter
from treadle.server.responses import Json
from treadle.store import sessions

public = new_router("sessions")
router = new_router("sessions")

Secret = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]


class SignIn(Body):
    key: Secret | None = None
    link: Secret | None = None

    @model_validator(mode="after")
    def _require_key_or_link(self) -> Self:
        if (self.key is None) == (self.link is None):
            raise ValueError("send either key or link")
        return self


@public.post("/session")
async def sign_in(request: Request, body: SignIn, database: Db) -> Json:
    """Exchange an API key, or the secret of a one-time link, for a token to send as `Authorization: Bearer`."""
    limiter: SignInLimiter = request.app.state.sign_in_limiter
    address = ""
    if request.client:
        address = request.client.host
    limiter.count_attempt(address)
    if body.key:
        session = await sessions.open_with_key(database, body.key)
        refusal = "The API key is unknown, or has been revoked."
    else:
        session = await sessions.open_with_link(database, body.link or "")
        refusal = "The link has been used, or has expired. `treadle serve` prints a new one when it starts."
    if session is None:
        raise unauthorized(refusal)
    request.state.user_id = session.user_id
    request.app.state.rate_limiter.count_request(session.user_id)
    limiter.record_success(address)
    return Json(vars(session), headers={"Cache-Control": "no-store"})


@router.delete("/session", status_code=204)
async def sign_out(credential: Credential, database: Db) -> None:
    """End the session whose token this request carries. A key or a JWT is left as it is."""
    await sessions.close(database, credential or "")
