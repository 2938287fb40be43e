"""Building a chat model from its name. A provider's packages are imported only when its model is built."""

import asyncio
import os
import urllib.request
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from treadle import loops
from treadle.errors import ConfigurationError, DefinitionError, ModelKeyError
from treadle.models.strict import make_strict
from treadle.settings import Limits, Settings

_DISCONTINUED = ("deepseek-chat", "deepseek-reasoner")
_OWN_CONNECTION = {"http_async_client", "async_client", "openai_proxy", "http_socket_options"}


def chat_model(name: str | None = None, **options: Any) -> BaseChatModel:
    """Return a LangChain chat model with Treadle's client, for use in your own nodes and tools.

    Args:
        name: An `init_chat_model` string. By default, `TREADLE_MODEL`.
        options: Arguments of the provider's LangChain class, such as `temperature`.
    """
    settings = Settings()
    if name is None:
        name = settings.model
    if not isinstance(name, str):
        raise DefinitionError('chat_model() takes a name, such as "deepseek:deepseek-flash".')
    return _build_model(name, settings, options, silence_seconds=Limits().model_seconds)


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
                # The model step has a deadline of its own, which is cheaper than one for each chunk.
                building = loops.in_thread(lambda: _build_model(name, self._settings, {}, silence_seconds=None))
                self._built = await asyncio.wrap_future(building)
            return self._built

    def make_strict(self, model: Any) -> Any:
        """Return this or any other model with Treadle's client, under the agent's settings."""
        return make_strict(model, self._settings)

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


def _build_model(
    name: str, settings: Settings, given: dict[str, Any], *, silence_seconds: float | None
) -> BaseChatModel:
    """Build the model for an `init_chat_model` string. This does not use the network."""
    name = name.strip()
    provider, model = _split_name(name)
    if given.get("model_provider"):
        provider, model = given["model_provider"], name
    options: dict[str, Any] = {}
    if provider == "deepseek":
        if model in _DISCONTINUED:
            raise ConfigurationError(
                f"DeepSeek discontinued {model} on 2026-07-24. Set TREADLE_MODEL=deepseek:deepseek-flash."
            )
        options = _credentials("DEEPSEEK_API_KEY", settings.deepseek_api_key, settings.deepseek_api_base, given)
    elif provider == "openai":
        options = _credentials("OPENAI_API_KEY", settings.openai_api_key, settings.openai_base_url, given)
    if provider in ("deepseek", "openai"):
        options["stream_chunk_timeout"] = silence_seconds
        if not given.keys() & _OWN_CONNECTION and not _is_behind_proxy():
            options["http_async_client"] = _http_client()
    try:
        loaded = init_chat_model(name, **(options | given))
    except ImportError as error:
        raise ConfigurationError(f"The model {name!r} needs a package. {error}.") from error
    except Exception as error:
        raise ConfigurationError(
            f"Cannot set up the model {name!r}: {_describe_setup_error(error)} Write TREADLE_MODEL as provider:model, "
            "as in deepseek:deepseek-flash, and set that provider's key."
        ) from None
    strict: BaseChatModel = make_strict(loaded, settings)
    return strict


def _is_behind_proxy() -> bool:
    return "OPENAI_PROXY" in os.environ or bool(urllib.request.getproxies().keys() & {"http", "https", "all"})


def _http_client() -> Any:
    import openai

    from treadle.models.transport import AiohttpTransport

    return openai.DefaultAsyncHttpxClient(transport=AiohttpTransport())


def _describe_setup_error(error: Exception) -> str:
    if hasattr(error, "errors"):
        # The full text of a Pydantic error would show every value that was passed, including the key.
        return str(error.errors()[0]["msg"]).strip()
    return str(error).splitlines()[0].strip()


def _credentials(variable: str, secret: Any, base_url: str | None, given: dict[str, Any]) -> dict[str, Any]:
    """Return the options for a provider's key and address, unless the caller has given them."""
    options = {}
    if not given.keys() & {"api_key", "openai_api_key"}:
        options["api_key"] = _check_key(variable, secret)
    if base_url and not given.keys() & {"base_url", "api_base", "openai_api_base"}:
        options["base_url"] = base_url.strip()
    return options


def _check_key(variable: str, secret: Any) -> str:
    key = ""
    if secret:
        key = secret.get_secret_value().strip()
    if not key:
        raise ModelKeyError(f"No API key is set. Set {variable} in the environment, or in a .env file.")
    if not (key.isascii() and key.isprintable()):
        raise ModelKeyError(f"{variable} holds characters that no key has. Copy it again.")
    return key
