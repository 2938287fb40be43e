"""A scripted model, so that the example needs no key. It knows a few phrases, and passes on what it is told."""

import re
from itertools import takewhile
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from treadle.testing import call

PHRASES = {
    r"trip to (?P<city>\w+) with card (?P<card>\d+)": "book_trip",
    r"flight to (?P<city>\w+)": "book_flight",
    r"hotel in (?P<city>\w+)": "book_hotel",
    r"plan (?P<days>\d+) days? in (?P<city>\w+)": "plan_days",
    r"my orders": "list_orders",
}
EXAMPLES = [
    "Book a trip to Kyoto with card 4242",
    "Book a hotel in Lisbon",
    "Plan 5 days in Kyoto",
    "Remind me in 10 seconds to pack",
    "Show my orders",
]


class PhraseModel(BaseChatModel):
    """Answers by rule. A `ScriptedModel` would not do, since updates arrive when they will, alone or together."""

    @property
    def _llm_type(self) -> str:
        return "phrases"

    def bind_tools(self, tools: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        unanswered = list(takewhile(lambda message: message.type in ("human", "tool"), reversed(messages)))[::-1]
        news = [text for message in unanswered if (text := _read_news(message))]
        reply = AIMessage("\n".join(news))
        if not _read_news(messages[-1]):
            reply = _obey(messages[-1].text)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def _obey(request: str) -> AIMessage:
    if found := re.search(r"remind me in (\d+(?:\.\d+)?) seconds? to (.+)", request, re.IGNORECASE):
        minutes = round(float(found[1]) / 60, 3)
        return AIMessage("", tool_calls=[call("set_reminder", text=found[2], in_minutes=minutes)])
    for phrase, name in PHRASES.items():
        if found := re.search(phrase, request, re.IGNORECASE):
            return AIMessage("", tool_calls=[call(name, **found.groupdict())])
    return AIMessage("I am scripted, and know only phrases like these:\n" + "\n".join(f"- {each}" for each in EXAMPLES))


def _read_news(message: BaseMessage) -> str | None:
    """Return what to tell the user of a tool's result or an update, or None if the message is the user's own."""
    text = message.text
    if message.type != "tool":
        if not text.startswith("[Update"):
            return None
        source, _, text = text.partition("]\n")
        if "A reminder that" in source:
            return f"It is time to {text}"
    outcome = message.response_metadata.get("outcome")
    if outcome == "waiting":
        return text.partition("\n\n")[0]
    if outcome == "background":
        return "I have begun. We can go on talking meanwhile."
    if message.name == "set_reminder" and text.startswith("Set."):
        return "I will remind you."
    if text.startswith("Outcome unknown"):
        return "I have had no answer, so I do not know yet whether that worked."
    text = re.sub(r"(?m)^\w+ \{.*\}: ", "", text.partition("\nWithin ")[0])  # A customer need not see the calls.
    return text.replace("\n\n", "\n").strip()
