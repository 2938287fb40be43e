"""The budgets of a turn, and what the user is told when one runs out."""

import re
from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AnyMessage

from treadle.errors import ModelPriceError
from treadle.graph.execution import ChatExecution
from treadle.host.execution import Execution
from treadle.pricing.prices import Prices
from treadle.settings import Limits
from treadle.state.messages import notice, origin, since_last_update
from treadle.state.model import Model
from treadle.store import usage

_CHINESE = re.compile("[\u4e00-\u9fff]")
_NOTICES = {
    "steps": (
        "I stopped because this turn reached its limit of {} model steps. Send a message to go on.",
        "本轮已达到 {} 步的上限，我先停在这里。再发一条消息即可继续。",
    ),
    "calls": (
        "I stopped because this turn reached its limit of {} tool calls. Send a message to go on.",
        "本轮已达到 {} 次工具调用的上限，我先停在这里。再发一条消息即可继续。",
    ),
    "tokens": (
        "You have reached the daily limit of {:,} tokens. It resets at 00:00 UTC.",
        "你已达到每日 {:,} 个 token 的上限，UTC 零点重置。",
    ),
    # The amount is left out, since what the operator pays is not the user's business.
    "cost": (
        "You have reached the daily limit of use. It resets at 00:00 UTC.",
        "你已达到每日用量上限，UTC 零点重置。",
    ),
    "empty": (
        "The model gave no usable answer, although I asked twice. Send a message to try again.",
        "模型连续两次都没有给出可用的回答。再发一条消息即可重试。",
    ),
    "staff": (
        "A member of staff has joined, and will answer you here.",
        "人工客服已接入，将在这里回复你。",
    ),
    "length": (
        "(The reply was cut off at the model's output limit. Ask me to go on.)",
        "（回复达到模型的输出上限，已被截断。可以让我继续。）",
    ),
}


def limit_notice(reason: str, turn: Sequence[AnyMessage], limit: int = 0) -> AIMessage:
    """Return the notice that says why the turn has ended, in Chinese if the user wrote Chinese."""
    english, chinese = _NOTICES[reason]
    if turn and _CHINESE.search(turn[0].text):
        return notice(chinese.format(limit))
    return notice(english.format(limit))


def reports_no_answer(message: AnyMessage) -> bool:
    """Return whether this is the notice that the model gave no usable reply."""
    return origin(message) == "notice" and message.text in _NOTICES["empty"]


def count_stored(chat: ChatExecution, turn: Sequence[AnyMessage]) -> None:
    """Raise the agent's spending to what its stored turn shows, so that a pause or a crash resets no budget.

    The count is never lowered, since a middleware may have rewritten the turn.
    """
    replies = [message for message in since_last_update(turn) if isinstance(message, AIMessage)]
    chat.spending.steps = max(chat.spending.steps, len(replies))
    chat.spending.calls = max(chat.spending.calls, sum(len(reply.tool_calls) for reply in replies))


def calls_left(chat: ChatExecution) -> int:
    """Return how many more tool calls the turn may make. An agent and its sub-agents share them."""
    return chat.execution.limits.tool_calls - sum(spent.calls for spent in chat.all_spending)


async def check(chat: ChatExecution, turn: Sequence[AnyMessage]) -> AIMessage | None:
    """Return the notice that ends the turn, if a budget forbids another model call."""
    execution = chat.execution
    limits = execution.limits
    count_stored(chat, turn)
    if sum(spent.steps for spent in chat.all_spending) >= limits.model_steps:
        return limit_notice("steps", turn, limits.model_steps)
    if calls_left(chat) < 0:
        return limit_notice("calls", turn, limits.tool_calls)
    return check_day(execution, await read_day(execution), turn)


async def read_day(execution: Execution) -> usage.Spent:
    """Return what the user's other runs have spent today. It is read only if there is a daily budget."""
    if execution.limits.has_daily_budget:
        return await usage.today(execution.database, execution.caller.user_id)
    return usage.Spent()


def check_day(execution: Execution, before: usage.Spent, turn: Sequence[AnyMessage]) -> AIMessage | None:
    """Return a notice if this execution and those before it have used up a daily budget."""
    limits = execution.limits
    if limits.daily_tokens and before.tokens + execution.usage.total_tokens >= limits.daily_tokens:
        return limit_notice("tokens", turn, limits.daily_tokens)
    if limits.daily_cost and before.cost + execution.cost.known >= limits.daily_cost:
        return limit_notice("cost", turn)
    return None


def require_price(limits: Limits, prices: Prices, model: Model) -> None:
    """Raise if there is a budget in money, and this model would pass it as free."""
    if limits.daily_cost and not prices.knows(model):
        raise ModelPriceError(
            f"The model {str(model)!r} has no known price in {prices.currency}, so TREADLE_DAILY_COST refuses every "
            "request to it. Give its price in TREADLE_PRICES_FILE."
        )


class _PriceCheck(BaseCallbackHandler):
    run_inline = True
    raise_error = True

    def __init__(self, execution: Execution) -> None:
        self._execution = execution

    def on_chat_model_start(self, serialized: Any, *_: Any, **options: Any) -> None:
        model = Model.of_callback(serialized, options.get("metadata"))
        require_price(self._execution.limits, self._execution.database.prices, model)


def price_checks(execution: Execution) -> list[BaseCallbackHandler]:
    """Return the handlers that apply `require_price` to a chat agent's own request, and to each of its fallbacks."""
    if execution.limits.daily_cost:
        return [_PriceCheck(execution)]
    return []
