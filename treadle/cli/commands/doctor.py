"""`treadle doctor`, and its checks.

A check returns what it found, or raises a TreadleError that names the remedy.
"""

import os
import sys
from collections.abc import Callable
from contextlib import aclosing, redirect_stdout, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from treadle.cli import environment, output
from treadle.cli.escaping import safe
from treadle.errors import TreadleError
from treadle.masking import without_secrets
from treadle.tracing import environment as tracing_environment

if TYPE_CHECKING:
    from treadle.settings import Settings
    from treadle.store.database import Database
    from treadle.store.vectors.indexes import Index

MODEL_SECONDS = 15.0

_NAME_WIDTH = len("libraries")
_VERDICT_STYLES = {"ok": "green", "FAIL": "bold red", "skip": "dim"}


def doctor(
    agent: Annotated[
        str | None, typer.Argument(metavar="AGENT", help="An agent, a graph or a langgraph.json to check too.")
    ] = None,
) -> None:
    """Check the libraries, the settings, the key, the model, its price and the database."""
    checks = dict(CHECKS)
    if agent is not None:
        with suppress(TreadleError, OSError):  # The check of the agents reports it.
            environment.load_for(agent)
        checks = _with_agents(checks, agent)
    if os.environ.get("TREADLE_EMBEDDINGS"):
        checks["meaning"] = _check_meaning
    if _uses_webhooks():
        checks["webhooks"] = _check_webhooks
    if tracing_environment.find_endpoint():
        checks["tracing"] = _check_tracing

    # Checks that fail with the same message have one cause, which only the first of them reports.
    first_to_fail: dict[str, str] = {}
    for name, check in checks.items():
        try:
            finding = check()
        except (TreadleError, OSError) as error:
            message = str(error)
            if message in first_to_fail:
                _print_verdict("skip", name, f"Fix the {first_to_fail[message]} first.")
            else:
                first_to_fail[message] = name
                _print_verdict("FAIL", name, message)
        except Exception:
            if "libraries" not in first_to_fail.values():
                raise
            _print_verdict("skip", name, "Fix the libraries first.")
        else:
            _print_verdict("ok", name, finding)
    if first_to_fail:
        raise typer.Exit(1)


def _print_verdict(verdict: str, check_name: str, finding: str) -> None:
    line = Text()
    line.append(f"{verdict:6}", _VERDICT_STYLES[verdict])
    line.append(f"{check_name:{_NAME_WIDTH}}  ")
    indent = len(line)
    line.append(safe(without_secrets(finding)))
    output.print_wrapped(output.console(sys.stdout), line, hanging_indent=indent)


def _with_agents(checks: dict[str, Callable[[], str]], reference: str) -> dict[str, Callable[[], str]]:
    """Load the agents, and add that as a check. If they are all graphs with models of their own, drop the model's."""
    try:
        finding, uses_model, check_prices = _try_agents(reference)
    except (TreadleError, OSError) as error:
        return checks | {"agents": partial(_fail_with, error)}
    if not uses_model:
        checks = {name: check for name, check in checks.items() if name not in ("key", "model")}
    return checks | {"prices": check_prices, "agents": lambda: finding}


def _try_agents(reference: str) -> tuple[str, bool, Callable[[], str]]:
    """Load all that `treadle serve` would.

    Return what was found, whether Treadle makes any agent's model, and a check of those models' prices.
    """
    from treadle import loops
    from treadle.cli import price_check
    from treadle.cli.loading import load_agents
    from treadle.cli.serving import build_site

    notices: list[str] = []
    with redirect_stdout(sys.stderr), load_agents(reference, notices.append) as loaded:
        build_site(loaded, auth=None, worker=False)
        names = ", ".join(agent.name for agent in loaded.agents)
        uses_model = not all(agent.hosted.is_plain for agent in loaded.agents)
        database = loaded.agents[0].host.database
        if database.indexes.store and database.indexes.store_options is not None:
            notices.append(f"{loops.call(_try_index(database, database.indexes.store))}.")
        check_prices = _run_now(partial(price_check.check_agents, loaded.agents))
    return " ".join([f"Loaded {names}.", *notices]), uses_model, check_prices


def _run_now(check: Callable[[], str]) -> Callable[[], str]:
    """Run a check, and return one that repeats its verdict."""
    try:
        finding = check()
    except TreadleError as error:
        return partial(_fail_with, error)
    return lambda: finding


def _fail_with(error: Exception) -> str:
    raise error


def _check_libraries() -> str:
    from treadle.contracts.checking import find_problems

    problems = find_problems()
    if problems:
        raise TreadleError(". ".join(problems))
    return "The installed versions do what Treadle relies on"


def _check_settings() -> str:
    from treadle.settings import Limits, ServiceSettings, Settings
    from treadle.tools import tools_off

    settings = Settings()
    Limits()
    ServiceSettings()
    finding = f"Valid. TREADLE_HOME is {settings.home}"
    for name, remedy in tools_off().items():
        finding += f". {name} is off: {remedy}"
    return finding


def _check_key() -> str:
    from treadle import loops

    settings = _read_settings()
    loops.call(_try_model(settings, send_request=False))
    return f"Set for {settings.model}"


def _check_model() -> str:
    from treadle import loops
    from treadle.cli import logs

    settings = _read_settings()
    with logs.in_file(settings):
        loops.call(_try_model(settings, send_request=True))
    return f"{settings.model} answers"


