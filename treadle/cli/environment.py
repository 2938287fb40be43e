"""Putting variables from files into the environment.

The real environment comes first, then a project's `env`, and then `.env` in the working folder.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dotenv import dotenv_values, load_dotenv

from treadle.errors import ConfigurationError

if TYPE_CHECKING:
    from treadle.cli.project.file import ProjectFile

_from_files: set[str] = set()


def load_default() -> None:
    """Load `.env`, since providers other than DeepSeek read their keys only from the environment.

    A bad file is reported later, when the settings read it, so that it stops neither --help nor the doctor.
    """
    before = set(os.environ)
    with suppress(ValueError, OSError):
        load_dotenv(".env", encoding="utf-8-sig")
    _from_files.clear()
    _from_files.update(os.environ.keys() - before)


def load_for(reference: str | None) -> None:
    """Load the `env` of the project that AGENT names, if it names one.

    A command calls this before it imports LangGraph, which reads some variables only as it is imported.
    """
    from treadle.cli.project import file

    named = file.split_reference(reference)
    if named:
        load_project(file.read(named[0]))


def load_project(project: "ProjectFile") -> list[str]:
    """Load a project's `env`, and return a sentence for each thing about it that may surprise its author."""
    variables = project.keys.env
    if isinstance(variables, str):
        path = project.resolve(variables)
        if not path.exists():
            return [f"{project.path}: there is no file {variables}, so no variables come from it."]
        try:
            variables = dict(dotenv_values(path, encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise ConfigurationError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    overruled = _set_variables(variables)
    if overruled:
        return [f"{project.path}: the environment has other values for {', '.join(overruled)}, and those are used."]
    return []


def keep_loaded() -> None:
    """Treat what has been loaded as the real environment, which `unload` leaves for a child process to inherit."""
    _from_files.clear()


def unload() -> None:
    """Remove what came from files, so that a child process reads the files as they are by then."""
    for name in _from_files:
        os.environ.pop(name, None)
    _from_files.clear()


def _set_variables(variables: Mapping[str, Any]) -> list[str]:
    """Set the variables, and return the names of those for which the real environment has another value."""
    overruled = []
    for name, value in variables.items():
        if value is None:
            continue
        if not isinstance(value, str):
            value = json.dumps(value)
        if os.environ.get(name) and name not in _from_files:
            if value and os.environ[name] != value:
                overruled.append(name)
            continue
        try:
            os.environ[name] = value
        except (ValueError, OSError) as error:
            raise ConfigurationError(f"The project's env cannot set {name!r}: {error}.") from None
        _from_files.add(name)
    return overruled
