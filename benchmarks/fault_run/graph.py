"""A graph that was built by hand, which some users talk to instead. It has a stock ToolNode and a stock sub-agent."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from benchmarks.fault_run.agent import CHARGES, RELEASE, book, delegate, forward, habits_tools, is_large, note, send
from treadle import chat_model, tool

charge = tool("charge", effect=True, idempotent=True, approval=is_large)(CHARGES["amount"])
tools = [send, charge, book, forward, delegate, note, *habits_tools]
model = chat_model("deepseek:deepseek-flash").bind_tools(tools)


def greet(state: MessagesState) -> None:
    """Do nothing, in a sync node whose name a deploy changes."""


async def reply(state: MessagesState) -> dict:
    return {"messages": [await model.ainvoke(state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_node(RELEASE.middleware, greet)
builder.add_node("model", reply)
builder.add_node("tools", ToolNode(tools))
builder.add_edge(START, RELEASE.middleware)
builder.add_edge(RELEASE.middleware, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
graph = builder.compile()
