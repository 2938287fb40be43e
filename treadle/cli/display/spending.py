"""Saying what a turn, or a user's day, has spent."""

from treadle import loops
from treadle.agent import Agent
from treadle.state.money import Cost, format_amount
from treadle.state.turn import Usage
from treadle.store import usage


def format_spending(spent: Usage, cost: Cost) -> str:
    return f"{spent.total_tokens:,} tokens, {spent.cached_tokens:,} of them cached. Cost: {cost}."


def describe_day(agent: Agent, user_id: str) -> list[str]:
    """Return a line for what the user has spent today, and one for each daily budget."""
    database = agent.host.database
    currency = database.prices.currency
    totals = loops.call(usage.totals(database, [], since=usage.first_of_last(1), user_id=user_id))
    [today] = totals or [usage.Total(Usage(), Cost(currency=currency))]
    lines = [f"Today (UTC): {format_spending(today.usage, today.cost)}"]
    limits = agent.host.limits
    if limits.daily_tokens:
        tokens_left = max(0, limits.daily_tokens - today.usage.total_tokens)
        lines.append(f"Left today: {tokens_left:,} of {limits.daily_tokens:,} tokens.")
    if limits.daily_cost:
        left = limits.daily_cost - min(limits.daily_cost, today.cost.known)
        lines.append(f"Left today: {format_amount(left, currency)} of {format_amount(limits.daily_cost, currency)}.")
    return lines
