"""What one request costs, by the library and by the operator's file."""

import socket
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from genai_prices import Usage as LibraryUsage
from genai_prices import calc_price
from langchain_core.messages import AIMessage

from treadle.errors import ConfigurationError
from treadle.pricing.prices import Prices
from treadle.pricing.request import Request
from treadle.state.model import Model
from treadle.state.money import Cost
from treadle.state.turn import Usage

FLASH = Model("deepseek", "deepseek-flash")
THURSDAY = datetime(2026, 12, 31, 12, tzinfo=UTC)
MILLIONS = Usage(3_000_000, 1_000_000, 2_000_000)


@pytest.fixture
def prices_of(tmp_path):
    def prices_of(text):
        (tmp_path / "prices.toml").write_text(text, "utf-8-sig")
        return Prices(tmp_path / "prices.toml")

    return prices_of


def listed(name, provider, at=THURSDAY, context=None, **tokens):
    """The library's own figure, so that these tests outlast a change of its prices."""
    usage = LibraryUsage(**tokens)
    return calc_price(usage, name, provider_id=provider, genai_request_timestamp=at, price_context=context).total_price


def test_the_library_prices_cache_hits_and_hours_apart_with_no_network(monkeypatch):
    opened = []
    monkeypatch.setattr(socket.socket, "connect", lambda *args: opened.append(args))
    cost = Prices().cost

    off_peak = cost(Request(FLASH, THURSDAY, MILLIONS))

    tokens = {"input_tokens": 3_000_000, "output_tokens": 1_000_000, "cache_read_tokens": 2_000_000}
    assert off_peak == listed("deepseek-flash", "deepseek", **tokens)
    assert off_peak < cost(Request(FLASH, THURSDAY, Usage(3_000_000, 1_000_000)))
    assert off_peak < cost(Request(FLASH, THURSDAY.replace(hour=2), MILLIONS))
    assert not opened


def test_cache_writes_and_service_tiers_are_read_from_the_reply():
    def cost(model, details, **metadata):
        counts = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010, "input_token_details": details}
        reply = AIMessage("", usage_metadata=counts, response_metadata=metadata)
        return Prices().cost(Request.of_reply(model, THURSDAY, Usage().plus(reply), reply))

    tokens = {"input_tokens": 1000, "output_tokens": 10}
    claude = Model("anthropic", "claude-sonnet-4-5", "https://api.anthropic.com")
    writes = {"cache_creation": 0, "ephemeral_5m_input_tokens": 300, "ephemeral_1h_input_tokens": 200}
    expected = listed(claude.name, "anthropic", **tokens, cache_write_tokens=500, cache_write_1h_tokens=200)
    assert cost(claude, writes) == expected > cost(claude, {"cache_creation": 500}) > cost(claude, {})

    gpt = Model("openai", "gpt-5", "https://api.openai.com/v1")
    expected = listed("gpt-5", "openai", context={"service_tier": "priority"}, **tokens, cache_read_tokens=400)
    assert cost(gpt, {"priority_cache_read": 400}, service_tier="priority") == expected > cost(gpt, {"cache_read": 400})
    assert cost(gpt, {"cache_read": 5000}) is None, "counts that cannot be true must not fail the turn"


@pytest.mark.parametrize(
    ("model", "is_known"),
    [
        (Model("openai", "gpt-5", "https://api.openai.com/v1"), True),
        (Model("openai", "deepseek-flash", "https://api.deepseek.com"), True),
        (Model("openai", "gpt-5", "http://127.0.0.1:8000/v1"), False),
        (Model("openai", "gpt-5", "https://api.openai.com.example/v1"), False),
        (Model.of_callback({"type": "not_implemented"}, {"ls_provider": "openai", "ls_model_name": "gpt-5"}), False),
        (Model("ollama", "gpt-5"), False),
        (Model("deepseek", "deepseek-next"), False),
        (Model("google_genai", "gemma-3"), False),  # The library lists it, with no price.
        (Model.of_callback(None, None), False),
    ],
)
def test_a_price_is_never_guessed(model, is_known):
    assert Prices().knows(model) is is_known


