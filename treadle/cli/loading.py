"""Loading the agents that a command's AGENT names: an agent, a graph, or the graphs of a `langgraph.json`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from treadle.agent import DEFAULT_NAME, Agent
from treadle.cli import environment, logs, output
from treadle.cli.importing import ProjectImporter, import_source
from treadle.cli.project import file, support
from treadle.cli.project.file import ProjectFile
from treadle.errors import ConfigurationError, TreadleError
from treadle.settings import Settings

Notify = Callable[[str], None]

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")


class Project:
    """A `langgraph.json` that has been checked, and whose variables are set."""

    def __init__(self, project_file: ProjectFile, notify: Notify) -> None:
        self.path = project_file.path
        self.keys = project_file.keys
        for notice in [*environment.load_project(project_file), *support.check(project_file)]:
            notify(notice)
        self._file = project_file
        self._notify = notify
        self._importer = ProjectImporter(project_file)

    def load(self, key: str, reference: str) -> Any:
        """Return the object that a key refers to."""
        with self._naming(key):
            source, _, name = reference.rpartition(":")
            if source.endswith(_JAVASCRIPT):
                raise ConfigurationError(f"{source} is JavaScript, and Treadle runs only Python.")
            if not source or not name.isidentifier():
                raise ConfigurationError(f"Write it as ./file.py:name or module:name, not {reference!r}.")
            module = self._importer.import_source(source)
            if key.startswith("graphs."):
                return _find_graph(module, source, name)
            if not hasattr(module, name):
                raise ConfigurationError(f"{source} has no {name!r}.")
            return getattr(module, name)

    def load_agent(self, name: str) -> Agent:
        """Return one of the project's graphs, as an agent of that name."""
        self._file.check_has_graph(name)
        key = f"graphs.{name}"
        entry = self.keys.graphs[name]
        found = self.load(key, entry.path)
        with self._naming(key):
            if not isinstance(found, Agent):
                found = Agent.from_graph(found, name=name)
            shared = self.keys.treadle.shared_namespaces
            agent: Agent = found.served_as(name, description=entry.description, shared_namespaces=shared)
        if self.keys.store.index.embed or (self.keys.store.index.given_keys() and Settings().embeddings):
            options = self._load_store_index()
            with self._naming("store.index"):
                agent.host.database.set_store_index(options)
        if found.name not in (name, DEFAULT_NAME):
            self._notify(f"{self.path}: the agent {found.name!r} is served as {name!r}, without its earlier threads.")
        return agent

    def _load_store_index(self) -> dict[str, Any]:
        """Return `store.index`. An `embed` that is not a provider's model is the project's own function or object."""
        options = self.keys.store.index.given_keys()
        source, _, name = options.get("embed", "").rpartition(":")
        if source.endswith((".py", *_JAVASCRIPT)) or ("." in source and ":" not in source and name.isidentifier()):
            options |= {"embed": self.load("store.index.embed", options["embed"]), "name": options["embed"]}
        return options

    def wrong_type(self, key: str, found: object, wanted: str) -> ConfigurationError:
        return ConfigurationError(f"{self.path}, {key}: It is of type {type(found).__name__}, and must be {wanted}.")

    @contextmanager
    def _naming(self, key: str) -> Iterator[None]:
        try:
            yield
        except TreadleError as error:
            raise ConfigurationError(f"{self.path}, {key}: {error}") from error


@dataclass(frozen=True)
class Loaded:
    """What AGENT names. The first agent is the default."""

    agents: list[Agent]
    project: Project | None = None


@contextmanager
def open_agents(reference: str | None) -> Iterator[Loaded]:
    """Load the agents for a terminal command, whose logs go to the log file."""
    with logs.in_file(Settings()), load_agents(reference, partial(output.print_note, style="yellow")) as loaded:
        yield loaded


@contextmanager
def load_agents(reference: str | None, notify: Notify) -> Iterator[Loaded]:
    """Load the agents, and close them afterwards. With no reference, there is one with the built-in tools.

    `notify` is told what a project asks for and does not get.
    """
    named = file.split_reference(reference)
    with ExitStack() as opened:
        if named is None:
            yield Loaded([opened.enter_context(_load_agent(reference))])
            return
        path, only = named
        project = Project(file.read(path), notify)
        names = list(project.keys.graphs)
        if only is not None:
            names = [only]
        yield Loaded([opened.enter_context(project.load_agent(name)) for name in names], project)


def load_object(reference: str) -> Any:
    """Return what is at `file.py:name` or `module:name`, or None if there is nothing."""
    source, _, name = reference.rpartition(":")
    if not source:
        return None
    return getattr(import_source(source), name, None)


def load_function(reference: str) -> Any:
    """Return the function at `file.py:name` or `module:name`."""
    found = load_object(reference)
    if not callable(found):
        raise ConfigurationError(f"{reference!r} is not a function. Write it as file.py:name or module:name.")
    return found


def _load_agent(reference: str | None) -> Agent:
    if reference is None:
        return Agent()
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        raise ConfigurationError(
            f"Write AGENT as file.py:name, module:name or langgraph.json, as in shop.py:agent, not {reference!r}."
        )
    found = _find_graph(import_source(source), source, name)
    if isinstance(found, Agent):
        return found
    return Agent.from_graph(found, name=DEFAULT_NAME)


def _find_graph(module: ModuleType, source: str, name: str) -> Any:
    """Return a module's agent, graph or factory."""
    if not hasattr(module, name):
        agents = [key for key, value in vars(module).items() if isinstance(value, Agent | Pregel | StateGraph)]
        if agents:
            raise ConfigurationError(f"{source} has no {name!r}. Its agents are: {', '.join(agents)}.")
        raise ConfigurationError(f"{source} has no {name!r}. Define one: {name} = Agent(tools=[...]).")
    found = getattr(module, name)
    if not (isinstance(found, Agent | Pregel | StateGraph) or callable(found)):
        raise ConfigurationError(
            f"{source}:{name} is of type {type(found).__name__}, "
            "and must be a treadle.Agent, a graph, or a function that makes a graph."
        )
    return found
