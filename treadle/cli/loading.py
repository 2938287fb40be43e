"""Importing the agent or function that a command's argument names, as `file.py:name` or `module:name`."""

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
    """Load the agent for a terminal command. Its logs go to the log file, and it is closed afterwards."""
    with logs.in_file(Settings()), load_agent(reference) as agent:
        yield agent


def load_agent(reference: str | None) -> Agent:
    """Return the agent at `file.py:name` or `module:name`. With no reference, return one with the built-in tools."""
    if reference is None:
        return Agent()
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        raise ConfigurationError(f"Write AGENT as file.py:name or module:name, as in shop.py:agent, not {reference!r}.")
    module = _import(source)
    if not hasattr(module, name):
        agents = [key for key, value in vars(module).items() if isinstance(value, Agent)]
        if agents:
            raise ConfigurationError(f"{source} has no {name!r}. Its agents are: {', '.join(agents)}.")
        raise ConfigurationError(f"{source} has no {name!r}. Define one: {name} = Agent(tools=[...]).")
    found = getattr(module, name)
    if not isinstance(found, Agent):
        raise ConfigurationError(f"{reference} is of type {type(found).__name__}, and must be a treadle.Agent.")
    return found


def load_function(reference: str) -> Any:
    """Return the function at `file.py:name` or `module:name`."""
    source, _, name = reference.rpartition(":")
    found = None
    if source:
        found = getattr(_import(source), name, None)
    if not callable(found):
        raise ConfigurationError(f"{reference!r} is not a function. Write it as file.py:name or module:name.")
    return found


def _import(source: str) -> ModuleType:
    if source.endswith(".py"):
        return _import_file(source)
    return _import_module(source)


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        # The module itself or one of its packages is missing, as opposed to something that it imports.
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise ConfigurationError(f"There is no module {name!r} here or installed. Check AGENT.") from None
        raise _import_error(name, error) from error


def _import_file(source: str) -> ModuleType:
    file = Path(source).expanduser().resolve()
    if not file.is_file():
        raise ConfigurationError(f"There is no file {source}. Check the path in AGENT.")
    sys.path[:0] = [str(file.parent), str(Path.cwd())]
    try:
        return _execute_file(file)
    except (Exception, SystemExit) as error:
        raise _import_error(source, error) from error


def _execute_file(file: Path) -> ModuleType:
    if getattr(sys.modules.get(file.stem), "__file__", None) == str(file):
        return sys.modules[file.stem]
    # The module keeps its own name if it can, since its siblings may import it and stored state names its classes.
    name = file.stem
    if name in sys.modules or not name.isidentifier():
        name = "_treadle_agent"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader, "a .py file always has a loader"
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


def _import_error(source: str, error: BaseException) -> ConfigurationError:
    """Describe a failed import. It points at the last line of a module's body that ran, not into a library."""
    location = ""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    if frames:
        location = f" ({frames[-1].filename}, line {frames[-1].lineno})"
    cause = str(error)
    if not isinstance(error, TreadleError):
        cause = f"{type(error).__name__}: {error}"
    return ConfigurationError(f"Cannot import {source}{location}: {cause}")
