"""Finding the PostgreSQL programs to run, and downloading conda-forge's build on a machine that has none."""

import asyncio
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs
from filelock import FileLock

from treadle.errors import DatabaseError

logger = logging.getLogger("treadle.store")

OLDEST = 15
DOWNLOAD_VERSION = 18

_DOWNLOAD_SECONDS = 15 * 60
# The programs have their prefix written into them, so they cannot be installed elsewhere and then renamed.
# They are installed in place, and this file is created last.
_COMPLETE_MARK = ".complete"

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
    """Return the folder with `initdb` and `pg_ctl` of a major version, or None if that version cannot be had.

    With no version, this returns the newest that is installed. It downloads the programs if it has to.
    """
    downloads = _usable_download_folder(downloads)
    by_version = _by_version([*_installed(), *_finished_downloads(downloads)])
    if version is None:
        version = max(by_version, default=DOWNLOAD_VERSION)
    if version in by_version:
        return by_version[version]
    if version == DOWNLOAD_VERSION:
        return _download(downloads)
    return None


def find_programs_with_pgvector(downloads: Path, version: int | None) -> Path:
    """Return such a folder whose server has pgvector. If none has, download that same major version with it."""
    downloads = _usable_download_folder(downloads)
    by_version = _by_version([each for each in (*_installed(), *_finished_downloads(downloads)) if _has_pgvector(each)])
    if version is None:
        version = max(by_version, default=DOWNLOAD_VERSION)
    return by_version.get(version) or _download(downloads, version, with_pgvector=True)


def _by_version(folders: list[Path]) -> dict[int, Path]:
    """Return the first usable folder of each major version."""
    by_version: dict[int, Path] = {}
    for folder in dict.fromkeys(folders):
        major = _major_version(folder)
        if major is not None and major >= OLDEST:
            by_version.setdefault(major, folder)
    return by_version


def _has_pgvector(folder: Path) -> bool:
    try:
        answer = subprocess.run([folder / "pg_config", "--sharedir"], capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return Path(os.fsdecode(answer.stdout.strip()), "extension", "vector.control").exists()


def _installed() -> Iterator[Path]:
    """Yield the folders that have `pg_ctl`: first those on PATH, and then those of the usual packages."""
    folders = [Path(folder) for folder in os.get_exec_path() if Path(folder).is_absolute()]
    folders += [folder for pattern in _USUAL_FOLDERS for folder in Path("/").glob(pattern)]
    for folder in folders:
        if os.access(folder / "pg_ctl", os.X_OK):
            yield (folder / "pg_ctl").resolve().parent


def _major_version(folder: Path) -> int | None:
    """Return the version of the folder's server, or None if none runs. Client packages ship `pg_ctl` without one."""
    if not _survives_shell(folder) or not os.access(folder / "initdb", os.X_OK):
        return None
    try:
        answer = subprocess.run([folder / "postgres", "--version"], capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = re.search(rb"\(PostgreSQL\) (\d+)", answer.stdout)
    if match is None:
        return None
    return int(match[1])


def _usable_download_folder(downloads: Path) -> Path:
    """Return a folder from which downloaded programs can run: the given one, or else the user's cache."""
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


def _finished_downloads(downloads: Path) -> list[Path]:
    """Return the program folders of the downloads that ran to their end."""
    return [mark.parent / "bin" for mark in downloads.glob(f"postgresql-*/{_COMPLETE_MARK}")]


def _download(downloads: Path, version: int = DOWNLOAD_VERSION, *, with_pgvector: bool = False) -> Path:
    """Download the programs, unless another process just has, and return their folder."""
    prefix = downloads / f"postgresql-{version}"
    packages = [f"postgresql {version}.*"]
    name = f"PostgreSQL {version}"
    if with_pgvector:  # It has a folder of its own, since a server may be running from the other.
        prefix = downloads / f"postgresql-{version}-pgvector"
        packages.append("pgvector >=0.5")
        name += " with pgvector"
    downloads.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(downloads / "download.lock"):
        if not (prefix / _COMPLETE_MARK).exists():
            logger.info("Downloading %s from conda-forge (about 40 MB, once).", name)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                _run_install(prefix, packages)
            except Exception as error:  # rattler's errors have no common base class.
                raise DatabaseError(
                    f"{name} could not be downloaded from conda-forge "
                    f"({str(error).strip() or type(error).__name__}). Check the network and try again, "
                    f"install {name}, or set TREADLE_DATABASE_URL."
                ) from error
            (prefix / _COMPLETE_MARK).touch()
    return prefix / "bin"


def _run_install(prefix: Path, packages: list[str]) -> None:
    """Run the installation on the caller's own thread where possible, so that Ctrl-C stops it."""
    if _has_running_loop():
        with ThreadPoolExecutor(1) as thread:
            thread.submit(_run_install, prefix, packages).result()
    else:
        asyncio.run(_install(prefix, packages))


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def _install(prefix: Path, packages: list[str]) -> None:
    import rattler  # It is large, and only a download needs it.

    cache = prefix / ".cache"
    async with asyncio.timeout(_DOWNLOAD_SECONDS):
        solved = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            solved, prefix, cache_dir=cache / "packages", execute_link_scripts=False, show_progress=False
        )
    shutil.rmtree(cache)
