"""Giving Treadle's client to a model that LangChain built. It imports no provider's package that is not in use."""

import functools
import sys
from typing import Any

from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks

from treadle import private
from treadle.settings import Settings

_DEFAULTS = {"streaming": True, "require_finish_signal": True, "stream_usage": True, "stream_chunk_timeout": None}


def uses_openai_api(model: object) -> bool:
    """Return whether the model is built on LangChain's OpenAI client, as DeepSeek's is."""
    return _is_instance(model, "langchain_openai.chat_models.base", "BaseChatOpenAI")


def make_strict(model: Any, settings: Settings) -> Any:
    """Return a copy of an OpenAI-style model that has Treadle's client. Any other kind is returned unchanged.

    Bindings and fallbacks are converted throughout.
    """
    if isinstance(model, RunnableBinding):
        return model.model_copy(update={"bound": make_strict(model.bound, settings)})
    if isinstance(model, RunnableWithFallbacks):
        primary = make_strict(model.runnable, settings)
        fallbacks = [make_strict(fallback, settings) for fallback in model.fallbacks]
        return model.model_copy(update={"runnable": primary, "fallbacks": fallbacks})
    model = private.resolve_configurable_model(model)
    if not uses_openai_api(model):
        return model
    kind: type = type(model)
    strict_class = _strict_class(kind)
    if kind is strict_class:
        return model

    set_by_user = {name for name in model.model_fields_set if getattr(model, name, None) is not None}
    update: dict[str, Any] = {name: value for name, value in _DEFAULTS.items() if name not in set_by_user}
    if settings.safety_check and _is_instance(model, "langchain_deepseek.chat_models", "ChatDeepSeek"):
        update["extra_body"] = {"safety_check": {"level": settings.safety_check}, **(model.extra_body or {})}
    # This copies the state as pickle does. Validation would build new clients, and lose the user's.
    strict = strict_class.__new__(strict_class)
    strict.__setstate__(model.model_copy(update=update).__getstate__())
    return strict


def _is_instance(value: object, module: str, name: str) -> bool:
    """Check for a class without importing it. If its module is not loaded, nothing is an instance of it."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


@functools.cache
def _strict_class(kind: type) -> Any:
    """Return a subclass of a model's class, in which Treadle's client lies under that class's own methods."""
    from treadle.models.openai_chat import StrictChat

    if issubclass(kind, StrictChat):
        return kind
    client: type = StrictChat
    if any(parent.__module__.startswith("langchain_deepseek") for parent in kind.__mro__):
        from treadle.models.deepseek import DeepSeekChat

        client = DeepSeekChat
    parents: tuple[type, ...] = (kind, client)
    if issubclass(client, kind):
        parents = (client,)
    return type(kind.__name__, parents, {"__module__": kind.__module__})
