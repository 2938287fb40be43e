"""Money in the terminal."""

import json
from pathlib import Path


def test_costs_are_shown_by_ask_chat_usage_and_users(treadle, database, standin, sql, monkeypatch):
    Path("prices.toml").write_text('currency = "CNY"\nmodels."deepseek:deepseek-flash" = { input = 0, output = 1e6 }')
    monkeypatch.setenv("TREADLE_PRICES_FILE", "prices.toml")
    monkeypatch.setenv("TREADLE_DAILY_COST", "900")

    turn = json.loads(treadle("ask", "Hi", "--json").out)
    price = turn["usage"]["output_tokens"]
    assert turn["cost"] == {"amount": price, "known": price, "currency": "CNY"}
    chat = treadle("chat", stdin="Hi\n/usage\n").out
    assert f"Cost: ¥{price}.00.\nToday" in chat
    assert f"Left today: ¥{900 - 2 * price}.00 of ¥900.00." in chat

    sql("INSERT INTO treadle.usage VALUES ('ana', current_date - 3, 10, 5, 0)")
    shown = treadle("usage", "--by", "agent", "--by", "model")
    _, priced, earlier, total = [" ".join(line.split()) for line in shown.out.splitlines()]
    assert priced.startswith("agent deepseek:deepseek-flash ") and priced.endswith(f" ¥{2 * price}.00")
    assert earlier == "- - 10 0 5 unknown"
    assert total.endswith(f"¥{2 * price}.00 + unknown")
    assert "earlier release" in shown.err
    assert f"¥{2 * price}.00 + unknown" in treadle("users").out
    days = json.loads(treadle("usage", "--json", "--user", "ana").out)
    assert [day["cost"]["amount"] for day in days] == [None, 2 * price]
    assert json.loads(treadle("usage", "--json", "--until", days[0]["day"]).out) == days[:1]
    assert "`--currency CNY`" in treadle("usage", "--currency", "usd").err
    assert "after the last day" in treadle("usage", "--since", "2999-01-01", code=1).err


def test_doctor_says_that_a_budget_refuses_a_model_with_no_price(treadle, standin, monkeypatch, caplog):
    from treadle.cli.commands import doctor

    monkeypatch.setattr(doctor, "CHECKS", {"prices": doctor.CHECKS["prices"]})
    monkeypatch.setenv("TREADLE_MODEL", "openai:gpt-5")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.setenv("OPENAI_BASE_URL", standin.url)
    assert "openai:gpt-5 has no price" in treadle("doctor").out

    monkeypatch.setenv("TREADLE_DAILY_COST", "2")
    assert "refuses every request" in treadle("doctor", code=1).out

    monkeypatch.setenv("TREADLE_PRICES_FILE", "prices.toml")
    assert "cannot be read" in treadle("doctor", code=1).out
    Path("prices.toml").write_text('same_as."openai:gpt-5" = "openai:gpt-5"')
    assert "priced by your file, in USD. A user may spend $2.00 a day" in treadle("doctor").out
    assert standin.requests == caplog.records == []
