"""Calling the `@auth.authenticate` function of a `langgraph_sdk.Auth`, and reading the user that it returns."""

import asyncio
import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

from fastapi import HTTPException, Request
from langgraph_sdk import Auth
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from treadle import loops, private
from treadle.errors import ConfigurationError, InvalidInputError
from treadle.state.context import Context
from treadle.state.user import AuthUser
from treadle.state.values import clean

_STORED_BYTES = 65_536

_PARAMETERS: dict[str, Callable[[Request], Any]] = {
    "request": lambda request: request,
    "path": lambda request: request.scope["path"],
    "method": lambda request: request.method,
    "path_params": lambda request: dict(request.path_params),
    "query_params": lambda request: request.query_params,
    "headers": lambda request: dict(request.headers.raw),
    "authorization": lambda request: request.headers.get("authorization"),
}
_STANDARD_FIELDS = ("identity", "permissions", "display_name", "is_authenticated")


class User(AuthUser):
    """A caller as `@auth.authenticate` returned them. If that was an object, its methods are there too."""

    def __init__(self, fields: Mapping[str, Any], original: object = None) -> None:
        super().__init__(fields)
        self._original = original

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in self or self._original is None:
            return super().__getattr__(name)
        return getattr(self._original, name)

    def to_context(self) -> Context:
        return Context(self.identity, permissions=self.permissions)

    def to_json(self) -> dict[str, Any]:
        """Return the fields that can be stored with a run. One that JSON cannot hold, such as a client, is left out."""
        stored = {}
        for name, value in self.items():
            try:
                stored[str(name)] = clean(to_jsonable_python(value))
            except (PydanticSerializationError, ValueError):
                continue
        size = len(json.dumps(stored, ensure_ascii=False).encode())
        if size > _STORED_BYTES:
            raise InvalidInputError(
                f"The user that @auth.authenticate gives may have {_STORED_BYTES:,} bytes of JSON, and has {size:,}."
            )
        return stored


class SdkAuthenticator:
    """Calls the function with the parameters that it names."""

    def __init__(self, auth: Auth) -> None:
        function = private.get_authenticate_function(auth)
        if function is None:
            raise ConfigurationError("The Auth has no function that says who is calling. Add an @auth.authenticate.")
        self._function = function
        self._names = _check_parameters(function)

    async def identify(self, request: Request) -> User:
        """Return the user, or raise what the function raised."""
        arguments = {name: _PARAMETERS[name](request) for name in self._names if name != "body"}
        if "body" in self._names:
            arguments["body"] = await _read_body(request)
        try:
            returned = await self._call(arguments)
        except Auth.exceptions.HTTPException as error:
            raise as_http_error(error) from None
        except AssertionError:
            raise InvalidInputError("They failed a check.") from None
        return _read_user(returned)

    async def _call(self, arguments: dict[str, Any]) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(**arguments)
        result = await asyncio.wrap_future(loops.in_thread(lambda: self._function(**arguments)))
        if inspect.isawaitable(result):
            return await result
        return result


def as_http_error(error: Auth.exceptions.HTTPException) -> HTTPException:
    return HTTPException(error.status_code, error.detail, dict(error.headers or {}))


def _check_parameters(function: Callable[..., Any]) -> list[str]:
    """Return the names of the parameters to fill. Refuse one that would stay empty, or hold an unsolved dependency."""
    known = [*_PARAMETERS, "body"]
    names = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if name in known:
            names.append(name)
        elif parameter.default is parameter.empty or hasattr(parameter.default, "dependency"):
            raise ConfigurationError(
                f"The @auth.authenticate function asks for {name!r}. It can be given: {', '.join(known)}."
            )
    return names


async def _read_body(request: Request) -> Any:
    """Return the body if it is JSON. An upload is left unread."""
    if "json" not in request.headers.get("content-type", ""):
        return {}
    try:
        return json.loads(await request.body())
    except (ValueError, RecursionError):
        return {}  # The route says what is wrong with it.


def _read_user(returned: Any) -> User:
    original = None
    if isinstance(returned, str):
        fields = {"identity": returned}
    elif isinstance(returned, Mapping):
        fields = dict(returned)
    else:
        original = returned
        fields = _read_attributes(returned)
    if not isinstance(fields.get("identity"), str):
        raise InvalidInputError("@auth.authenticate gave no identity that is text.")
    if not fields.get("is_authenticated", True):
        raise InvalidInputError("@auth.authenticate gave a user who is not authenticated.")
    permissions: Any = fields.get("permissions") or []
    if isinstance(permissions, str) or not all(isinstance(name, str) for name in permissions):
        raise InvalidInputError("@auth.authenticate gave permissions that are not a list of names.")
    return User({**fields, "permissions": list(permissions)}, original)


def _read_attributes(user: Any) -> dict[str, Any]:
    if isinstance(user, BaseModel):
        names = [name for name, _ in user]
    elif dataclasses.is_dataclass(user):
        names = [field.name for field in dataclasses.fields(user)]
    else:
        names = [name for name in getattr(user, "__dict__", ()) if not name.startswith("_")]
    return {name: getattr(user, name) for name in (*names, *_STANDARD_FIELDS) if hasattr(user, name)}