def _check_prices() -> str:
    from treadle import loops
    from treadle.cli import logs, price_check
    from treadle.models.providers import ModelSource
    from treadle.pricing.prices import Prices
    from treadle.settings import Limits

    settings = _read_settings()
    prices = Prices(settings.prices_file)
    source = ModelSource(settings.model, settings)
    with logs.in_file(settings):
        try:
            return price_check.check_model(loops.call(source.get()), Limits(), prices)
        finally:
            loops.call(source.close())


def _check_database() -> str:
    from treadle import loops
    from treadle.cli.storage import open_database, public_url

    settings = _read_settings()
    with open_database(settings) as database:
        [row] = loops.call(database.fetch("SHOW server_version"))
        problem = loops.call(database.check())
    if problem:
        raise TreadleError(f"{problem} Treadle needs a primary that takes writes.")
    version = row["server_version"].split()[0]
    place = "the private server"
    if settings.database_url:
        place = public_url(settings.database_url.get_secret_value())
    return f"PostgreSQL {version} at {place}, with its tables up to date"


def _check_worker() -> str:
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.store import workers

    with open_database(_read_settings()) as database:
        found = loops.call(workers.list_timed_work(database))
    unserved = [
        f"The agent {each.agent or 'agent'!r} has timed work ({each.waiting:,} waiting, {each.overdue:,} overdue), "
        "and no worker is alive."
        for each in found
        if not each.has_worker
    ]
    if unserved:
        raise TreadleError(" ".join([*unserved, "It is done only while `treadle serve` or `treadle worker` runs."]))
    if found:
        return f"One is alive for all the timed work ({sum(each.waiting for each in found):,} waiting)"
    return (
        "No timed work is waiting. Reminders, schedules and background calls need `treadle serve` or `treadle worker`"
    )


def _check_meaning() -> str:
    from treadle import loops
    from treadle.cli.storage import open_database

    with open_database(_read_settings()) as database:
        return ". ".join(loops.call(_try_index(database, index)) for index in database.indexes)


async def _try_index(database: "Database", index: "Index") -> str:
    """Set an index up as its first use would, embed a query, and say how far the stored texts are."""
    from treadle.store.vectors import entries, spaces

    space = await spaces.ensure(database, index)
    space.literal(await index.embedder.embed_query("Does it answer?"))
    backlog = await entries.backlog(database, space.id, entries.EVERYTHING)
    if backlog.failing:
        texts = output.format_count(backlog.failing, "text")
        raise TreadleError(f"{texts} could not be embedded. {backlog.error} `treadle knowledge reindex` tries again.")
    finding = f"The {index.kind} index has {space.dimensions} dimensions from {index.model}, in pgvector"
    if backlog.waiting:
        texts = output.format_count(backlog.waiting, "text")
        finding += f", with {texts} left for a worker or `treadle knowledge reindex`"
    return finding


def _uses_webhooks() -> bool:
    return any(os.environ.get(name) for name in ("TREADLE_WEBHOOK_URL", "TREADLE_WEBHOOK_HOSTS"))


def _check_webhooks() -> str:
    """Check their settings, and how the deliveries have gone. It sends none, since people may be alerted by it."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.runs.webhooks.targets import Targets
    from treadle.settings import ServiceSettings
    from treadle.store import webhooks

    settings = ServiceSettings()
    targets = Targets(settings)
    with open_database(_read_settings()) as database:
        failing = loops.call(webhooks.list_failing(database))
    events = [delivery for delivery in failing if delivery.event != webhooks.RUN_ENDED]
    if events:
        raise TreadleError(
            f"Events are not reaching {events[-1].host}. {events[-1].last_error} "
            "Fix that, and send them again from /desk."
        )
    findings = []
    if targets.operator:
        findings.append(f"Events go to {targets.operator.host}")
    if targets.allows_run_webhooks:
        findings.append(f"Runs may name {settings.webhook_hosts}")
    if failing:
        findings.append("Some runs' webhooks keep failing, and /desk lists them")
    return ". ".join(findings)


def _check_tracing() -> str:
    from treadle.cli import logs
    from treadle.tracing import provider

    with logs.in_file(_read_settings()):
        return provider.check()


def _read_settings() -> "Settings":
    """Read every setting but the pool size. A wrong size fails the check of the settings, and no other."""
    from treadle.settings import Settings

    return Settings(pool_size=1)


async def _try_model(settings: "Settings", *, send_request: bool) -> None:
    """Build the model's client, which needs its key, and optionally wait for the start of a reply."""
    import asyncio

    from treadle.models import failures
    from treadle.models.providers import ModelSource

    source = ModelSource(settings.model, settings)
    model = await source.get()
    try:
        if send_request:
            # The first chunk proves that the model answers, however long it would go on to think.
            chunks: Any = model.astream("Reply with the one word OK.")
            async with asyncio.timeout(MODEL_SECONDS), aclosing(chunks):
                await anext(chunks)
    except Exception as error:
        raise failures.classify(error) from error
    finally:
        await source.close()


CHECKS: dict[str, Callable[[], str]] = {
    "libraries": _check_libraries,
    "settings": _check_settings,
    "key": _check_key,
    "model": _check_model,
    "prices": _check_prices,
    "database": _check_database,
    "worker": _check_worker,
}
