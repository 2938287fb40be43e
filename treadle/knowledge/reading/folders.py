"""Find the files that a list of files and folders stands for."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from treadle.errors import InvalidInputError
from treadle.knowledge import limits
from treadle.knowledge.reading.formats import BY_SUFFIX

# Hidden files, Word's lock files, and what archivers and package managers leave behind.
_IGNORED_PREFIXES = (".", "~$")
_IGNORED_FOLDERS = ("__MACOSX", "__pycache__", "node_modules")


@dataclass
class FoundFiles:
    """The files to add, and the paths that were left out."""

    files: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    """Links, and files of other types."""
    unreadable: list[OSError] = field(default_factory=list)
    """Folders that could not be listed."""


def find(paths: Iterable[Path]) -> FoundFiles:
    """Return the given files, whatever their type, and the readable files under the given folders.

    The paths are made absolute, so that a file has the same name from any working folder.
    """
    found = FoundFiles()
    for path in map(_absolute, paths):
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a path that may not be read
            _walk(path, found)
        else:
            found.files.append(path)
    found.files = list(dict.fromkeys(found.files))
    return found


def sources_at(name: str, sources: list[str]) -> list[str]:
    """Return the source with exactly that name, or else the sources at or under that path."""
    if name in sources:
        return [name]
    path = _absolute(Path(name))
    return [source for source in sources if name and Path(source).is_relative_to(path)]


def load(path: Path) -> bytes:
    """Read a file. Of one that is too large, read just enough to show that it is."""
    if path.exists() and not path.is_file():
        raise InvalidInputError("It is not a regular file.")
    with path.open("rb") as file:
        return file.read(limits.FILE_BYTES + 1)


def _absolute(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _walk(top: Path, found: FoundFiles) -> None:
    """Add the files under a folder to `found`. Links are skipped, since one could publish a file from outside it."""
    for folder, subfolders, files in os.walk(top, onerror=found.unreadable.append):
        # The list is changed in place, so that os.walk does not enter the ignored folders.
        subfolders[:] = sorted(name for name in subfolders if not _is_ignored_folder(name))
        for name in subfolders:
            path = Path(folder, name)
            if path.is_symlink():
                found.skipped.append(path)
        for name in sorted(files):
            if name.startswith(_IGNORED_PREFIXES):
                continue
            path = Path(folder, name)
            if path.suffix.lower() in BY_SUFFIX and not os.path.islink(path):  # noqa: PTH114
                found.files.append(path)
            else:
                found.skipped.append(path)


def _is_ignored_folder(name: str) -> bool:
    return name.startswith(_IGNORED_PREFIXES) or name in _IGNORED_FOLDERS
