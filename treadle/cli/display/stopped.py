"""Describing the calls that were still running when their turn was stopped or failed."""

import logging

from langchain_core.messages import AIMessage
from rich.text import Text

from treadle import loops
from treadle.agent import Agent
from treadle.calls.policy import policy_of
from treadle.cli.escaping import as_json, one_line
from treadle.host.execution import call_key
from treadle.store import ledger
from treadle.store.ledger import LedgerEntry
from treadle.thread import Thread

log = logging.getLogger("treadle.cli")


class StoppedCalls:
    """Says what a thread's stopped calls may have done. Any tool may have invoked an effect, so it reads the ledger."""

    def __init__(self, agent: Agent, thread: Thread) -> None:
        self._database = agent.host.database
        self._thread = thread
        self._effect_names = {tool.name for tool in agent.tools(thread.context) if policy_of(tool).effect}

    def describe(self, call_id: str, name: str) -> Text:
        """Format a call that has no result. It is shown as merely stopped only if no effect can have started."""
        if name in self._effect_names:
            return _format_unknown(name, [])
        try:
            effects = self._find_nested_effects(call_id)
        except Exception:
            log.exception("Reading the effects within %s failed", name)
            return _format_unknown(name, [])

        if not effects:
            return Text(f"– {one_line(name)} (stopped)", "dim")
        if any(effect.outcome != "succeeded" for effect in effects):
            return _format_unknown(name, effects)
        heading = f"! {one_line(name)} (stopped after taking effect)"
        return Text("\n".join([heading, *map(_format_effect, effects)]), "yellow")

    def _find_nested_effects(self, call_id: str) -> list[LedgerEntry]:
        thread = self._thread
        for message in reversed(thread.messages()):
            if isinstance(message, AIMessage) and any(call["id"] == call_id for call in message.tool_calls):
                key = call_key(thread.context.user_id, thread.id, message.id, call_id)
                return loops.call(ledger.nested_effects(self._database, thread.id, key))
        raise LookupError(f"The thread has no call {call_id}.")


def _format_unknown(name: str, effects: list[LedgerEntry]) -> Text:
    lines = [
        f"? {one_line(name)} (outcome unknown)",
        *map(_format_effect, effects),
        "  It may have taken effect: see `treadle audit`.",
    ]
    return Text("\n".join(lines), "yellow")


def _format_effect(effect: LedgerEntry) -> str:
    state = "Started"
    if effect.outcome == "succeeded":
        state = "Done"
    return f"  {state} within it: {one_line(effect.tool)} {as_json(effect.args)}"
