"""Choose the PostgreSQL programs to run."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from treadle.errors import DatabaseError
from treadle.store.local import download

OLDEST = 15

_USUAL_FOLDERS = (
    "usr/lib/postgresql/*/bin",  # Debian, Ubuntu
    "usr/pgsql-*/bin",  # Red Hat
    "usr/lib/postgresql*/bin",  # SUSE
    "usr/libexec/postgresql*",  # Alpine
    "usr/local/pgsql/bin",  # built from source
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)
_LONGEST_PREFIX = 200  # Conda writes the prefix into the programs, in a field of limited size.


def find_programs(downloads: Path, version: int | None) -> Path | None:
    """The folder with `initdb` and `pg_ctl` of a major version, or for None, of the newest at hand."""
    downloads = _usable(downloads)
    found: dict[int, Path] = {}
    for folder in dict.fromkeys((*_installed(), *download.finished(downloads))):
        if (major := _major_version(folder)) and major >= OLDEST:
            found.setdefault(major, folder)
    wanted = max(found, default=download.VERSION) if version is None else version
    if wanted in found:
        return found[wanted]
    return download.fetch(downloads) if wanted == download.VERSION else None


def _installed() -> Iterator[Path]:
    folders = [Path(folder) for folder in os.get_exec_path() if Path(folder).is_absolute()]
    folders += [folder for pattern in _USUAL_FOLDERS for folder in Path("/").glob(pattern)]
    for folder in folders:
        if os.access(folder / "pg_ctl", os.X_OK):
            yield (folder / "pg_ctl").resolve().parent


def _major_version(folder: Path) -> int | None:
    """None unless the folder holds a server that runs. Client packages ship `pg_ctl` without one."""
    if not (_survives_shell(folder) and os.access(folder / "initdb", os.X_OK)):
        return None
    try:
        answer = subprocess.run([folder / "postgres", "--version"], capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = re.search(rb"\(PostgreSQL\) (\d+)", answer.stdout)
    return int(match[1]) if match else None


def _usable(downloads: Path) -> Path:
    """Where downloaded programs can run from: the given folder, or else the user's cache."""
    for folder in (downloads.resolve(), platformdirs.user_cache_path("treadle").resolve() / "programs"):
        if _survives_shell(folder) and len(bytes(folder)) <= _LONGEST_PREFIX:
            return folder
    raise DatabaseError(
        f"PostgreSQL's programs cannot run from {downloads}. "
        'Set TREADLE_HOME to a shorter path without any of " $ ` \\.'
    )


def _survives_shell(folder: Path) -> bool:
    # initdb and pg_ctl run `postgres` through a shell, with its path in double quotes and unescaped.
    return str(folder).isprintable() and not re.search(r'["$`\\]', str(folder))
