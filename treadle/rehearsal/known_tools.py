"""The tools that an agent is seen to have before it runs. Code and middleware may bring in others."""

from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from treadle import tools
from treadle.agent import Agent
from treadle.calls.policy import has_policy


def of_agent(agent: Agent) -> dict[str, BaseTool]:
    """Return the tools in the ToolNodes of an agent's graph and its subgraphs, by name."""
    graph = agent.hosted.graph
    graphs = [graph, *(each for _, each in graph.get_subgraphs(recurse=True) if isinstance(each, Pregel))]
    nodes = [node.bound for each in graphs for node in each.nodes.values()]
    return {name: tool for node in nodes if isinstance(node, ToolNode) for name, tool in node.tools_by_name.items()}


def is_declared(tool: BaseTool) -> bool:
    """Whether a tool would be marked as an effect if it were one: `treadle.tool` has made it, or it is built in."""
    return has_policy(tool) or any(tool is each for each in vars(tools).values())
