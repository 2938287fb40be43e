"""Authentication, by the application's own function, an API key, a session or a JWT, and by nothing else."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import jwt
from fastapi import HTTPException, Request
from langgraph_sdk import Auth

from treadle import loops
from treadle.errors import ConfigurationError, InvalidInputError
from treadle.runs.agents import ServedAgents
from treadle.server.sdk_auth import SdkAuthenticator, User
from treadle.settings import ServiceSettings
from treadle.state.context import Context
from treadle.state.user import AuthUser
from treadle.store import keys, sessions
from treadle.store.keys import Identity

Authenticate = Callable[[Request], Context | Awaitable[Context | None] | None]

_SYMMETRIC_ALGORITHMS = ["HS256", "HS384", "HS512"]
_PUBLIC_KEY_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_LEEWAY_SECONDS = 5


def unauthorized(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


@dataclass(frozen=True)
class Authenticated:
    """Who made a request."""

    caller: Context
    key_id: str | None = None
    sdk_user: User | None = None
    """What an `@auth.authenticate` function returned, if one vouches for the caller."""

    @property
    def user(self) -> AuthUser:
        """The caller as `@auth.on` handlers and a project's own routes see them."""
        return self.sdk_user or AuthUser.of(self.caller)

    def stored_user(self) -> dict[str, Any] | None:
        """Return what a run keeps of the user beyond `caller`."""
        if self.sdk_user is None:
            return None
        return self.sdk_user.to_json()


class Authenticator:
    """Finds out who made a request."""

    def __init__(self, agents: ServedAgents, settings: ServiceSettings, custom: Authenticate | Auth | None) -> None:
        self._database = agents.database
        self._agents = agents
        self._settings = settings
        self._custom: Authenticate | None = None
        self._sdk: SdkAuthenticator | None = None
        if isinstance(custom, Auth):
            self._sdk = SdkAuthenticator(custom)
        else:
            self._custom = custom
        if settings.jwt_secret and settings.jwt_jwks_url:
            raise ConfigurationError("Set TREADLE_JWT_SECRET or TREADLE_JWT_JWKS_URL, and not both.")
        self._jwks: jwt.PyJWKClient | None = None
        if settings.jwt_jwks_url:
            try:
                self._jwks = jwt.PyJWKClient(settings.jwt_jwks_url, timeout=5)
            except jwt.PyJWKClientError:
                raise ConfigurationError("TREADLE_JWT_JWKS_URL must be an http or https address.") from None

    async def identify(self, request: Request, credential: str | None) -> Authenticated:
        """Return the caller, or raise a 401.

        The application's own function is asked first. An `Auth` cannot pass, so it is not asked about Treadle's own
        keys and sessions.
        """
        try:
            if self._sdk and not (credential or "").startswith((keys.PREFIX, sessions.PREFIX)):
                user = await self._sdk.identify(request)
                return Authenticated(self._agents.check_caller(user.to_context()), sdk_user=user)
            identity = Identity(await self._call_custom(request))
            if not identity.caller:
                identity = await self._check_credential(credential)
            return Authenticated(self._agents.check_caller(identity.caller), identity.key_id)
        except InvalidInputError as error:
            raise unauthorized(f"The credentials do not name a user that this agent can serve. {error}") from None

    async def _call_custom(self, request: Request) -> Any:
        custom = self._custom
        if custom is None:
            return None
        if inspect.iscoroutinefunction(custom):
            return await custom(request)
        result = await asyncio.wrap_future(loops.in_thread(lambda: custom(request)))
        if inspect.isawaitable(result):
            return await result
        return result

    async def _check_credential(self, credential: str | None) -> Identity:
        if not credential:
            raise unauthorized("Credentials are needed. Send a key from `treadle keys create` in x-api-key.")
        if credential.startswith(sessions.PREFIX):
            identity = await sessions.identify(self._database, credential)
            if identity is None:
                raise unauthorized("The session has ended. Sign in again.")
            return identity
        accepts_jwts = self._jwks or self._settings.jwt_secret
        if accepts_jwts and not credential.startswith(keys.PREFIX):
            return Identity(await self._check_jwt(credential))
        identity = await keys.identify(self._database, credential)
        if identity is None:
            raise unauthorized("The API key is unknown, or has been revoked.")
        return identity

    async def _check_jwt(self, token: str) -> Context:
        try:
            key, algorithms = await self._get_signing_key(token)
            claims = jwt.decode(
                token,
                key,
                algorithms,
                options={"require": ["exp", "sub"]},
                audience=self._settings.jwt_audience,
                issuer=self._settings.jwt_issuer,
                leeway=_LEEWAY_SECONDS,
            )
        except (jwt.PyJWKClientConnectionError, OSError):
            raise HTTPException(503, "The keys that sign tokens cannot be fetched. Try again shortly.") from None
        except (jwt.PyJWTError, ValueError) as error:
            reason = ascii(str(error))[1:-1]  # It may quote the token, so escape it, and drop the quotation marks.
            raise unauthorized(f"The token was refused: {reason[:200]}.") from None
        return Context(claims["sub"], permissions=_read_permissions(claims), timezone=_read_timezone(claims))

    async def _get_signing_key(self, token: str) -> tuple[Any, list[str]]:
        """Return the key that must have signed the token, and the algorithms that it may have used."""
        jwks = self._jwks
        if jwks:
            key = await asyncio.wrap_future(loops.in_thread(lambda: jwks.get_signing_key_from_jwt(token)))
            return key, _PUBLIC_KEY_ALGORITHMS
        assert self._settings.jwt_secret is not None
        return self._settings.jwt_secret.get_secret_value(), _SYMMETRIC_ALGORITHMS


def _read_permissions(claims: dict[str, Any]) -> list[str]:
    """Return a token's `permissions`, or else its `scope`. Issuers write null for a claim that has no value."""
    permissions = claims.get("permissions")
    if permissions is None:
        permissions = claims.get("scope")
    if permissions is None:
        return []
    if isinstance(permissions, str):
        return permissions.split()
    if not (isinstance(permissions, list) and all(isinstance(name, str) for name in permissions)):
        raise unauthorized("The token's permissions must be a list of names.")
    return permissions


def _read_timezone(claims: dict[str, Any]) -> str:
    """Return a token's `zoneinfo`, or UTC if that is no IANA name. A field of a profile must not lock its user out."""
    try:
        return ZoneInfo(claims["zoneinfo"]).key
    except (KeyError, ValueError, TypeError, OSError):
        return "UTC"
