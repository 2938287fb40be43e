"""Turning a provider's exception into one of Treadle's errors, which names the remedy."""

import json
import re
from typing import Any, Self

from langchain_core import exceptions as langchain

from treadle import errors

_MODERATION = re.compile(r"content exists risk|content[_ ](policy|filter|management)|data_inspection", re.I)
_CONTEXT = re.compile(r"context[_ ]?(length|window|size)|prompt is too long|input tokens exceed", re.I)
_BALANCE = re.compile(r"insufficient[_ ](balance|quota)|credit balance", re.I)
_WINDOW = re.compile(r"(?:maximum context length is|available context size \() ?([\d,]+) tokens")
_KEY = re.compile(r"\b(sk|key)-[\w*.-]+")


class StreamError(langchain.ModelAPIError):
    """A reply that began with HTTP 200, and then reported an error or could not be read."""

    def __init__(self, message: str, status_code: int = 0) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.is_retryable = status_code in (0, 408, 429) or status_code >= 500

    @classmethod
    def from_body(cls, body: Any) -> Self:
        """Return the error that a server sent in its stream. Servers put its HTTP status under various keys."""
        if not isinstance(body, dict):
            return cls(str(body))
        codes = [str(body.get(key)) for key in ("code", "status", "status_code", "http_status")]
        status = next((int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", code)), 0)
        message = str(body.get("message") or "it sent an error")
        if not status and body.get("code"):
            message += f" ({body['code']})"
        return cls(message, status)


def moderation_error() -> errors.ModelModerationError:
    """Return the error for content that the provider refused."""
    return errors.ModelModerationError(
        "The model's provider refused this content. It is withheld from later turns, so you can rephrase it and go on."
    )


def is_about_context(error: BaseException) -> bool:
    """Return whether a provider's refusal says that the request is too long for the model."""
    return bool(_CONTEXT.search(str(error)))


def stated_window(error: BaseException) -> int | None:
    """Return the size of the model's context in tokens, if the provider's error states it."""
    match = _WINDOW.search(str(error))
    if match is None:
        return None
    return int(match[1].replace(",", ""))


def classify(error: Exception) -> errors.ModelError:
    """Return the ModelError for an exception from a model call, judged by its type, HTTP status and text."""
    if isinstance(error, errors.ModelError):
        return error
    status = getattr(error, "status_code", None) or 0
    # The request itself was refused, as opposed to a rate limit or a fault of the server.
    refused = status < 429 or status in (430, 451)

    if status == 401 or isinstance(error, langchain.ModelAuthenticationError):
        return errors.ModelKeyError(
            "The model's provider refused the API key. Check DEEPSEEK_API_KEY, or the key of the provider in use."
        )
    if status == 402 or _BALANCE.search(str(error)):
        return errors.ModelBalanceError("The model account's balance has run out. Top it up, then try again.")
    if isinstance(error, langchain.ModelRefusalError) or (refused and _MODERATION.search(str(error))):
        return moderation_error()
    if isinstance(error, langchain.ContextOverflowError) or (refused and is_about_context(error)):
        return errors.ModelContextError(
            "This turn does not fit the model's context. Send a shorter message, or use a model with a larger one."
        )
    if status == 429 or isinstance(error, langchain.ModelRateLimitError):
        return errors.ModelRateError("The model's provider is limiting the request rate. Wait, then try again.")
    if isinstance(error, TimeoutError | langchain.ModelTimeoutError):
        return errors.ModelDeadlineError("The model sent nothing before its client's deadline. Try again.")
    if isinstance(error, langchain.ModelConnectionError):
        return errors.ModelUnavailableError(
            "The model's provider cannot be reached. Check the network and its base URL, then try again."
        )
    message = _provider_message(error)
    if status >= 500 or getattr(error, "is_retryable", False) or _is_broken_stream(error):
        cause = "its reply broke off"
        if status:
            cause = f"HTTP {status}: {message}"
        elif isinstance(error, StreamError):
            cause = message
        return errors.ModelUnavailableError(f"The model's provider failed ({cause}). Try again shortly.")
    return errors.ModelError(f"The model call failed: {message}. Check TREADLE_MODEL and the model's options.")


def _is_broken_stream(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) or type(error).__module__.startswith(("httpx", "httpcore"))


def _provider_message(error: Exception) -> str:
    """Return the provider's own words, shortened and with any API key masked."""
    message = str(error) or type(error).__name__
    body = getattr(error, "body", None)
    if isinstance(body, dict) and body.get("message"):
        message = str(body["message"])
    return _KEY.sub("***", message)[:300].rstrip(".")
