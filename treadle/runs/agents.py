"""The agents that one process serves, side by side on one pool."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

from langgraph.store.base import TTLConfig

from treadle.agent import DEFAULT_NAME, Agent
from treadle.errors import ConfigurationError, NotFoundError
from treadle.host.adapter import HostedGraph
from treadle.host.clients import ClientRules
from treadle.host.host import Host
from treadle.host.validation import check_caller
from treadle.runs.thread_state import ThreadStates
from treadle.settings import ServiceSettings
from treadle.staff.private_tools import PrivateTools
from treadle.staff.reading import AgentThreads
from treadle.state.context import Context
from treadle.store.items import UserStore
from treadle.store.shared_items import SharingStore


@dataclass(frozen=True)
class ServedAgent:
    """An agent, with a host that has its own limits and the process's pool."""

    agent: Agent
    host: Host
    hosted: HostedGraph
    states: ThreadStates

    @property
    def name(self) -> str:
        return self.hosted.name

    @property
    def clients(self) -> ClientRules:
        return self.states.clients

    @property
    def for_staff(self) -> AgentThreads:
        return AgentThreads(self.host, self.hosted, PrivateTools(self.agent.toolbox, self.host.limits.private_tools))

    def fields_of(self, caller: Context) -> dict[str, Any]:
        """Return the caller's fields, without those that only another agent's subclass of `Context` has."""
        schema: Any = Context
        if self.hosted.takes_caller:
            schema = self.hosted.graph.context_schema
        known = {each.name for each in fields(schema)}
        return {name: value for name, value in vars(caller).items() if name in known}


class ServedAgents:
    """The served agents, by name. All of them use the pool of the first, which is also the default."""

    def __init__(self, agents: Agent | Sequence[Agent], settings: ServiceSettings) -> None:
        listed = _check_agents(agents)
        self.database = listed[0].host.database
        _share_store_index(listed)
        self._item_ttl = TTLConfig(
            default_ttl=settings.item_ttl_minutes, refresh_on_read=settings.refresh_items_on_read
        )
        self._by_name: dict[str, ServedAgent] = {}
        for agent in listed:
            host = agent.host.on_database(self.database)
            host.item_ttl = self._item_ttl
            states = ThreadStates(host, agent.hosted, settings)
            self._by_name[agent.name] = ServedAgent(agent, host, agent.hosted, states)
        self.names = list(self._by_name)
        self.default = self._by_name[listed[0].name]

    def __iter__(self) -> Iterator[ServedAgent]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def get(self, name: str | None) -> ServedAgent:
        """Return the agent of this name, such as a thread's or a run's `agent`. None gives the default."""
        if name is None:
            return self.default
        if name not in self._by_name:
            raise NotFoundError(f"There is no graph {name[:100]!r}. This server has: {', '.join(self.names)}.")
        return self._by_name[name]

    def check_caller(self, given: Any) -> Context:
        """Return the caller of a request. With several agents, each checks its own fields when it is given a run."""
        if len(self) == 1 or isinstance(given, dict):
            return self.default.hosted.adapter.check_caller(given)
        return check_caller(given, Context)

    def store_for_client(self, caller: Context) -> UserStore:
        """Return the Store as a client sees it, in which a namespace is shared if any of the agents shares it."""
        shared = [namespace for agent in self for namespace in agent.host.shared_namespaces]
        store = SharingStore(self.database, caller, shared, is_for_graph=False)
        store.ttl_config = self._item_ttl
        return store

    @property
    def heir(self) -> str:
        """The agent that claims what release 0.1.0 stored. In that release, an agent could have no name of its own."""
        if DEFAULT_NAME in self.names:
            return DEFAULT_NAME
        return self.default.name

    @property
    def shortest_lease_seconds(self) -> float:
        """The lease that sets the pace of the process's heartbeat and of its watching of other workers."""
        return min(agent.host.limits.lease_seconds for agent in self)


def _share_store_index(agents: list[Agent]) -> None:
    """Give the first agent's database the index that any of them was given, since they have one Store."""
    given = [agent.host.database.indexes for agent in agents if agent.host.database.indexes.store_options is not None]
    if len({indexes.store and indexes.store.digest for indexes in given}) > 1:
        raise ConfigurationError("The agents of one server share one Store. Give them the same store_index.")
    database = agents[0].host.database
    if given and database.indexes.store_options is None:
        database.set_store_index(given[0].store_options or {})


def _check_agents(agents: object) -> list[Agent]:
    listed = [agents]
    if isinstance(agents, list | tuple):
        listed = list(agents)
    if not listed:
        raise ConfigurationError("There is no agent to serve. Give at least one.")
    checked = []
    for agent in listed:
        if not isinstance(agent, Agent):
            raise ConfigurationError(
                f"Only a treadle.Agent can be served, and not a {type(agent).__name__}. "
                "Wrap a graph of your own in Agent.from_graph(graph, name=...)."
            )
        checked.append(agent)

    [(name, count)] = Counter(agent.name for agent in checked).most_common(1)
    if count > 1:
        raise ConfigurationError(f"{count} of the agents are named {name!r}. Give each its own, with name=.")
    first, *others = checked
    for agent in others:
        if not agent.host.database.has_address_of(first.host.database):
            raise ConfigurationError(
                f"The agents {first.name!r} and {agent.name!r} have different databases, and one server has one pool. "
                "Give them the same database=, or serve them apart."
            )
    return checked
