"""What the doctor checks. A check returns what it found, or raises a TreadleError that names the remedy."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from treadle import loops
from treadle.cli import logs
from treadle.cli.storage import open_database, public_url
from treadle.graph.model import failures
from treadle.graph.model.providers import ModelSource
from treadle.settings import Limits, Settings
from treadle.tools.services import tools_off

MODEL_SECONDS = 15.0


def _settings() -> str:
    settings = Settings()
    Limits()
    off = "".join(f". {name} is off: {remedy}" for name, remedy in tools_off().items())
    return f"Valid. TREADLE_HOME is {settings.home}{off}"


def _key() -> str:
    settings = _needed_settings()
    loops.call(_try_model(settings, request=False))
    return f"Set for {settings.model}"


def _model() -> str:
    settings = _needed_settings()
    with logs.in_file(settings):
        loops.call(_try_model(settings, request=True))
    return f"{settings.model} answers"


def _database() -> str:
    settings = _needed_settings()
    with open_database(settings) as database:
        [row] = loops.call(database.fetch("SHOW server_version"))
    place = public_url(settings.database_url.get_secret_value()) if settings.database_url else "the private server"
    return f"PostgreSQL {row['server_version'].split()[0]} at {place}, with its tables up to date"


def _needed_settings() -> Settings:
    """A wrong pool size is the first check's to report, and need not stop the others."""
    return Settings(pool_size=1)


async def _try_model(settings: Settings, *, request: bool) -> None:
    source = ModelSource(settings.model, settings)
    model = await source.get()
    try:
        if request:
            # The first piece is proof enough, however long the model would go on to think.
            pieces: Any = model.astream("Reply with the one word OK.")
            async with asyncio.timeout(MODEL_SECONDS), aclosing(pieces):
                await anext(pieces)
    except Exception as error:
        raise failures.classify(error) from error
    finally:
        await source.close()


CHECKS: dict[str, Callable[[], str]] = {"settings": _settings, "key": _key, "model": _model, "database": _database}
