"""Who is calling: the application's own function, an API key, a session or a JWT. Nothing else can say."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import jwt
from fastapi import HTTPException, Request

from treadle import loops
from treadle.errors import ConfigurationError, InvalidInputError
from treadle.runs.service import Service
from treadle.state.context import Context
from treadle.store import keys, sessions

Authenticate = Callable[[Request], Context | Awaitable[Context | None] | None]

_SYMMETRIC = ["HS256", "HS384", "HS512"]
_ASYMMETRIC = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_LEEWAY_SECONDS = 5


def unauthorized(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


class Authenticator:
    def __init__(self, service: Service, own: Authenticate | None) -> None:
        self._service = service
        self._settings = settings = service.settings
        self._own = own
        if settings.jwt_secret and settings.jwt_jwks_url:
            raise ConfigurationError("Set TREADLE_JWT_SECRET or TREADLE_JWT_JWKS_URL, and not both.")
        try:
            self._jwks = jwt.PyJWKClient(settings.jwt_jwks_url, timeout=5) if settings.jwt_jwks_url else None
        except jwt.PyJWKClientError:
            raise ConfigurationError("TREADLE_JWT_JWKS_URL must be an http or https address.") from None

    async def identify(self, request: Request, credential: str | None) -> Context:
        try:
            found = await self._ask_own(request) or await self._check(credential)
            return self._service.graph._hosted.adapter.check_caller(found)
        except InvalidInputError as error:
            raise unauthorized(f"The credentials do not name a user that this agent can serve. {error}") from None

    async def _ask_own(self, request: Request) -> Any:
        if (own := self._own) is None:
            return None
        if inspect.iscoroutinefunction(own):
            return await own(request)
        found = await asyncio.wrap_future(loops.in_thread(lambda: own(request)))
        return await found if inspect.isawaitable(found) else found

    async def _check(self, credential: str | None) -> Context:
        if not credential:
            raise unauthorized("Credentials are needed. Send a key from `treadle keys create` in x-api-key.")
        if credential.startswith(sessions.PREFIX):
            if found := await sessions.identify(self._service.database, credential):
                return found
            raise unauthorized("The session has ended. Sign in again.")
        if not credential.startswith(keys.PREFIX) and (self._jwks or self._settings.jwt_secret):
            return await self._check_jwt(credential)
        if found := await keys.identify(self._service.database, credential):
            return found
        raise unauthorized("The API key is unknown, or has been revoked.")

    async def _check_jwt(self, token: str) -> Context:
        settings, jwks = self._settings, self._jwks
        key: Any = settings.jwt_secret.get_secret_value() if settings.jwt_secret else None
        try:
            if jwks:
                key = await asyncio.wrap_future(loops.in_thread(lambda: jwks.get_signing_key_from_jwt(token)))
            claims = jwt.decode(
                token,
                key,
                _ASYMMETRIC if jwks else _SYMMETRIC,
                options={"require": ["exp", "sub"]},
                audience=settings.jwt_audience,
                issuer=settings.jwt_issuer,
                leeway=_LEEWAY_SECONDS,
            )
        except (jwt.PyJWKClientConnectionError, OSError):
            raise HTTPException(503, "The keys that sign tokens cannot be fetched. Try again shortly.") from None
        except (jwt.PyJWTError, ValueError) as error:
            raise unauthorized(f"The token was refused: {ascii(str(error))[1:-1][:200]}.") from None
        permissions = claims.get("permissions", claims.get("scope", []))
        permissions = permissions.split() if isinstance(permissions, str) else permissions
        if not (isinstance(permissions, list) and all(isinstance(name, str) for name in permissions)):
            raise unauthorized("The token's permissions must be a list of names.")
        return Context(claims["sub"], permissions=permissions, timezone=claims.get("zoneinfo", "UTC"))
