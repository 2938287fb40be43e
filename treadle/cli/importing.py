"""Importing the user's code, from a file or a module, with errors that point at the line that failed."""

import ast
import importlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from treadle.cli.project.file import ProjectFile
from treadle.errors import ConfigurationError, TreadleError


def import_source(source: str) -> ModuleType:
    """Import a file or a module that was named on the command line."""
    if not source.endswith(".py"):
        sys.path.insert(0, str(Path.cwd()))
        return _import_module(source)
    file = _check_file(Path(source).expanduser().resolve(), source)
    with _explaining_errors(source):
        if _has_relative_imports(file):
            sys.path.insert(0, str(Path.cwd()))
            return _import_in_package(file, [Path.cwd()], file.stem)
        sys.path[:0] = [str(file.parent), str(Path.cwd())]
        _append_to_path(_above_packages(file))
        # The module keeps its own name if it can, since its siblings may import it and stored state names its classes.
        return _execute_file(file, file.stem)


class ProjectImporter:
    """Imports a project's files under the names that its own code knows them by, so that none runs twice."""

    def __init__(self, project: ProjectFile) -> None:
        self._project = project
        self._roots: list[Path] = []
        for folder in [project.folder.resolve(), *project.local_dependencies()]:
            # Last on the path, as under `langgraph dev`, so that a file such as email.py hides no library.
            _append_to_path(folder)
            self._roots.append(folder)
            sources = folder / "src"
            if sources.is_dir() and sources not in self._roots:
                sys.path.insert(0, str(sources))  # First, or an installed copy of the project would hide it.
                self._roots.append(sources)

    def import_source(self, source: str) -> ModuleType:
        """Import a file or a module that the project's file names."""
        if not source.endswith(".py"):
            return _import_module(source)
        file = _check_file(self._project.resolve(source), source)
        with _explaining_errors(source):
            return _import_in_package(file, self._roots, self._spare_name(file))

    def _spare_name(self, file: Path) -> str:
        """Return a name for a file that has no dotted one. It is the same on every machine, for stored state."""
        relative = os.path.relpath(file.with_suffix(""), self._project.folder.resolve())
        return "_project_" + re.sub(r"\W", "_", relative)


def _check_file(file: Path, source: str) -> Path:
    if not file.is_file():
        raise ConfigurationError(f"There is no file {source}. It was looked for at {file}.")
    return file


def _append_to_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _has_relative_imports(file: Path) -> bool:
    tree = ast.parse(file.read_bytes(), file)
    return any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(tree))


def _above_packages(file: Path) -> Path:
    """Return the folder that holds the file's outermost package, or the file's own folder if it is in none."""
    folder = file.parent
    while (folder / "__init__.py").is_file() and folder.name.isidentifier():
        folder = folder.parent
    return folder


def _import_in_package(file: Path, roots: list[Path], spare_name: str) -> ModuleType:
    """Import a file by its dotted name. If it has none, or another module has that name, use `spare_name`."""
    top = _above_packages(file)
    # A folder needs no __init__.py to be a package, so the name begins at the nearest root, if there is one.
    above = [root for root in roots if top.is_relative_to(root)]
    root = max(above, key=lambda folder: len(folder.parts), default=top)
    if not all(part.isidentifier() for part in top.relative_to(root).parts):
        root = top
    _append_to_path(root)

    parts = file.with_suffix("").relative_to(root).parts
    if parts[-1] == "__init__":
        parts = parts[:-1]
    if parts and _leads_to(parts, file):
        return importlib.import_module(".".join(parts))
    return _execute_file(file, spare_name)


def _leads_to(parts: tuple[str, ...], file: Path) -> bool:
    """Return whether importing a dotted name would run this file. Only the file's own packages are imported."""
    if not all(part.isidentifier() for part in parts):
        return False
    for length in range(1, len(parts) + 1):
        try:
            spec = importlib.util.find_spec(".".join(parts[:length]))
        except ValueError:  # It is `__main__`, or another module that was made by hand.
            return False
        if spec is None:
            return False
        if length == len(parts):
            return spec.origin is not None and Path(spec.origin).resolve() == file
        if not any(file.is_relative_to(Path(folder).resolve()) for folder in spec.submodule_search_locations or ()):
            return False
    return False


def _execute_file(file: Path, name: str) -> ModuleType:
    for known in (name, "_treadle_agent"):
        if getattr(sys.modules.get(known), "__file__", None) == str(file):
            return sys.modules[known]
    if name in sys.modules or not name.isidentifier():
        name = "_treadle_agent"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader, "a .py file always has a loader"
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        # The module itself or one of its packages is missing, as opposed to something that it imports.
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise ConfigurationError(f"There is no module {name!r} here or installed.") from None
        raise _import_error(name, error) from error


@contextmanager
def _explaining_errors(source: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise _import_error(source, error) from error


def _import_error(source: str, error: BaseException) -> ConfigurationError:
    """Describe a failed import. It points at the last line of a module's body that ran, not into a library."""
    location = ""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    if frames:
        location = f" ({frames[-1].filename}, line {frames[-1].lineno})"
    cause = str(error)
    if not isinstance(error, TreadleError):
        cause = f"{type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        cause += f". Treadle installs nothing, so install what the code needs into {sys.prefix}."
    return ConfigurationError(f"Cannot import {source}{location}: {cause}")
