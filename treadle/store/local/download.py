"""Fetch conda-forge's build of PostgreSQL, for a machine that has none."""

import asyncio
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from treadle.errors import DatabaseError

logger = logging.getLogger("treadle.store")

VERSION = 18

# The programs have their prefix written into them, so they are installed in place and marked last.
_MARK = ".complete"
_SECONDS = 15 * 60


def finished(downloads: Path) -> list[Path]:
    """The program folders of the downloads that ran to their end."""
    return [mark.parent / "bin" for mark in downloads.glob(f"postgresql-*/{_MARK}")]


def fetch(downloads: Path) -> Path:
    """Download the programs, unless another process just has, and return their folder."""
    prefix = downloads / f"postgresql-{VERSION}"
    downloads.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(downloads / "download.lock"):
        if not (prefix / _MARK).exists():
            logger.info("Downloading PostgreSQL %d from conda-forge (about 40 MB, once).", VERSION)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                _run_install(prefix)
            except Exception as error:  # rattler's errors have no common root.
                raise DatabaseError(
                    f"PostgreSQL {VERSION} could not be downloaded from conda-forge "
                    f"({str(error).strip() or type(error).__name__}). Check the network and try again, "
                    f"install PostgreSQL {VERSION}, or set TREADLE_DATABASE_URL."
                ) from error
            (prefix / _MARK).touch()
    return prefix / "bin"


def _run_install(prefix: Path) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(_run_install, prefix).result()
    # On the caller's own thread where possible, so that Ctrl-C stops it.
    return asyncio.run(_install(prefix))


async def _install(prefix: Path) -> None:
    import rattler  # Large, and needed once.

    cache = prefix / ".cache"
    async with asyncio.timeout(_SECONDS):
        packages = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {VERSION}.*"],
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            packages, prefix, cache_dir=cache / "packages", execute_link_scripts=False, show_progress=False
        )
    shutil.rmtree(cache)
