"""The tour behind `treadle demo`, in which the tools and the database are real and the model is a script."""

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
from treadle.calls.decorator import tool
from treadle.cli import output
from treadle.cli.chat.conversation import Conversation
from treadle.cli.chat.readers import Answer, KeyboardReader
from treadle.cli.display.calls import show_pending
from treadle.cli.storage import open_database
from treadle.errors import NotFoundError
from treadle.state.context import Context
from treadle.store import users
from treadle.testing import ScriptedModel, Step, call
from treadle.tools import builtin_tools

# Every stored message has this label, so that what a killed tour leaves behind cannot be taken for a model's words.
_LABEL = "[scripted]"


def run_tour(timezone: str) -> None:
    """Run every scene as a temporary user, and erase that user afterwards."""
    keyboard = None
    model_pace = 0.0
    tool_pause = 0.0
    if sys.stdout.isatty():
        # Someone is watching, so the tour runs slowly enough to follow.
        model_pace = 0.03
        tool_pause = 0.3
        if sys.stdin.isatty():
            keyboard = KeyboardReader()

    scenes = _scenes()
    script = [step for steps in scenes.values() for step in steps]
    model = ScriptedModel(script, pace=model_pace)
    tools = [*builtin_tools(), *_demo_tools(tool_pause)]
    user = f"scripted-demo-{uuid4().hex[:12]}"

    output.print_line("A scripted tour: no model is asked. The replies are canned; the tools are real.", "bold yellow")
    with open_database() as database:
        try:
            with Agent(tools, model=model) as agent:
                for message in scenes:
                    # Each scene has its own thread, which shows that a preference outlives its thread.
                    thread = agent.thread(user=user, timezone=timezone)
                    _run_scene(Conversation(agent, thread), message, keyboard)
        finally:
            with suppress(NotFoundError):
                loops.call(users.erase(database, user))
    output.print_line("\nThat was the scripted tour. Nothing of it is kept.", "bold yellow")


def _run_scene(conversation: Conversation, message: str, keyboard: KeyboardReader | None) -> None:
    """Send one message, and answer its approvals. With no keyboard, every call is approved."""
    output.print_line(f"\n{_LABEL} > {message}", "bold cyan")
    conversation.run_turn(conversation.thread.stream(f"{_LABEL} {message}"))
    while conversation.pending:
        waiting = conversation.pending[0]
        answer: Answer | str
        if keyboard is None:
            show_pending(output.console(sys.stdout), waiting)
            output.print_line(f"{_LABEL} Approve? y", "bold cyan")
            answer = Answer(True)
        else:
            answer = keyboard.read_answer(conversation.thread, waiting)

        if isinstance(answer, Answer):
            conversation.answer(waiting, answer)
        else:
            output.print_note("Commands wait until the tour is over. Ctrl-C ends it.", "dim")


def _scenes() -> dict[str, list[Step]]:
    """Return each message that the user sends, with the model's scripted steps for it."""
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
    """Return a step that fills the template with what the scene's tools really returned."""

    def fill_template(messages: Sequence[BaseMessage]) -> str:
        results = [message.text for message in messages if message.type == "tool"]
        return f"{_LABEL} {template.format(*results)}"

    return fill_template


def _demo_tools(pause: float) -> list[BaseTool]:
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
