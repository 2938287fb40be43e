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
class Found:
    files: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    """Links, and files of other types."""
    unreadable: list[OSError] = field(default_factory=list)
    """Folders that could not be listed."""


def find(paths: Iterable[Path]) -> Found:
    """A path that is named is always tried. Paths are absolute, so a file has one name from anywhere."""
    found = Found()
    for path in map(_absolute, paths):
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a path that may not be read
            _walk(path, found)
        else:
            found.files.append(path)
    found.files = list(dict.fromkeys(found.files))
    return found


def sources_at(name: str, sources: list[str]) -> list[str]:
    """The source of exactly that name, or else those at or under that path."""
    if name in sources:
        return [name]
    path = _absolute(Path(name))
    return [source for source in sources if name and Path(source).is_relative_to(path)]


def load(path: Path) -> bytes:
    """Enough of the file to use it, or to see that it is too large."""
    if path.exists() and not path.is_file():
        raise InvalidInputError("It is not a regular file.")
    with path.open("rb") as file:
        return file.read(limits.FILE_BYTES + 1)


def _absolute(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _walk(top: Path, found: Found) -> None:
    for folder, folders, files in os.walk(top, onerror=found.unreadable.append):
        folders[:] = sorted(n for n in folders if not n.startswith(_IGNORED_PREFIXES) and n not in _IGNORED_FOLDERS)
        found.skipped += [path for name in folders if (path := Path(folder, name)).is_symlink()]
        for path in (Path(folder, name) for name in sorted(files) if not name.startswith(_IGNORED_PREFIXES)):
            # A link could publish a file from outside the folder.
            wanted = path.suffix.lower() in BY_SUFFIX and not os.path.islink(path)  # noqa: PTH114
            (found.files if wanted else found.skipped).append(path)
