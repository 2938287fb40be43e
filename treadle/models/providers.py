"""Building a chat model from its name, and patching what its client gets wrong."""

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
    """Holds an agent's model. One given by name is built on first use, so an agent with no key can still call tools."""

    def __init__(self, given: str | BaseChatModel, settings: Settings) -> None:
        if not isinstance(given, str) and not hasattr(given, "bind_tools"):
            raise DefinitionError('model= takes a chat model, or a name such as "deepseek:deepseek-flash".')
        self._given = given
        self._settings = settings
        self._reset()

    def _reset(self) -> None:
        self._built: BaseChatModel | None = None
        self._lock = asyncio.Lock()
        self._pid = os.getpid()

    async def get(self) -> BaseChatModel:
        """Return the model, and build it first if it was given by name."""
        if not isinstance(self._given, str):
            return self._given
        name = self._given
        if self._pid != os.getpid():
            self._reset()  # After a fork, the model's connections belong to the parent process.
        async with self._lock:
            if self._built is None:
                building = loops.in_thread(lambda: _build_model(name, self._settings))
                self._built = await asyncio.wrap_future(building)
            return self._built

    async def close(self) -> None:
        """Close the client of a model that was built here. A model that was given as an object is left open."""
        client = getattr(self._built, "root_async_client", None)
        self._built = None
        if client:
            await client.close()


def _split_name(name: str) -> tuple[str, str]:
    """Return the provider and the model in a name. The provider is empty if LangChain has to infer it."""
    provider = ""
    model = name
    if ":" in name:
        provider, model = name.split(":", 1)
    if not provider and model.startswith("deepseek"):
        provider = "deepseek"
    return provider, model


def _build_model(name: str, settings: Settings) -> BaseChatModel:
    """Build the model for an `init_chat_model` string. This does not use the network."""
    name = name.strip()
    provider, model = _split_name(name)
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
        raise ConfigurationError(
            f"Cannot set up the model {name!r}: {_describe_setup_error(error)} Write TREADLE_MODEL as provider:model, "
            "as in deepseek:deepseek-flash, and set that provider's key."
        ) from None
    return loaded


def _describe_setup_error(error: Exception) -> str:
    if hasattr(error, "errors"):
        # The full text of a Pydantic error would show every value that was passed, including the key.
        return str(error.errors()[0]["msg"]).strip()
    return str(error).splitlines()[0].strip()


def _credentials(variable: str, secret: Any, base_url: str | None) -> dict[str, Any]:
    """Validate a provider's key, and return the options for `init_chat_model`."""
    key = ""
    if secret:
        key = secret.get_secret_value().strip()
    if not key:
        raise ModelKeyError(f"No API key is set. Set {variable} in the environment, or in a .env file.")
    if not (key.isascii() and key.isprintable()):
        raise ModelKeyError(f"{variable} holds characters that no key has. Copy it again.")
    options: dict[str, Any] = {"api_key": key, "stream_usage": True}
    if base_url:
        options["base_url"] = base_url.strip()
    return options


def uses_openai_api(model: object) -> bool:
    """Return whether the model is built on LangChain's OpenAI client, as DeepSeek's is."""
    return isinstance(model, BaseChatOpenAI)


def patch_model(model: Any) -> Any:
    """Return a copy of an OpenAI-style model that notices a dropped stream, and sends DeepSeek its reasoning back.

    Bindings and fallbacks are patched throughout. Any other kind of model is returned unchanged.
    """
    if isinstance(model, RunnableBinding):
        return model.model_copy(update={"bound": patch_model(model.bound)})
    if isinstance(model, RunnableWithFallbacks):
        primary = patch_model(model.runnable)
        fallbacks = [patch_model(fallback) for fallback in model.fallbacks]
        return model.model_copy(update={"runnable": primary, "fallbacks": fallbacks})
    if isinstance(model, _ConfigurableModel):
        return patch_model(model._model())
    if not uses_openai_api(model):
        return model

    defaults = {
        "streaming": True,  # The client crashes on a non-streamed reply whose arguments are not an object.
        "require_finish_signal": True,
        "stream_usage": True,
        "stream_chunk_timeout": None,  # It costs a task for each chunk, and the step has a deadline already.
    }
    set_by_user = {name for name in model.model_fields_set if getattr(model, name, None) is not None}
    copy = model.model_copy(update={name: value for name, value in defaults.items() if name not in set_by_user})
    vars(copy)["_serialized"] = model._serialized  # Otherwise each copy would compute this cached property again.
    if isinstance(model, ChatDeepSeek):
        deepseek.apply_patches(copy, model)
    return copy
