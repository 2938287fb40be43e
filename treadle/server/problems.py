"""Errors as responses. Every one has the body `{"detail": "<cause and remedy>"}`."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from treadle import errors
from treadle.state.values import clean

_STATUSES: dict[type[Exception], int] = {
    errors.ContradictionError: 409,  # It is an InvalidInputError too, and the first match counts.
    errors.InvalidInputError: 422,
    errors.PermissionDeniedError: 403,
    errors.NotFoundError: 404,
    errors.StaleThreadError: 412,  # It is a ConflictError too.
    errors.ConflictError: 409,
    errors.ThreadBusyError: 409,
    errors.LeaseLostError: 409,
    errors.LimitError: 429,
}
_MAX_PROBLEMS_SHOWN = 5


class Problem(BaseModel):
    detail: str


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused. `detail` names the cause."},
    503: {"model": Problem, "description": "The database is unavailable. Try again."},
}


def response(status: int, detail: str, **fields: Any) -> JSONResponse:
    """Return an error response. One that is worth retrying says when."""
    headers = {}
    if status in (429, 503):
        headers["Retry-After"] = "1"
    return JSONResponse({"detail": clean(detail), **fields}, status, headers)


def install(app: FastAPI) -> None:
    """Add the handlers that turn Treadle's errors, and invalid requests, into responses."""
    for error_type in _STATUSES:
        app.add_exception_handler(error_type, _handle_refusal)
    app.add_exception_handler(errors.DatabaseError, _handle_database_error)
    app.add_exception_handler(RequestValidationError, _handle_invalid_request)


async def _handle_refusal(_: Request, error: Exception) -> JSONResponse:
    status = next(status for error_type, status in _STATUSES.items() if isinstance(error, error_type))
    if isinstance(error, errors.UnreadableFileError):
        return response(status, str(error), reason=error.reason)
    return response(status, str(error))


async def _handle_database_error(request: Request, error: Exception) -> JSONResponse:
    request.state.failure = str(error)  # Only the log gets the cause, which may name the host.
    return response(503, "The database is unavailable. Try again shortly.")


async def _handle_invalid_request(_: Request, error: Any) -> JSONResponse:
    sentences = [_describe_problem(problem) for problem in error.errors()[:_MAX_PROBLEMS_SHOWN]]
    return response(422, " ".join(sentences))


def _describe_problem(problem: dict[str, Any]) -> str:
    """Turn one of Pydantic's errors into a sentence."""
    # The location begins with "body" or "query", which is shown only if nothing follows it.
    location = problem["loc"][1:] or problem["loc"]
    field = ".".join(str(part) for part in location)[:200]
    if problem["type"] == "extra_forbidden":
        return f"{field} is not supported."
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "literal_error":
        message += f" (not {str(problem['input'])[:50]!r})"
    return f"{field}: {message}."
