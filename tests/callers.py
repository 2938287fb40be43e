"""Tools that call other tools, in each way that the guard must hold for.

Each takes a `request`, which is a script for the stand-in, so the same calls can be made in any of the ways.
"""

import json

from langchain.agents import create_agent
from langchain_deepseek import ChatDeepSeek

from tests.helpers import results, said
from tests.standin import calls, script
from treadle import ToolRuntime, tool

WAYS = ["invoke", "subgraph", "unsaved_subgraph", "as_tool"]


def callers(agent, tools):
    """Return a tool for each way, named after it. They call `tools`, which must be the tools of `agent`."""
    return [
        _invoking(tools),
        delegating("subgraph", tools),
        delegating("unsaved_subgraph", tools, checkpointer=False),
        agent.as_tool("as_tool", "Ask another Treadle agent."),
    ]


def through(way, *made):
    """Return the call that makes these (name, args) calls in this way."""
    return way, {"request": script(calls(*made))}


def delegating(name, tools, checkpointer=None, **policy):
    """Return a tool that runs a stock agent, and answers with the results of its calls. It is async if `tools` are."""
    model = ChatDeepSeek(
        model="deepseek-flash",
        extra_body={"thinking": {"type": "disabled"}},  # A stock agent does not send its reasoning back.
        default_headers={"connection": "close"},  # Nothing closes a stock model's pool.
    )
    graph = create_agent(model, tools, checkpointer=checkpointer)

    def answer(state):
        return "\n".join(result.text for result in results(state["messages"]))

    def delegate(request: str, runtime: ToolRuntime) -> str:
        """Ask a stock agent."""
        return answer(graph.invoke(said(request), context=runtime.context))

    async def adelegate(request: str, runtime: ToolRuntime) -> str:
        """Ask a stock agent."""
        return answer(await graph.ainvoke(said(request), context=runtime.context))

    if any(each.coroutine for each in tools):
        return tool(name, adelegate, **policy)
    return tool(name, delegate, **policy)


def _invoking(tools):
    by_name = {each.name: each for each in tools}

    @tool
    async def invoke(request: str, runtime: ToolRuntime) -> str:
        """Invoke other tools, one after another."""
        [step] = json.loads(request.partition("@script ")[2])
        returned = []
        for call in step["calls"]:
            called = by_name[call["name"]]
            args = call["args"]
            if "runtime" in called.get_input_schema().model_fields:
                args["runtime"] = runtime
            returned.append(await called.ainvoke(args))
        return "\n".join(returned)

    return invoke
