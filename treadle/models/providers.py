"""Making a chat model from its name, and mending what its client gets wrong."""

import asyncio
import os
from typing import Any

from langchain.chat_models import init_chat_model
from langchain.chat_models.base import _ConfigurableModel
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks
from langchain_deepseek import ChatDeepSeek
from langchain_openai.chat_models.base import BaseChatOpenAI

from treadle import loops
from treadle.errors import ConfigurationError, DefinitionError, ModelKeyError
from treadle.models import deepseek
from treadle.settings import Settings

_DISCONTINUED = ("deepseek-chat", "deepseek-reasoner")


class ModelSource:
    """An agent's model. One given by name is made on first use, so an agent with no key can still call tools."""

    def __init__(self, given: str | BaseChatModel, settings: Settings) -> None:
        if not isinstance(given, str) and not hasattr(given, "bind_tools"):
            raise DefinitionError('model= takes a chat model, or a name such as "deepseek:deepseek-flash".')
        self._given = given
        self._settings = settings
        self._made: BaseChatModel | None = None
        self._making = asyncio.Lock()
        self._pid = os.getpid()

    async def get(self) -> BaseChatModel:
        if not isinstance(name := self._given, str):
            return name
        if self._pid != os.getpid():  # its connections are the parent process's
            self._made, self._making, self._pid = None, asyncio.Lock(), os.getpid()
        async with self._making:
            if self._made is None:
                self._made = await asyncio.wrap_future(loops.in_thread(lambda: _load(name, self._settings)))
            return self._made

    async def close(self) -> None:
        made, self._made = self._made, None
        if client := getattr(made, "root_async_client", None):
            await client.close()


def _load(name: str, settings: Settings) -> BaseChatModel:
    """The model for an `init_chat_model` string. This reaches no network."""
    name = name.strip()
    provider, _, model = name.partition(":") if ":" in name else ("", "", name)
    if not provider and model.startswith("deepseek"):
        provider = "deepseek"
    options: dict[str, Any] = {}
    if provider == "deepseek":
        if model in _DISCONTINUED:
            raise ConfigurationError(
                f"DeepSeek discontinued {model} on 2026-07-24. Set TREADLE_MODEL=deepseek:deepseek-flash."
            )
        options = _credentials("DEEPSEEK_API_KEY", settings.deepseek_api_key, settings.deepseek_api_base)
    elif provider == "openai":
        options = _credentials("OPENAI_API_KEY", settings.openai_api_key, settings.openai_base_url)
    try:
        loaded: BaseChatModel = init_chat_model(name, **options)
    except ImportError as error:
        raise ConfigurationError(f"The model {name!r} needs a package. {error}.") from error
    except Exception as error:
        # Pydantic's text would show every value that was passed, the key among them.
        cause = error.errors()[0]["msg"] if hasattr(error, "errors") else str(error).splitlines()[0]
        raise ConfigurationError(
            f"Cannot set up the model {name!r}: {cause.strip()} Write TREADLE_MODEL as provider:model, "
            "as in deepseek:deepseek-flash, and set that provider's key."
        ) from None
    return loaded


def _credentials(variable: str, secret: Any, base_url: str | None) -> dict[str, Any]:
    key = secret.get_secret_value().strip() if secret else ""
    if not key:
        raise ModelKeyError(f"No API key is set. Set {variable} in the environment, or in a .env file.")
    if not (key.isascii() and key.isprintable()):
        raise ModelKeyError(f"{variable} holds characters that no key has. Copy it again.")
    return {"api_key": key, "stream_usage": True} | ({"base_url": base_url.strip()} if base_url else {})


def speaks_openai(model: object) -> bool:
    return isinstance(model, BaseChatOpenAI)


def mended(model: Any) -> Any:
    """A copy of an OpenAI-style model that notices a dropped stream, and sends DeepSeek its reasoning back."""
    if isinstance(model, RunnableBinding):
        return model.model_copy(update={"bound": mended(model.bound)})
    if isinstance(model, RunnableWithFallbacks):
        return model.model_copy(
            update={"runnable": mended(model.runnable), "fallbacks": [*map(mended, model.fallbacks)]}
        )
    if isinstance(model, _ConfigurableModel):
        return mended(model._model())
    if not speaks_openai(model):
        return model
    wanted = {
        "streaming": True,  # the client crashes on a whole reply whose arguments are not an object
        "require_finish_signal": True,
        "stream_usage": True,
        "stream_chunk_timeout": None,  # it costs a task for each piece, and the step has a deadline already
    }
    chosen = {name for name in model.model_fields_set if getattr(model, name, None) is not None}
    copy = model.model_copy(update={name: value for name, value in wanted.items() if name not in chosen})
    vars(copy)["_serialized"] = model._serialized  # or each copy would work it out again
    if isinstance(model, ChatDeepSeek):
        deepseek.mend(copy, model)
    return copy
