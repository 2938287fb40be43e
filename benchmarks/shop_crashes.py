"""Carrying out one call in a series of processes, each killed at a later moment than the last.

They are forked, since importing LangChain anew would take most of the time. That is safe only while the parent
has no threads, so the parent never runs an agent.
"""

import multiprocessing
import signal
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Literal, NamedTuple, get_args

from langchain.agents.middleware import wrap_tool_call
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage

from benchmarks.shop_tasks import Call
from examples.shop.database import Database
from examples.shop.refund_limit import SUPERVISOR
from examples.shop.tools import shop_tools
from treadle import Agent, Context, Limits
from treadle.testing import ScriptedModel

Moment = Literal["asked", "approved", "written", "committed"]
MOMENTS: tuple[Moment, ...] = get_args(Moment)

REVIEWER = Context("supervisor", permissions={SUPERVISOR})

_REFUSED = 3


class Outcome(NamedTuple):
    succeeded: bool
    kills: int


def carry_out(url: str, user_id: str, call: Call, moments: tuple[Moment, ...], limit: Decimal | None) -> Outcome:
    kills = 0
    for moment in (*moments, None):
        process = multiprocessing.get_context("fork").Process(target=_go_on, args=[url, user_id, call, moment, limit])
        process.start()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            break
        kills += 1
    if process.exitcode not in (0, _REFUSED):
        raise RuntimeError(f"The process for action {call.id} ended with {process.exitcode}.")
    return Outcome(process.exitcode == 0, kills)


def _go_on(url: str, user_id: str, call: Call, fatal: Moment | None, limit: Decimal | None) -> None:
    """Do what an application does after a restart: look at the thread, and take it from there."""

    def reach(moment: Moment) -> None:
        if moment == fatal:
            signal.raise_signal(signal.SIGKILL)

    with _agent(url, reach, limit) as agent:
        thread = agent.thread(call.id, user=user_id)
        if not thread.messages():
            thread.call(call.tool, call.args)
        if requests := thread.approvals():
            agent.decide(requests[0].id, True, context=REVIEWER)
            [update] = thread.updates()
            sys.exit(0 if update.data["outcome"] == "succeeded" else _REFUSED)
        if pending := thread.pending():
            reach("asked")
        result = thread.resume({asked.id: True for asked in pending}).messages[-1]
    assert isinstance(result, ToolMessage), f"the turn ended with {result!r}"
    sys.exit(0 if result.status == "success" else _REFUSED)


def _agent(url: str, reach: Callable[[Moment], None], limit: Decimal | None) -> Agent:
    class AfterTheFunction(BaseCallbackHandler):
        def on_tool_end(self, output: Any, **_: Any) -> None:
            reach("written")  # the tool has returned, and its transaction is still open

    @wrap_tool_call
    async def round_the_ledger(request: Any, handler: Any) -> Any:
        reach("approved")
        result = await handler(request)
        reach("committed")  # and the thread's checkpoint does not have the result yet
        return result

    tools = shop_tools(Database(lambda: url), limit)
    for tool in tools:
        tool.callbacks = [AfterTheFunction()]
    # The script is empty, so a request to the model would fail. The short lease frees a dead process's thread sooner.
    return Agent(
        tools, model=ScriptedModel(), database=url, middleware=[round_the_ledger], limits=Limits(lease_seconds=0.2)
    )
