"""Graphs of a team that has begun to mark its tools."""

from langchain.agents import create_agent
from langgraph.graph import START, StateGraph

from tests.parity.graphs import Parrot, Trail
from treadle import tool

paid = []


@tool(effect=True, approval=lambda args, context: args["amount"] > 100)
def pay(amount: int) -> str:
    """Pay."""
    paid.append(amount)
    return f"Paid {amount}."


def _settle(state):
    return {"trail": [pay.invoke({"amount": int(state["note"])})]}


_by_node = StateGraph(Trail).add_node("check", lambda state: {"trail": ["check"]}).add_node("settle", _settle)
_by_node.add_edge(START, "check").add_edge("check", "settle")

GRAPHS = {"by_node": _by_node.compile(), "by_model": create_agent(Parrot(), [pay])}
