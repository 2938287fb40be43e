"""A bank and a shop whose effects are counted, and a run service whose worker starts when a test says so."""

import threading
from types import SimpleNamespace

import pytest
from langchain_core.tools import ToolException
from langgraph.types import Command

from tests.helpers import ANA, eventually
from treadle import ToolRuntime, idempotency_key, loops, tool
from treadle.runs.metrics import Metrics
from treadle.runs.run import RunOptions
from treadle.runs.service import RunService
from treadle.runs.thread_state import ThreadStates
from treadle.settings import ServiceSettings
from treadle.store import audit


@pytest.fixture
def bank(make_agent, sql):
    """A payment that needs approval above 10, and whose outcome is unknown for 7."""
    paid = []

    def preview(args, context):
        if args["amount"] > 1000:
            raise ToolException("That is over the limit.")
        return f"Pay {args['amount']} for {context.user_id}."

    @tool(permission="pay", approval=lambda args, context: args["amount"] > 10, preview=preview, effect=True)
    def pay(amount: int, runtime: ToolRuntime) -> str:
        """Pay an amount."""
        runtime.stream_writer(f"paying {amount}")
        paid.append((amount, idempotency_key(runtime)))
        if amount == 7:
            raise ConnectionError
        return f"paid {amount}"

    def thread(*tools, permissions=("pay",), **options):
        """The same thread in a new agent, as after a restart."""
        return make_agent(*tools, **options).thread("t", user="ana", permissions=permissions)

    return SimpleNamespace(
        pay=pay,
        thread=thread,
        amounts=lambda: sorted(amount for amount, _ in paid),
        keys=lambda: {key for _, key in paid},
        ledger=lambda: sorted((row["args"].get("amount", 0), row["outcome"]) for row in sql("TABLE treadle.audit")),
    )


@pytest.fixture
def shop(make_agent):
    """A refund whose preview and whose function can each be held up."""
    shop = SimpleNamespace(done=[], hold=None, held=threading.Event(), release=threading.Event(), fee="1000")
    graph = make_agent().graph

    def reach(moment):
        if shop.hold == moment:
            shop.hold = None
            shop.held.set()
            shop.release.wait(60)

    def preview(args, context):
        reach("preview")
        if args["amount"] > 100 or shop.fee is None:
            raise ToolException("That cannot be refunded.")
        return f"Refund {args['amount']} for a fee of {shop.fee}"

    @tool(approval=True, preview=preview)
    def refund(amount: int, runtime: ToolRuntime) -> str:
        """Refund an amount."""
        shop.done.append(amount)
        reach("function")
        return f"refunded {amount}"

    def stop_at(moment, events):
        shop.hold = moment
        next(events)
        assert shop.held.wait(60)
        events.close()

    shop.thread = lambda name="refund", **policy: make_agent(tool(name, refund, **policy)).thread("t", user="ana")
    shop.refund, shop.reach, shop.stop_at = refund, reach, stop_at
    shop.graph = graph
    shop.audit = lambda: loops.call(audit.search(graph.host.database))[::-1]
    shop.history = lambda: [(event["event"], event["by"]) for event in shop.audit()[0].history]
    yield shop
    shop.release.set()


class Served:
    """An agent's run service, used by Ana on the thread "t". Runs wait in its queue until `start`."""

    def __init__(self, agent):
        self.service = RunService(agent, ServiceSettings(drain_seconds=0.1), Metrics())
        self.states = ThreadStates(agent.host, agent.hosted, ServiceSettings())

    def say(self, text):
        options = RunOptions(stream_modes=["values"])
        return loops.call(self.service.submit(ANA, "t", options, input={"messages": [text]}))

    def answer(self, resume, checkpoint_id=None):
        options = RunOptions(stream_modes=["values"], checkpoint_id=checkpoint_id)
        return loops.call(self.service.submit(ANA, "t", options, command=Command(resume=resume)))

    def start(self):
        loops.call(self.service.start(loops.tool_loop()))

    def cancel(self, run):
        loops.call(self.service.cancel("ana", "interrupt", run_ids=[run.id]))

    def join(self, run):
        """Wait for a run to end, and return its status."""

        def read():
            return loops.call(self.service.get("ana", "t", run.id))

        eventually(lambda: read().job_id is None)
        return read().status


@pytest.fixture
def serve(make_agent):
    """`serve(agent)`. Each service stops before its agent is closed."""
    made = []

    def make(agent):
        made.append(Served(agent))
        return made[-1]

    yield make
    for served in made:
        loops.call(served.service.stop())
