"""Finding the agent that AGENT names."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from treadle.agent import Agent
from treadle.cli import logs
from treadle.errors import ConfigurationError, TreadleError
from treadle.settings import Settings


@contextmanager
def open_agent(reference: str | None) -> Iterator[Agent]:
    """The agent for a terminal command: its logs go to the file, and it is closed afterwards."""
    with logs.in_file(Settings()), load_agent(reference) as agent:
        yield agent


def load_agent(reference: str | None) -> Agent:
    """The agent at `file.py:name` or `module:name`, or else one with the built-in tools."""
    if reference is None:
        return Agent()
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        raise ConfigurationError(f"Write AGENT as file.py:name or module:name, as in shop.py:agent, not {reference!r}.")
    module = _import(source)
    if not hasattr(module, name):
        agents = [key for key, value in vars(module).items() if isinstance(value, Agent)]
        hint = f"Its agents are: {', '.join(agents)}." if agents else f"Define one: {name} = Agent(tools=[...])."
        raise ConfigurationError(f"{source} has no {name!r}. {hint}")
    found = getattr(module, name)
    if not isinstance(found, Agent):
        raise ConfigurationError(f"{reference} is of type {type(found).__name__}, and must be a treadle.Agent.")
    return found


def load_function(reference: str) -> Any:
    source, _, name = reference.rpartition(":")
    found = getattr(_import(source), name, None) if source else None
    if not callable(found):
        raise ConfigurationError(f"{reference!r} is not a function. Write it as file.py:name or module:name.")
    return found


def _import(source: str) -> ModuleType:
    file = Path(source).expanduser().resolve() if source.endswith(".py") else None
    if file and not file.is_file():
        raise ConfigurationError(f"There is no file {source}. Check the path in AGENT.")
    sys.path[:0] = [str(file.parent), str(Path.cwd())] if file else [str(Path.cwd())]
    try:
        return _run_file(file) if file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and not file and f"{source}.".startswith(f"{error.name}."):
            raise ConfigurationError(f"There is no module {source!r} here or installed. Check AGENT.") from None
        cause = error if isinstance(error, TreadleError) else f"{type(error).__name__}: {error}"
        raise ConfigurationError(f"Cannot import {source}{_place(error)}: {cause}") from error


def _run_file(file: Path) -> ModuleType:
    if getattr(sys.modules.get(file.stem), "__file__", None) == str(file):
        return sys.modules[file.stem]
    # Under its own name where that is free: its siblings may import it, and stored state names its classes.
    name = file.stem if file.stem not in sys.modules and file.stem.isidentifier() else "_treadle_agent"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader, "a .py file always has a loader"
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _place(error: BaseException) -> str:
    """The last line of a module's own body that ran, rather than the depths of a library that it called."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
