"""Errors as responses. Every one has the body `{"detail": "<cause and remedy>"}`."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from treadle import errors
from treadle.state.values import clean

_STATUSES: dict[type[Exception], int] = {
    errors.InvalidInputError: 422,
    errors.PermissionDeniedError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.ThreadBusyError: 409,
    errors.LeaseLostError: 409,
    errors.LimitError: 429,
}
_PROBLEMS_SHOWN = 5


class Problem(BaseModel):
    detail: str


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused. `detail` names the cause."},
    503: {"model": Problem, "description": "The database cannot be reached. Try again."},
}


def response(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": clean(detail)}, status, {"Retry-After": "1"} if status in (429, 503) else None)


def install(app: FastAPI) -> None:
    for kind in _STATUSES:
        app.add_exception_handler(kind, _refused)
    app.add_exception_handler(errors.DatabaseError, _unavailable)
    app.add_exception_handler(RequestValidationError, _invalid)


async def _refused(_: Request, error: Exception) -> JSONResponse:
    return response(next(status for kind, status in _STATUSES.items() if isinstance(error, kind)), str(error))


async def _unavailable(request: Request, error: Exception) -> JSONResponse:
    request.state.failure = str(error)  # for the log: it may name the host
    return response(503, "The database is unavailable. Try again shortly.")


async def _invalid(_: Request, error: Any) -> JSONResponse:
    def said(problem: dict[str, Any]) -> str:
        where = ".".join(map(str, problem["loc"][1:] or problem["loc"]))[:200]
        if problem["type"] == "extra_forbidden":
            return f"{where} is not supported."
        shown = f" (not {str(problem['input'])[:50]!r})" if problem["type"] == "literal_error" else ""
        return f"{where}: {problem['msg'].removeprefix('Value error, ')}{shown}."

    return response(422, " ".join(map(said, error.errors()[:_PROBLEMS_SHOWN])))
