"""Helpers for testing your own agent: a model that follows a script, and a temporary database."""

import contextlib
import json
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCall
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Identifier
from pydantic import PrivateAttr

from treadle.errors import ModelError
from treadle.settings import Settings
from treadle.store.local import LocalPostgres

__all__ = ["ScriptError", "ScriptedModel", "call", "temporary_database"]

Reply = str | ToolCall | Sequence[ToolCall] | AIMessage | Exception
Step = Reply | Callable[[list[BaseMessage]], Reply]


class ScriptError(ModelError, AssertionError):
    """The agent asked for more replies than the script has, or for fewer."""


def call(name: str, /, **args: Any) -> ToolCall:
    """Return a step in which the model calls a tool. A list of such steps is one reply with parallel calls."""
    return ToolCall(name=name, args=args, id=f"call_{uuid4().hex[:24]}", type="tool_call")


class ScriptedModel(BaseChatModel):
    """A chat model that answers each request with the next step of a script.

    A step is text, one or more calls, an exception to raise, or a function of the messages that returns one of these.
    As a context manager, it fails if any step is left unused.
    """

    pace: float = 0
    """Seconds between the words of a streamed reply."""

    _steps: list[Step] = PrivateAttr()
    _requests: list[list[BaseMessage]] = PrivateAttr(default_factory=list)

    def __init__(self, steps: Iterable[Step] = (), **options: Any) -> None:
        super().__init__(**options)
        self._steps = list(steps)

    @property
    def requests(self) -> list[list[BaseMessage]]:
        """The messages of each request so far."""
        return self._requests

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failed: object, *_: object) -> None:
        if self._steps and not failed:
            raise ScriptError(f"The script has unused steps: {self._steps!r}")

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        """Return this same model, since the script decides which tools are called."""
        return self

    def _next(self, messages: list[BaseMessage]) -> AIMessage:
        self._requests.append(messages)
        if not self._steps:
            raise ScriptError(f"The script has no step left for request {len(self._requests)}.")
        step = self._steps.pop(0)
        if callable(step):
            step = step(messages)
        if isinstance(step, Exception):
            raise step
        reply = _to_message(step)
        metadata = {"model_name": "scripted", **reply.response_metadata}
        return reply.model_copy(update={"response_metadata": metadata})

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._next(messages))])

    def _stream(self, messages: list[BaseMessage], *args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
        reply = self._next(messages)
        yield ChatGenerationChunk(message=AIMessageChunk(content="", additional_kwargs=reply.additional_kwargs))
        for word in re.findall(r"\s*\S+|\s+", reply.text):
            time.sleep(self.pace)
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        calls = [
            tool_call_chunk(name=each["name"], args=json.dumps(each["args"]), id=each["id"], index=index)
            for index, each in enumerate(reply.tool_calls)
        ]
        last = AIMessageChunk(
            content="",
            tool_call_chunks=calls,
            response_metadata=reply.response_metadata,
            usage_metadata=reply.usage_metadata,
        )
        yield ChatGenerationChunk(message=last)


def _to_message(reply: str | ToolCall | Sequence[ToolCall] | AIMessage) -> AIMessage:
    if isinstance(reply, AIMessage):
        return reply
    if isinstance(reply, str):
        return AIMessage(reply)
    if isinstance(reply, dict):
        return AIMessage("", tool_calls=[reply])
    return AIMessage("", tool_calls=list(reply))


@contextlib.contextmanager
def temporary_database(server: str | None = None, *, copy_of: str | None = None) -> Iterator[str]:
    """Yield the URL of an empty database, and remove the database afterwards.

    It is made on the PostgreSQL at the URL `server`, or else on a private one that is started for it.
    With `copy_of`, the URL of an idle database on that `server`, it begins as a copy of that one.
    """
    if server is None:
        yield from _private_server()
    else:
        yield from _database_on(server, copy_of)


def _private_server() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="treadle-") as home:
        settings = Settings()
        private = LocalPostgres(
            Path(home), programs=settings.home / "programs", with_pgvector=bool(settings.embeddings)
        )
        try:
            yield private.start()
        finally:
            private.stop()


def _database_on(server: str, copy_of: str | None) -> Iterator[str]:
    name = f"treadle_test_{uuid4().hex}"
    template = "template0"
    if copy_of:
        template = str(conninfo_to_dict(copy_of)["dbname"])
    create = SQL("CREATE DATABASE {} ENCODING 'UTF8' TEMPLATE {}").format(Identifier(name), Identifier(template))
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(create)
    try:
        parts = urlsplit(server)
        url = f"{parts.scheme}://{parts.netloc}/{name}"
        if parts.query:
            url += f"?{parts.query}"
        yield url
    finally:
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)".encode())
