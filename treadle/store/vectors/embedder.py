"""The embedding model, behind one interface that checks what it returns."""

import asyncio
import concurrent.futures
import contextlib
import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treadle import loops
from treadle.errors import EmbeddingError
from treadle.masking import without_secrets
from treadle.settings import Settings

Vectors = NDArray[np.float32]
"""One unit vector, or one in each row."""

PAUSE_SECONDS = 15.0

_FIRST_LOAD_SECONDS = 30.0
_REQUEST_SECONDS = 60.0
_BUSY_STATUSES = (429, 503)
_HARMLESS_TEXT = "Good morning."


class RefusedTextError(EmbeddingError):
    """The provider is well, but does not take this text."""


class _BusyError(EmbeddingError):
    """The provider says that it has too much to do, which is no text's fault."""


class Embedder:
    """A model that is named by an `init_embeddings` string, or is given as an `Embeddings` or a function."""

    def __init__(self, source: Any, settings: Settings) -> None:
        self._source = source
        self._settings = settings
        self._loading: concurrent.futures.Future[Any] | None = None
        self._load_awaited_until = math.inf
        self._paused_until = -math.inf

    @property
    def is_paused(self) -> bool:
        """Whether it failed a moment ago, so that no one who waits for an answer should try it."""
        return time.monotonic() < self._paused_until

    def pause(self) -> None:
        self._paused_until = time.monotonic() + PAUSE_SECONDS

    async def load(self) -> Any:
        """Return the model's client. A local model takes long to load, and goes on loading if the caller leaves."""
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            self._loading = loops.in_thread(self._build)
        return await asyncio.wrap_future(self._loading)

    async def await_first_load(self) -> None:
        """Give a local model some time to load, but only once, so that one which cannot does not stall every turn."""
        now = time.monotonic()
        self._load_awaited_until = min(self._load_awaited_until, now + _FIRST_LOAD_SECONDS)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.load(), self._load_awaited_until - now)

    async def embed_texts(self, texts: list[str]) -> Vectors:
        size = self._settings.embedding_batch
        batches = [texts[start : start + size] for start in range(0, len(texts), size)]
        answers = [await self._embed("embed_documents", batch) for batch in batches]
        if len({answer.shape[1] for answer in answers}) > 1:
            raise EmbeddingError("The embedding model gave vectors of different sizes.")
        return np.concatenate(answers)

    async def embed_query(self, query: str) -> Vectors:
        vector: Vectors = (await self._embed("embed_query", query))[0]
        return vector

    async def _embed(self, method: str, given: str | list[str]) -> Vectors:
        """Ask the model. If that fails, a harmless text shows whether the fault is the model's or these texts'.

        A status cannot show that: providers answer 500 or NaN to a text, and 400 to an unpaid bill.
        """
        client = await self.load()
        try:
            answer = await self._ask(client, method, given)
            if isinstance(given, str):
                return _check([answer], 1)
            return _check(answer, len(given))
        except _BusyError:
            raise
        except EmbeddingError as error:
            _check(await self._ask(client, "embed_documents", [_HARMLESS_TEXT]), 1)
            raise RefusedTextError(f"{error} It does take other text.") from None

    async def _ask(self, client: Any, method: str, given: Any) -> Any:
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                if isinstance(self._source, str):  # Every provider has the sync method, which belongs to no loop.
                    return await asyncio.wrap_future(loops.in_thread(lambda: getattr(client, method)(given)))
                return await getattr(client, f"a{method}")(given)
        except Exception as error:
            # The error's own text is left out, since it may quote a user's text or the key.
            cause = type(error).__name__
            status = getattr(error, "status_code", None)
            if status:
                cause += f", status {status}"
            if status in _BUSY_STATUSES:
                raise _BusyError(f"The embedding model is busy ({cause}).") from None
            raise EmbeddingError(f"The embedding model gave no vectors ({cause}).") from None

    def _build(self) -> Any:
        from langchain.embeddings import init_embeddings
        from langgraph.store.base.embed import ensure_embeddings

        if not isinstance(self._source, str):
            return ensure_embeddings(self._source)
        try:
            return init_embeddings(self._source, **self._client_options())
        except ImportError as error:
            raise EmbeddingError(f"The embedding model {self._source!r} needs a package. {error}") from None
        except Exception as error:
            raise EmbeddingError(
                f"Cannot set up the embedding model {self._source!r}: {_describe_setup_error(error)} "
                "Name it as provider:model, as in openai:text-embedding-3-small, and set that provider's key."
            ) from None

    def _client_options(self) -> dict[str, Any]:
        provider = self._source.partition(":")[0].strip().lower()
        if provider not in ("openai", "azure_openai"):
            return {}
        # By default the client downloads a tokenizer and sends tokens, which other servers of this API do not take.
        options: dict[str, Any] = {"check_embedding_ctx_length": False, "max_retries": 0, "timeout": _REQUEST_SECONDS}
        if provider == "openai" and self._settings.openai_api_key:
            options["api_key"] = self._settings.openai_api_key
        if provider == "openai" and self._settings.openai_base_url:
            options["base_url"] = self._settings.openai_base_url.strip()
        return options


def _describe_setup_error(error: Exception) -> str:
    reason = str(error)
    if hasattr(error, "errors"):  # The full text of a Pydantic error would show every value, including the key.
        reason = error.errors()[0]["msg"]
    return without_secrets(reason.strip().partition("\n")[0])


def _check(answer: Any, count: int) -> Vectors:
    """Return a model's answer as `count` unit vectors. A zero vector stays as it is, and is near to nothing."""
    try:
        vectors = np.array(answer, np.float32)
    except (TypeError, ValueError):
        vectors = np.empty(0, np.float32)
    if vectors.ndim != 2 or len(vectors) != count or vectors.size == 0 or not np.isfinite(vectors).all():
        raise EmbeddingError("The embedding model did not give one vector of numbers for each text.")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    normalised: Vectors = vectors / np.maximum(lengths, np.finfo(np.float32).tiny)
    return normalised
