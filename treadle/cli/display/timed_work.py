"""Saying that work waits for a worker, since `treadle chat` and `treadle ask` have none of their own."""

from langchain_core.messages import ToolMessage
from rich.console import Console
from rich.text import Text

from treadle import loops
from treadle.agent import Agent
from treadle.cli import output
from treadle.state.turn import Turn
from treadle.store import workers
from treadle.thread import Thread

_REMEDY = "Start `treadle worker` or `treadle serve` with the same agent."


def warn_if_no_worker(console: Console, agent: Agent, thread: Thread, turn: Turn) -> None:
    """Warn if the turn has left a call in the queue or set a reminder, and no worker of the agent is alive."""
    results = [each for each in turn.messages if isinstance(each, ToolMessage) and each.status == "success"]
    if not results:
        return
    stuck = []
    if any(call.stage == "queued" for call in thread.unfinished()):
        stuck.append("the background call will not start")
    if any(result.name == "set_reminder" for result in results):
        stuck.append("the reminder will not come")
    if stuck and not loops.call(workers.is_served(agent.host.database, agent.name)):
        output.print_wrapped(console, Text(f"No worker is running, so {' and '.join(stuck)}. {_REMEDY}", "yellow"))
