"""Choosing which of several agents a terminal command talks with."""

from collections.abc import Sequence

from treadle import loops
from treadle.agent import Agent
from treadle.errors import InvalidInputError, ThreadNotFoundError
from treadle.host.validation import check_thread_id
from treadle.store import threads


def choose_agent(agents: Sequence[Agent], user: str, thread_id: str | None) -> Agent:
    """Return the thread's own agent, or else the first that takes messages."""
    chosen = find_agent_of_thread(agents, user, thread_id)
    if chosen is None:
        chosen = next((agent for agent in agents if agent.hosted.takes_messages), agents[0])
    return require_messages(chosen)


def find_agent_of_thread(agents: Sequence[Agent], user: str, thread_id: str | None) -> Agent | None:
    """Return the agent that a thread belongs to. None means that the thread does not decide."""
    if thread_id is None or len(agents) == 1:
        return None
    by_name = {agent.name: agent for agent in agents}
    database = agents[0].host.database
    try:
        thread = loops.call(threads.get_details(database, check_thread_id(thread_id), user, agent=list(by_name)))
    except ThreadNotFoundError:
        return None
    if thread.awaits_graph or thread.agent is None:
        return None
    return by_name[thread.agent]


def require_messages(agent: Agent) -> Agent:
    """Return the agent, or explain that it cannot be chatted with."""
    if not agent.hosted.takes_messages:
        raise InvalidInputError(
            f"The graph {agent.name!r} takes no `messages`, so there is no chat with it. "
            "Run it with `treadle serve`, and send its input through the API."
        )
    return agent
