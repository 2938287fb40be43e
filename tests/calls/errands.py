"""Tools named `errand`, each of which reaches the `bank` fixture's `pay` in a different way."""

import asyncio

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from tests.helpers import results, said
from tests.standin import calls, script
from treadle import tool
from treadle.testing import ScriptedModel, call


class Clerk(ScriptedModel):
    """A sub-agent's model, which pays the amounts in its request at once, under new call ids each time."""

    def _next(self, messages):
        if messages[-1].type == "tool":
            return AIMessage("; ".join(message.text for message in results(messages)))
        return AIMessage("", tool_calls=[call("pay", amount=int(word)) for word in messages[-1].text.split()])


class OneByOne(ScriptedModel):
    """A sub-agent's model, which pays the amounts in its latest request, one in each step."""

    def _next(self, messages):
        start = max(index for index, message in enumerate(messages) if message.type == "human")
        done = results(messages[start:])
        amounts = messages[start].text.split()
        if len(done) == len(amounts):
            return AIMessage("; ".join(message.text for message in done))
        return AIMessage("", tool_calls=[call("pay", amount=int(amounts[len(done)]))])


def by_invoke(pay):
    def errand(amounts: str) -> str:
        """Pay."""
        return "; ".join(pay.invoke({"amount": int(word)}) for word in amounts.split())

    return errand


def by_ainvoke(pay):
    async def errand(amounts: str) -> str:
        """Pay."""
        return "; ".join(await asyncio.gather(*(pay.ainvoke({"amount": int(word)}) for word in amounts.split())))

    return errand


def by_graph(graph, is_async=False):
    def errand(amounts: str) -> str:
        """Pay."""
        return graph.invoke(said(amounts))["messages"][-1].text

    async def async_errand(amounts: str) -> str:
        """Pay."""
        return (await graph.ainvoke(said(amounts)))["messages"][-1].text

    return tool("errand", async_errand if is_async else errand)


def hand_built(pay, **options):
    builder = StateGraph(MessagesState)
    builder.add_node("ask", lambda state: {"messages": Clerk().invoke(state["messages"])})
    builder.add_node("tools", ToolNode([pay]))
    builder.add_node("answer", lambda state: {"messages": Clerk().invoke(state["messages"])})
    return builder.add_edge(START, "ask").add_edge("ask", "tools").add_edge("tools", "answer").compile(**options)


def two_deep(pay):
    inner = by_graph(create_agent(Clerk(), [pay]))
    builder = StateGraph(MessagesState)
    builder.add_node("pass_on", lambda state: {"messages": inner.invoke({"amounts": state["messages"][0].text})})
    return by_graph(builder.add_edge(START, "pass_on").compile())


def functional(pay):
    @task
    def pay_one(amount):
        return pay.invoke({"amount": amount})

    @entrypoint()
    def pay_all(amounts):
        return "; ".join(pay_one(int(word)).result() for word in amounts.split())

    return tool("errand", lambda amounts: pay_all.invoke(amounts), description="Pay.")


def errand(amounts):
    return script(calls(("errand", {"amounts": amounts})))


def result_of(turn):
    return results(turn.messages)[-1].text


def approve_all(thread, turn):
    """Approve every question of a turn, and return the turn as it ends."""
    for _ in range(8):
        if not turn.pending:
            return turn
        turn = thread.resume({pending.id: True for pending in turn.pending})
    raise AssertionError("the turn never stops asking")
