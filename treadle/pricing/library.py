"""List prices in dollars, from the data that is installed with genai-prices.

That library uses the network only while its `UpdatePrices` runs, and Treadle never starts one.
"""

import functools
import re
from decimal import Decimal

from treadle.pricing.request import Request
from treadle.state.model import Model


@functools.cache
def load() -> None:
    """Import the library and its data, which takes long enough to be kept off an event loop."""
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()


def is_loaded() -> bool:
    return load.cache_info().currsize > 0


def cost(request: Request, model: Model) -> Decimal | None:
    """Return what the request costs at this model's list price, or None if it has none."""
    import genai_prices

    provider = _provider_id(model)
    if provider is None:
        return None
    usage = genai_prices.Usage(
        input_tokens=request.usage.input_tokens,
        output_tokens=request.usage.output_tokens,
        cache_read_tokens=request.usage.cached_tokens,
        cache_write_tokens=request.cache_writes,
        cache_write_1h_tokens=request.hour_cache_writes,
    )
    context = {}
    if request.service_tier:
        context["service_tier"] = request.service_tier
    try:
        found = genai_prices.calc_price(
            usage, model.name, provider_id=provider, genai_request_timestamp=request.at, price_context=context
        )
    except LookupError:
        return None
    if found.model_price.input_mtok is None:
        return None  # The library gives zero for a model that it lists without a price.
    return found.total_price


@functools.lru_cache(maxsize=256)
def _provider_id(model: Model) -> str | None:
    """Return the library's name for whoever serves the model."""
    from genai_prices.data_snapshot import get_snapshot

    if model.address is None:
        return model.provider
    for provider in get_snapshot().providers:
        # The library's own search would take https://api.openai.com.example for OpenAI.
        if re.match(rf"(?:{provider.api_pattern})(?:(?<=[/:.])|[/:]|$)", model.address):
            return provider.id
    return None
