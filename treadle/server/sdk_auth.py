"""Calling a project's `@auth.authenticate` function, and reading the user that it returns."""

import asyncio
import contextlib
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any
from uuid import UUID

from fastapi import HTTPException, Request
from langgraph_sdk import Auth
from pydantic_core import to_jsonable_python

from treadle import loops, private
from treadle.errors import ConfigurationError, InvalidInputError
from treadle.state.context import Context
from treadle.state.user import AuthUser
from treadle.state.values import clean

_PARAMETERS = ("request", "body", "path", "method", "path_params", "query_params", "headers", "authorization")
_STANDARD_FIELDS = ("identity", "permissions", "display_name", "is_authenticated")
_STORED_BYTES = 65_536


class User(AuthUser):
    """A user whom the function vouches for. If it returned an object, that object's methods can be called too."""

    def __init__(self, fields: Mapping[str, Any], original: object = None) -> None:
        super().__init__(fields)
        self._original = original

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in self or self._original is None:
            return super().__getattr__(name)
        return getattr(self._original, name)

    def to_context(self) -> Context:
        """Return the caller whose data this user reaches."""
        return Context(self.identity, permissions=self.permissions)

    def to_json(self) -> dict[str, Any]:
        """Return the fields that a run can keep. One that is not data, such as a client, is left out."""
        kept: dict[str, Any] = {}
        for name, value in self.items():
            with contextlib.suppress(ValueError, InvalidInputError):
                kept |= clean(to_jsonable_python({name: value}))
        size = len(json.dumps(kept, ensure_ascii=False).encode())
        if size > _STORED_BYTES:
            raise ConfigurationError(
                f"@auth.authenticate returned {size:,} bytes of JSON, and a run keeps at most {_STORED_BYTES:,}. "
                "Return less, and look up the rest in the graph."
            )
        return kept


class SdkAuthenticator:
    """Identifies the caller of a request with an `Auth`. A function that cannot be called is refused at once."""

    def __init__(self, auth: Auth) -> None:
        function = private.get_authenticate_function(auth)
        if function is None:
            raise ConfigurationError("The Auth cannot tell who is calling. Mark a function with @auth.authenticate.")
        self._function = function
        self._wanted = _wanted_parameters(function)

    async def identify(self, request: Request) -> User:
        """Return the request's user, or raise the response that refuses it."""
        arguments = await self._build_arguments(request)
        try:
            returned = await self._call(arguments)
        except Auth.exceptions.HTTPException as error:
            raise as_http_error(error) from None
        except AssertionError:
            raise _refusal() from None  # Its message was not written for a stranger.
        if returned is None:
            raise _refusal()
        user = _read_user(returned)
        if not user.is_authenticated:
            raise _refusal()
        return user

    async def _build_arguments(self, request: Request) -> dict[str, Any]:
        offered = {
            "request": request,
            "path": request.scope["path"],
            "method": request.method,
            "path_params": dict(request.path_params),
            "query_params": request.query_params,
            "headers": _Headers(request.headers.raw),
            "authorization": request.headers.get("authorization"),
        }
        if "body" in self._wanted:
            offered["body"] = await _read_body(request)
        return {name: offered[name] for name in self._wanted}

    async def _call(self, arguments: dict[str, Any]) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(**arguments)
        returned = await asyncio.wrap_future(loops.in_thread(lambda: self._function(**arguments)))
        if inspect.isawaitable(returned):
            return await returned
        return returned


class _Headers(dict[bytes, bytes]):
    """The raw headers. The SDK documents their names both as bytes and as text, so either finds one, in any case."""

    def __getitem__(self, name: bytes | str) -> bytes:
        return super().__getitem__(_raw_name(name))

    def __contains__(self, name: Any) -> bool:
        return super().__contains__(_raw_name(name))

    def get(self, name: bytes | str, default: Any = None) -> Any:
        return super().get(_raw_name(name), default)


def _raw_name(name: bytes | str) -> bytes:
    if isinstance(name, str):
        return name.lower().encode()
    return name.lower()


def as_http_error(error: Auth.exceptions.HTTPException) -> HTTPException:
    """Return the SDK's exception as the one that FastAPI turns into a response."""
    return HTTPException(error.status_code, error.detail, dict(error.headers or {}))


def _refusal() -> HTTPException:
    return HTTPException(401, "The credentials were refused.", {"WWW-Authenticate": "Bearer"})


def _wanted_parameters(function: Callable[..., Any]) -> list[str]:
    """Return the names of the parts of a request that the function takes."""
    wanted = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if name in _PARAMETERS:
            wanted.append(name)
        elif parameter.default is parameter.empty:
            raise ConfigurationError(
                f"The @auth.authenticate function asks for {name!r}. It can have: {', '.join(_PARAMETERS)}."
            )
    return wanted


async def _read_body(request: Request) -> Any:
    """Return the JSON of a request, or {} if it has none. An upload is left unread, for its route to limit."""
    if "json" not in request.headers.get("content-type", "json").lower():
        return {}
    try:
        return clean(json.loads(await request.body()))
    except (ValueError, RecursionError, InvalidInputError):
        return {}


def _read_user(returned: Any) -> User:
    """Make a user from any of the forms that the SDK allows: an id, a dict or an object."""
    original = None
    if isinstance(returned, str):
        found: dict[str, Any] = {"identity": returned}
    elif isinstance(returned, Mapping):
        found = dict(returned)
    else:
        found = _fields_of(returned)
        original = returned

    identity = found.get("identity")
    if isinstance(identity, UUID) or type(identity) is int:
        identity = str(identity)
    if not isinstance(identity, str):
        raise InvalidInputError("@auth.authenticate must return an id, or a user with an identity.")
    permissions = found.get("permissions") or []
    is_collection = isinstance(permissions, list | tuple | set | frozenset)
    if not (is_collection and all(isinstance(name, str) for name in permissions)):
        raise InvalidInputError("The permissions that @auth.authenticate returns must be a list of names.")
    return User(found | {"identity": identity, "permissions": list(permissions)}, original)


def _fields_of(user: Any) -> dict[str, Any]:
    """Return an object's public attributes, with the standard ones, which may be properties."""
    names = [*getattr(user, "__dict__", ()), *_STANDARD_FIELDS]
    if is_dataclass(user):
        names += [field.name for field in fields(user)]
    found = {}
    for name in names:
        if not name.startswith("_"):
            with contextlib.suppress(AttributeError, NotImplementedError):  # Starlette's users raise the second.
                found[name] = getattr(user, name)
    if isinstance(user, Auth.types.BaseUser):
        return {name: user[name] for name in user} | found
    return found