def test_the_file_replaces_and_adds_prices(prices_of):
    prices = prices_of("""
        currency = "CNY"  # 人民币
        same_as = { "OpenAI:gateway " = "DeepSeek:deepseek-flash" }
        models."ollama:qwen3:8b" = { input = 0, output = 0 }

        [models."deepseek: DeepSeek-Flash"]
        input = 1
        cached_input = 0.02
        cache_write = 2
        output = 4
        when = [
            { hours = ["23:00-04:00"], days = ["Thu"], input = 2, cached_input = 2, cache_write = 2, output = 8 },
            { input_over = 3_000_000, input = 10, cached_input = 0, cache_write = 0, output = 0 },
        ]
    """)

    assert prices.cost(Request(FLASH, THURSDAY, MILLIONS)) == Decimal("5.04")
    assert prices.cost(Request(FLASH, THURSDAY, MILLIONS, cache_writes=500_000)) == Decimal("5.54")
    assert prices.cost(Request(FLASH, THURSDAY.replace(hour=3), MILLIONS)) == 14
    assert prices.cost(Request(FLASH, THURSDAY.replace(hour=4), MILLIONS)) == Decimal("5.04")
    assert prices.cost(Request(FLASH, THURSDAY.replace(day=30, hour=3), MILLIONS)) == Decimal("5.04")
    assert prices.cost(Request(FLASH, THURSDAY.replace(hour=3), Usage(4_000_000))) == 40
    assert prices.cost(Request(Model("openai", "gateway", ""), THURSDAY, MILLIONS)) == Decimal("5.04")
    assert prices.cost(Request(Model("ollama", "qwen3:8b"), THURSDAY, MILLIONS)) == 0


def test_dollars_count_as_yuan_only_at_a_given_rate(prices_of):
    request = Request(FLASH, THURSDAY, MILLIONS)
    assert prices_of('currency = "CNY"').cost(request) is None
    assert prices_of('currency = "CNY"\nper_dollar = 7.1').cost(request) == Prices().cost(request) * Decimal("7.1")
    with pytest.raises(ValueError, match="USD cannot be added to one in CNY"):
        Cost() + Cost(currency="CNY")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("currency = CNY", "TOML.*line 1"),
        ('currency = "RMB"', "such as USD or CNY"),
        ("per_dollar = 7", "other than USD"),
        ("models.flash = { input = 1, output = 1 }", "'flash' with its provider"),
        ('models."a:b" = { input = 1 }', "a:b.output: Field required"),
        ('models."a:b" = { input = -1, output = nan }', "a:b.input: .* 0.*a:b.output: .*finite"),
        ('models."a:b" = { input = 1, output = 1, cached = 1 }', "a:b.cached: Extra"),
        ('models."a:b" = { input = 1, output = 1, when = [{ input = 1, output = 1 }] }', "say when"),
        (
            'models."a:b"={input=1, cached_input=0, output=1, when=[{input_over=9, input=2, output=2}]}',
            "a:b: the usual rate has cached_input",
        ),
        ('same_as = { "a:b" = "a:c", "A:B" = "a:d" }', "'A:B' is there twice"),
        ('models."a:b" = { input = 1, output = 1, when = [{ hours = ["9-5"] }] }', "'9-5' is not a span"),
    ],
)
def test_a_bad_file_names_its_fault(prices_of, text, cause):
    with pytest.raises(ConfigurationError, match=f"TREADLE_PRICES_FILE.*{cause}"):
        prices_of(text)


def test_an_amount_never_looks_like_zero_or_like_the_whole():
    amounts = ["0", "0.000000123456", "0.0150", "0.99999", "1234.567", "100"]
    shown = ["$0.00", "$0.000000123", "$0.015", "$1.00", "$1,234.57", "$100.00"]
    assert [str(Cost(Decimal(amount))) for amount in amounts] == shown
    assert str(Cost(is_complete=False)) == "unknown"
    assert str(Cost(Decimal(2), "CNY") + Cost(currency="CNY", is_complete=False)) == "¥2.00 + unknown"
    assert Cost(Decimal(2), "HKD", False).to_dict() == {"amount": None, "known": 2, "currency": "HKD"}
