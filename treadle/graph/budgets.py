"""The budgets of a turn, and what the user is told when one runs out."""

import re
from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage

from treadle.graph.execution import ChatExecution
from treadle.state.messages import notice, origin, since_last_update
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
    if limits.daily_tokens:
        tokens, _ = await usage.today(execution.database, execution.caller.user_id)
        if tokens + execution.usage.total_tokens >= limits.daily_tokens:
            return limit_notice("tokens", turn, limits.daily_tokens)
    return None
