"""Programs that use the library, as its users would write them."""

import multiprocessing
import os
import sys

from langchain_core.tools import tool as plain_tool
from langgraph.graph import START, MessagesState, StateGraph
from opentelemetry import trace

from tests.helpers import eventually
from tests.standin import calls, script
from treadle import Agent, Context, chat_model, loops, tool
from treadle.runs.metrics import Metrics
from treadle.runs.service import RunService
from treadle.settings import ServiceSettings

SECRET = "my-card-4111"
USER = "ana@shop.example"
SAM = Context("sam", permissions={"refunds:approve"})

tracer = trace.get_tracer("shop")


@tool
def look_up(order: str) -> str:
    """Look an order up."""
    with tracer.start_as_current_span("query"):
        return f"{order} is in 杭州"


@tool
async def crash(order: str) -> str:
    """Raise."""
    with tracer.start_as_current_span("doomed query"):
        raise KeyError(order)


@tool(effect=True, approval=True)
def cancel(order: str) -> str:
    """Cancel an order."""
    return "cancelled"


@tool(effect=True, approver="refunds:approve")
def refund(order: str) -> str:
    """Refund an order."""
    return "refunded"


@tool(background=True)
def export_orders(order: str) -> str:
    """Export orders."""
    with tracer.start_as_current_span("export"):
        return "exported"


@plain_tool
async def weigh(order: str) -> str:
    """Weigh an order."""
    with tracer.start_as_current_span("scales"):
        return f"{order} is heavy"


async def node(state):
    await weigh.ainvoke({"order": SECRET})
    await look_up.ainvoke({"order": SECRET})
    return {"messages": [await chat_model().ainvoke(state["messages"])]}


def call(name):
    return calls((name, {"order": SECRET}))


def start_in_child():
    with tracer.start_as_current_span("forked"), Agent([]) as agent:
        agent.thread("child", user=USER).run("Hello")


def every_kind_of_turn():
    billing = Agent([look_up], name="billing").as_tool("ask_billing", "Handles bills")
    agent = Agent([look_up, crash, cancel, refund, billing], name="support")
    thread = agent.thread("t", user=USER)
    thread.run(f"Hello, this is {SECRET}")

    with tracer.start_as_current_span("tools"):
        asking = calls(("ask_billing", {"request": script(call("look_up"), SECRET)}))
        list(thread.stream(script(call("crash"), asking, SECRET)))
    with tracer.start_as_current_span("invented"):
        thread.run(script({"calls": [{"name": SECRET}, {"name": "look_up", "args": {"order": "A1"}, "id": SECRET}]}))
    with tracer.start_as_current_span("approvals"):
        for answer in (False, True):
            [pending] = thread.run(script(call("cancel"))).pending
            thread.resume({pending.id: answer})
    thread.run(script(call("refund")))
    with tracer.start_as_current_span("review"):
        agent.decide(agent.approvals(context=SAM)[0].id, True, context=SAM)
    with tracer.start_as_current_span("graph"):
        graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
        Agent.from_graph(graph, name="triage").thread("g", user=USER).run(SECRET)

    child = multiprocessing.get_context("fork").Process(target=start_in_child)
    child.start()
    child.join()
    assert child.exitcode == 0

    reports = Agent([export_orders], name="reports")
    reporting = reports.thread("r", user=USER)
    reporting.run(script(call("export_orders")))
    service = RunService(reports, ServiceSettings(), Metrics())
    loops.call(service.start(loops.tool_loop()))
    eventually(reporting.updates)
    loops.call(service.stop())


def with_own_provider():
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    class Faulty(SpanProcessor):
        def on_end(self, span):
            if span.name.startswith("chat"):
                raise RuntimeError("a faulty processor")

    agent = Agent([look_up, crash], system_prompt="Be brief.")
    provider = TracerProvider(resource=Resource({"service.name": "theirs"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ["THEIR_ENDPOINT"])))
    provider.add_span_processor(Faulty())
    trace.set_tracer_provider(provider)

    thread = agent.thread("t", user=USER)
    for _ in range(5):
        thread.run("长" * 5000)
    assert thread.run(script(call("crash"), calls(("look_up", {"order": "A1"})), "It is there.")).text == "It is there."
    assert trace.get_tracer_provider() is provider


def one_turn():
    assert Agent([look_up]).thread("t", user=USER).run(script(call("look_up"), "Found")).text == "Found"


def turns_while_the_collector_is_silent():
    from treadle.tracing import export

    export._FLUSH_SECONDS = 0.05  # This only saves the test's time.
    one_turn()
    one_turn()


def turn_without_the_extra():
    sys.modules["opentelemetry.exporter"] = None
    one_turn()
    one_turn()


def turn_with_an_absent_provider():
    os.environ["OTEL_PYTHON_TRACER_PROVIDER"] = "absent"
    one_turn()


def turn_without_tracing():
    one_turn()
    # LangSmith imports the SDK's core whenever that is installed.
    assert not {"opentelemetry.sdk.trace.export", "opentelemetry.exporter"} & sys.modules.keys()
