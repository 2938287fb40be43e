"""The check of `treadle doctor` that models have prices, as a budget in money needs."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel

from treadle.agent import Agent
from treadle.graph.budgets import require_price
from treadle.pricing.prices import Prices
from treadle.settings import Limits
from treadle.state.model import Model
from treadle.state.money import format_amount


class _NotSentError(Exception):
    """Stops a request once its model is known."""


class _ModelFinder(BaseCallbackHandler):
    """Learns which model a request would go to, in the way that a turn does, and keeps it from being sent."""

    raise_error = True

    def __init__(self) -> None:
        self.models: list[Model] = []

    def on_chat_model_start(self, serialized: Any, *_: Any, **options: Any) -> None:
        self.models.append(Model.of_callback(serialized, options.get("metadata")))
        raise _NotSentError


@contextlib.contextmanager
def _without_callback_warnings() -> Iterator[None]:
    """Keep LangChain from logging the finder's exception, which would look like a fault."""
    logger = logging.getLogger("langchain_core.callbacks.manager")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def check_model(model: BaseChatModel, limits: Limits, prices: Prices) -> str:
    """Say whether the model and its fallbacks have prices. Raise if a budget would refuse one of them."""
    finder = _ModelFinder()
    with _without_callback_warnings(), contextlib.suppress(_NotSentError):
        model.invoke("OK", {"callbacks": [finder]})
    sentences = []
    for each in finder.models:
        require_price(limits, prices, each)
        if prices.knows(each):
            source = "your file" if prices.is_in_file(each) else "the genai-prices library"
            sentences.append(f"{each} is priced by {source}, in {prices.currency}")
        else:
            sentences.append(f"{each} has no price, so its cost shows as unknown. TREADLE_PRICES_FILE can give one")
    if limits.daily_cost:
        sentences.append(f"A user may spend {format_amount(limits.daily_cost, prices.currency)} a day")
    return ". ".join(sentences)


def check_agents(agents: Sequence[Agent]) -> str:
    """Check each agent's model. Those within a graph cannot be found without running it."""
    sentences = []
    for agent in agents:
        limits = agent.host.limits
        if not agent.hosted.is_plain:
            sentences.append(check_model(agent.model(), limits, agent.host.database.prices))
        elif limits.daily_cost:
            sentences.append(f"A graph's models are not checked. {agent.name} will refuse any that has no price")
        else:
            sentences.append("A graph's models are not checked")
    return ". ".join(dict.fromkeys(sentences))
