"""`treadle threads import`, which copies threads and Store items from LangGraph's own PostgreSQL tables."""

import re
import sys
import time
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import output
from treadle.cli.escaping import as_json, one_line
from treadle.errors import InvalidInputError

if TYPE_CHECKING:
    from rich.progress import Progress

    from treadle.cli.project.file import ProjectFile
    from treadle.store.importing.importer import Kind, Outcome
    from treadle.store.importing.plan import Plan

_SECONDS_BETWEEN_NOTES = 10


def _text_option(name: str, metavar: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(name, metavar=metavar, help=text)
    return option


def import_threads(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(metavar="URL", help="The database to read. PGPASSWORD may hold its password.")
    ],
    graph: Annotated[
        str | None,
        _text_option("--graph", "NAME", "The graph that gets the threads. Without it, only items are copied."),
    ] = None,
    where: Annotated[
        list[str] | None, _text_option("--where", "KEY=VALUE", "Only the threads with this metadata. Repeatable.")
    ] = None,
    user_key: Annotated[
        str | None, _text_option("--user-key", "KEY", "The key of a thread's metadata that names its user.")
    ] = None,
    user_namespace: Annotated[
        list[str] | None,
        _text_option("--user-namespace", "PATTERN", "Where an item's namespace names its user: 'memories.{user}'."),
    ] = None,
    user_function: Annotated[
        str | None, _text_option("--user-function", "FILE.py:NAME", "A function from a thread or an item to its user.")
    ] = None,
    user: Annotated[str | None, _text_option("--user", "USER", "The user of all for which no other is found.")] = None,
    metadata: Annotated[
        list[str] | None,
        _text_option("--metadata", "KEY=VALUE", "Metadata for each thread, as in 'owner={user}'. Repeatable."),
    ] = None,
    shared: Annotated[
        list[str] | None, _text_option("--shared", "NAMESPACE", "Items that all users share, as in 'docs.faq'.")
    ] = None,
    schema: Annotated[str | None, _text_option("--schema", "NAME", "The schema of the source's tables.")] = None,
    restore_deleted: Annotated[
        bool, typer.Option("--restore-deleted", help="Copy again what was deleted or erased in Treadle.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and copy nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each thread and item.")] = False,
) -> None:
    """Copy threads and Store items from LangGraph's PostgreSQL saver and Store. It can be run again."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    from treadle import loops
    from treadle.agent import NAME_PATTERN
    from treadle.cli.loading import load_function
    from treadle.cli.storage import open_database
    from treadle.settings import ServiceSettings
    from treadle.state.values import check_id
    from treadle.store.importing.importer import run_import
    from treadle.store.importing.plan import Plan
    from treadle.store.shared_items import check_namespaces

    if graph is not None and not re.fullmatch(NAME_PATTERN, graph):
        raise InvalidInputError(f"{graph!r} cannot name a graph. Give --graph the name under which it is served.")
    if user is not None:
        check_id("user id", user)
    function = None
    if user_function is not None:
        function = load_function(user_function)
    plan = Plan(
        graph=graph,
        where=_parse_pairs("--where", where),
        metadata=_parse_pairs("--metadata", metadata),
        user_function=function,
        user_key=user_key,
        user_namespaces=[tuple(pattern.split(".")) for pattern in user_namespace or ()],
        user=user,
        shared_namespaces=check_namespaces(namespace.split(".") for namespace in shared or ()),
        thread_ttl=ServiceSettings().new_thread_ttl,
        restores_deleted=restore_deleted,
        is_dry_run=dry_run,
    )
    if graph and not (user_key or function or user):
        raise InvalidInputError("Say whose each thread is, with --user-key, --user-function or --user.")
    if not graph and (user_key or where or metadata or not plan.copies_items):
        raise InvalidInputError("Name the threads' graph with --graph. To copy only items, give --user-namespace.")
    if context.obj:
        plan = _fit_to_project(plan, context.obj)
    if graph and plan.thread_ttl:
        minutes = plan.thread_ttl.idle.total_seconds() / 60
        output.print_note(
            f"Each new copy has a time to live of {minutes:,.10g} minutes, from its original's last step."
        )

    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    screen = output.console(sys.stderr)
    progress = Progress(*columns, console=screen, disable=not screen.is_terminal, redirect_stdout=sys.stdout.isatty())
    report = _Report(progress, prints_json=as_json)
    try:
        with open_database() as database, progress:
            loops.call(run_import(database, source, schema, plan, report))
    finally:
        report.summarise(is_dry_run=dry_run)
    if not graph:
        output.print_note("Threads were left out. To copy them, give --graph.")
    if not plan.copies_items:
        output.print_note("Store items were left out. To copy them, give --user-namespace or --shared.")


def _fit_to_project(plan: "Plan", project: "ProjectFile") -> "Plan":
    """Return the plan with the time to live and the shared namespaces that the project is served with."""
    from treadle.settings import ServiceSettings
    from treadle.store.shared_items import check_namespaces

    if plan.graph:
        project.check_has_graph(plan.graph)
        if project.keys.auth.path and not plan.metadata:
            hint = "If your Auth filters threads by metadata, it hides these until you give it, as in"
            output.print_note(f"{hint} --metadata 'owner={{user}}'.", "yellow")
    shared = plan.shared_namespaces
    if plan.copies_items:
        shared = check_namespaces([*shared, *project.keys.treadle.shared_namespaces])
    settings = ServiceSettings().with_ttls(project.keys.checkpointer.ttl.given_keys(), None)
    return replace(plan, shared_namespaces=shared, thread_ttl=settings.new_thread_ttl)


def _parse_pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in given or ():
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise InvalidInputError(f"Write {option} as KEY=VALUE, not {text!r}.")
        pairs[key] = value
    return pairs


def _fits_in_a_url(thread_id: str) -> bool:
    return "/" not in thread_id and bool(thread_id.strip("."))


class _Report:
    """Prints each skip as it comes, on stdout. Progress is a bar on a terminal, and an occasional note in a log."""

    def __init__(self, progress: "Progress", *, prints_json: bool) -> None:
        self._progress = progress
        self._prints_json = prints_json
        self._counts: dict[str, Counter[str]] = {}
        self._noted_at = time.monotonic()

    def begin(self, kind: "Kind", total: int) -> None:
        self._counts[kind] = Counter()
        self._progress.add_task(f"{kind.capitalize()}s", total=total)

    def report(self, outcome: "Outcome") -> None:
        self._counts[outcome.kind][outcome.result] += 1
        task = self._progress.tasks[-1]
        self._progress.advance(task.id)
        if self._prints_json:
            output.write(as_json(vars(outcome)))
        elif outcome.result == "skipped":
            output.write(one_line(f"Skipped {outcome.kind} {outcome.name}: {outcome.reason.removesuffix('.')}."))
        if outcome.kind == "thread" and outcome.result == "copied" and not _fits_in_a_url(outcome.name):
            note = f"Thread {outcome.name}: no URL can hold this id, so only the library and the terminal can open it."
            output.print_note(one_line(note), "yellow")
        if self._progress.disable and time.monotonic() - self._noted_at > _SECONDS_BETWEEN_NOTES:
            self._noted_at = time.monotonic()
            output.print_note(f"{task.description}: {task.completed:,.0f} of {task.total:,.0f}")

    def summarise(self, *, is_dry_run: bool) -> None:
        copied = "copied"
        if is_dry_run:
            copied = "would be copied"
        for kind, counts in self._counts.items():
            output.print_note(
                f"{kind.capitalize()}s: {counts['copied']:,} {copied}, {counts['unchanged']:,} unchanged, "
                f"{counts['skipped']:,} skipped."
            )
