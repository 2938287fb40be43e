"""A tour in which the tools and the database are real, and the model is a script."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from uuid import uuid4

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolRuntime

from treadle import loops
from treadle.agent import Agent
from treadle.cli import output
from treadle.cli.chat.conversation import Conversation
from treadle.cli.chat.readers import Answer, Keyboard
from treadle.cli.display.calls import show_pending
from treadle.cli.storage import open_database
from treadle.errors import NotFoundError
from treadle.state.context import Context
from treadle.store import users
from treadle.testing import ScriptedModel, Step, call
from treadle.tools import builtin_tools
from treadle.tools.policy import tool

# Part of every stored message, so that even what a killed tour leaves behind cannot pass for a model's.
_LABEL = "[scripted]"


def play(timezone: str) -> None:
    watched = sys.stdout.isatty()
    keyboard = Keyboard() if watched and sys.stdin.isatty() else None
    scenes = _scenes()
    model = ScriptedModel([step for steps in scenes.values() for step in steps], pace=0.03 if watched else 0)
    tools = [*builtin_tools(), *_props(pause=0.3 if watched else 0)]
    user = f"scripted-demo-{uuid4().hex[:12]}"

    output.say("A scripted tour: no model is asked. The replies are canned; the tools are real.", "bold yellow")
    with open_database() as database:
        try:
            with Agent(tools, model=model) as agent:
                for words in scenes:
                    # A thread each, which shows that a preference outlives its thread.
                    _act(Conversation(agent, agent.thread(user=user, timezone=timezone)), words, keyboard)
        finally:
            with suppress(NotFoundError):
                loops.call(users.erase(database, user))
    output.say("\nThat was the scripted tour. Nothing of it is kept.", "bold yellow")


def _act(conversation: Conversation, words: str, keyboard: Keyboard | None) -> None:
    output.say(f"\n{_LABEL} > {words}", "bold cyan")
    conversation.play(conversation.thread.stream(f"{_LABEL} {words}"))
    while conversation.pending:
        waiting = conversation.pending[0]
        if keyboard is None:
            show_pending(output.console(sys.stdout), waiting)
            output.say(f"{_LABEL} Approve? y", "bold cyan")
        given = keyboard.answer(waiting) if keyboard else Answer(True)
        if not isinstance(given, Answer):
            output.note("Commands wait until the tour is over. Ctrl-C ends it.", "dim")
            continue
        conversation.answer(waiting, given)


def _scenes() -> dict[str, list[Step]]:
    return {
        "现在几点？然后帮我计算 15 * 8": [
            call("get_current_time"),
            call("calculate", expression="15 * 8"),
            _reply("现在是 {0}。15 × 8 = **{1}**。"),
        ],
        "Check my six invoices.": [call("check_invoices", count=6), _reply("{0} A tool reports its own progress.")],
        "Remember that I live in 杭州.": [
            call("set_preference", key="city", value="杭州"),
            _reply("Noted. A preference belongs to the user, so a new thread has it too."),
        ],
        "Where do I live?": [call("get_preference", key="city"), _reply("You live in **{0}**.")],
        "Refund order 42.": [call("refund", order="42", amount=19.9), _reply("The tool's result: {0}")],
    }


def _reply(template: str) -> Callable[[Sequence[BaseMessage]], str]:
    """A reply that quotes what the scene's tools really returned."""
    return lambda messages: f"{_LABEL} " + template.format(*(m.text for m in messages if m.type == "tool"))


def _props(pause: float) -> list[BaseTool]:
    @tool
    def check_invoices(count: int, runtime: ToolRuntime[Context]) -> str:
        """Check some make-believe invoices."""
        for done in range(1, count + 1):
            time.sleep(pause)
            runtime.stream_writer({"message": "Checking invoices", "done": done, "total": count})
        return f"All {count} invoices add up."

    @tool(approval=True, effect=True)
    def refund(order: str, amount: float) -> str:
        """Refund a make-believe order. No money moves."""
        return f"Refunded {amount:.2f} on make-believe order {order}."

    return [check_invoices, refund]
