"""A process that runs one turn, and sends itself a signal at a chosen moment.

    python -m tests.calls.crashing KIND MOMENT SIGNAL [WAY]

With a WAY from `tests.callers`, the call is nested. If it needs approval, the process prints its id and approves it.
Its tool's attempts go to the file `effects.log`, so that a record outside the database counts them.
"""

import signal
import sys
from pathlib import Path

from tests.callers import callers, through
from tests.standin import calls, script
from treadle import Agent, Limits, ToolRuntime, TreadleError, idempotency_key, tool, transaction
from treadle.store.ledger import Claim
from treadle.store.saver import Saver

KINDS = {
    "plain": {},
    "effect": {"effect": True},
    "idempotent": {"effect": True, "idempotent": True},
    "transaction": {"effect": "transaction"},
    "approved": {"effect": True, "approval": True},
}
MESSAGE = script(calls(("act", {})), "finished")


def message(way):
    if way is None:
        return MESSAGE
    return script(calls(through(way, ("act", {}))), "finished")


def tools(make_agent, acting, way):
    """Return the top-level agent's tools: the one that acts, or those that call it."""
    if way is None:
        return [acting]
    return callers(make_agent(acting), [acting])


def act(kind, reach=lambda moment: None):
    @tool(**KINDS[kind])
    def act(runtime: ToolRuntime, amount: int = 1) -> str:
        """Do it."""
        with Path("effects.log").open("a") as log:
            log.write(f"{idempotency_key(runtime)}:{amount}\n")
        if kind == "transaction":
            transaction(runtime).execute("INSERT INTO credits VALUES (1)")
        reach("during")
        return "acted"

    return act


def main(kind, chosen, signal_name, way=None):
    reached = set()

    def reach(moment):
        if moment == chosen and moment not in reached:
            reached.add(moment)
            signal.raise_signal(signal.Signals[signal_name])  # to this thread, so that it goes no further

    write, put, put_writes = Claim.write, Saver.aput, Saver.aput_writes

    async def claiming(*args, **options):
        reach("before")
        return await write(*args, **options)

    async def checkpointing(self, config, checkpoint, *args):
        stored = await put(self, config, checkpoint, *args)
        if kind == "plain" and checkpoint["channel_values"].get("__pregel_tasks"):
            reach("before")
        return stored

    async def writing(self, config, writes, *args):
        if "acted" in repr(writes):
            reach("after")
        await put_writes(self, config, writes, *args)

    Claim.write, Saver.aput, Saver.aput_writes = claiming, checkpointing, writing
    own_tools = tools(lambda acting: Agent([acting]), act(kind, reach), way)
    with Agent(own_tools, limits=Limits(lease_seconds=0.5)) as agent:
        thread = agent.thread("t", user="ana")
        try:
            turn = thread.run(message(way))
            for call in turn.pending:
                print(call.id, flush=True)
                turn = thread.resume({call.id: True})
            print(turn.text)
        except TreadleError as error:
            print(type(error).__name__)


if __name__ == "__main__":
    main(*sys.argv[1:])
