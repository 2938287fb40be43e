"""The budgets of a turn, and what the user is told when one runs out."""

import re
from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage

from treadle.graph.run import Run
from treadle.state.messages import notice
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
    "length": (
        "(The reply was cut off at the model's output limit. Ask me to go on.)",
        "（回复达到模型的输出上限，已被截断。可以让我继续。）",
    ),
}


def explain(reason: str, turn: Sequence[AnyMessage], limit: int = 0) -> AIMessage:
    """A notice, in Chinese if the user wrote Chinese."""
    english, chinese = _NOTICES[reason]
    return notice((chinese if turn and _CHINESE.search(turn[0].text) else english).format(limit))


def calls_left(run: Run, turn: Sequence[AnyMessage]) -> int:
    return run.limits.tool_calls - max(run.calls, sum(len(m.tool_calls) for m in turn if isinstance(m, AIMessage)))


async def exhausted(run: Run, turn: Sequence[AnyMessage]) -> AIMessage | None:
    """The turn's last message, if it may not call the model again.

    The stored turn counts across a pause or a crash, and the run counts when middleware rewrites the turn.
    """
    limits = run.limits
    if max(run.steps, sum(isinstance(message, AIMessage) for message in turn)) >= limits.model_steps:
        return explain("steps", turn, limits.model_steps)
    if calls_left(run, turn) < 0:
        return explain("calls", turn, limits.tool_calls)
    if limits.daily_tokens:
        spent = await usage.today(run.database, run.context.user_id)
        if spent.total_tokens + run.usage.total_tokens >= limits.daily_tokens:
            return explain("tokens", turn, limits.daily_tokens)
    return None
