"""`treadle knowledge`, which manages the documents that the agent can search."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import output
from treadle.cli.escaping import one_line
from treadle.cli.options import JsonOption, pass_to_subcommand
from treadle.errors import ConfigurationError, EmbeddingError, InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from rich.progress import Progress

    from treadle.knowledge.documents import Document
    from treadle.store.database import Database

app = typer.Typer(name="knowledge")

OwnerOption = Annotated[
    str | None, typer.Option("--user", metavar="USER", help="Whose documents. By default, those shared with all users.")
]

_SKIPPED_NAMED = 5
_KINDS = {"knowledge": "Documents and memories", "store": "The Store's items"}


@app.callback(invoke_without_command=True)
def _knowledge(context: typer.Context, user: OwnerOption = None, as_json: JsonOption = False) -> None:
    """Add, list and remove the documents that the agent can search."""
    pass_to_subcommand(context, user=user, as_json=as_json)
    if context.invoked_subcommand is None:
        list_documents(user, as_json)


@app.command()
def add(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files and folders.")], user: OwnerOption = None
) -> None:
    """Add text, Markdown, HTML, PDF, Word, Excel, PowerPoint and CSV files. Adding one again replaces it."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.knowledge import documents
    from treadle.knowledge.reading import folders
    from treadle.state.context import Context

    # An unset shell variable gives an empty path, which would otherwise share the whole working folder.
    if not all(paths):
        raise InvalidInputError("A path is empty.")
    owner = None
    if user is not None:
        owner = Context(user).user_id
    found = folders.find(map(Path, paths))
    _note_skipped(found.skipped)
    for unreadable in found.unreadable:
        _note_failure(unreadable.filename, unreadable)
    if not found.files:
        raise NotFoundError("There is no text, Markdown, HTML, PDF, Word, Excel, PowerPoint or CSV file to add.")

    added = []
    with open_database() as database:
        # Connect first, so that a database error is not reported as the failure of each file.
        loops.call(database.fetch("SELECT 1"))
        database.indexes.embeds_later = True  # All the files are stored first, and so can be found by their words.
        with _progress() as progress:
            for path in progress.track(found.files):
                try:
                    content = folders.load(path)
                    added.append(loops.call(documents.add(database, str(path), content, owner=owner)))
                    _note_unread(added[-1])
                except (InvalidInputError, ConfigurationError, OSError) as error:
                    _note_failure(path, error)
        passages = output.format_count(sum(document.passages for document in added), "passage")
        files = output.format_count(len(added), "file")
        output.print_line(f"Added {files} ({passages}) for {owner or 'all users'}.")
        if added:
            _embed_documents(database, owner)
    failed = len(found.files) - len(added) + len(found.unreadable)
    if failed:
        raise InvalidInputError(f"{output.format_count(failed, 'path')} could not be added.")


@app.command("list")
def list_documents(user: OwnerOption = None, as_json: JsonOption = False) -> None:
    """List the shared documents, or one user's."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.knowledge import documents
    from treadle.state.values import to_json

    with open_database() as database:
        found = loops.call(documents.of_owner(database, user))
    if as_json:
        output.write_json(to_json(found))
    else:
        rows = [(output.local_time(each.added_at), _describe_passages(each), each.source) for each in found]
        output.print_table(["ADDED", "PASSAGES", "SOURCE"], rows, empty=f"There are no {_describe_documents(user)}.")
        for document in found:
            _note_unread(document)


@app.command()
def remove(
    names: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders, or sources as listed.")],
    user: OwnerOption = None,
) -> None:
    """Remove documents from the search. The files themselves are left alone, and need not exist."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.knowledge import documents
    from treadle.knowledge.reading.folders import sources_at

    with open_database() as database:
        sources = [document.source for document in loops.call(documents.of_owner(database, user))]
        matched = {name: sources_at(name, sources) for name in names}
        to_remove = sorted({source for found in matched.values() for source in found})
        for source in to_remove:
            loops.call(documents.remove(database, source, owner=user))
    output.print_line(f"Removed {output.format_count(len(to_remove), 'document')}.")
    unknown = [repr(name) for name, found in matched.items() if not found]
    if unknown:
        raise NotFoundError(
            f"Not among the {_describe_documents(user)}: {', '.join(unknown)}. See `treadle knowledge list`."
        )


@app.command()
def reindex(
    project: Annotated[
        str | None, typer.Argument(metavar="AGENT", help="An agent or a langgraph.json that has a store index.")
    ] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Then delete the vectors of every other model.")] = False,
    restart: Annotated[bool, typer.Option("--restart", help="First delete the vectors of this model.")] = False,
) -> None:
    """Embed all documents, memories and Store items that lack their vectors. It resumes where it stopped."""
    from treadle.cli import environment

    environment.load_for(project)

    from treadle.cli.loading import open_agents
    from treadle.cli.storage import open_database

    if project is None:
        with open_database() as database:
            _reindex(database, prune=prune, restart=restart)
    else:
        with open_agents(project) as loaded:
            _reindex(loaded.agents[0].host.database, prune=prune, restart=restart)


def _reindex(database: "Database", *, prune: bool, restart: bool) -> None:
    from treadle import loops
    from treadle.cli.embedding import embed_waiting
    from treadle.store.vectors import entries, spaces
    from treadle.store.vectors.embedder import RefusedTextError

    own = {index.digest for index in database.indexes}
    if not own and not prune:
        raise ConfigurationError("There is no embedding model. Set TREADLE_EMBEDDINGS to one, as provider:model.")
    known = loops.call(spaces.list_all(database))
    if restart:
        loops.call(spaces.drop(database, [space for space in known if space.digest in own]))
    refusals = []
    for index in database.indexes:
        try:
            count = output.format_count(embed_waiting(database, index, entries.EVERYTHING), "text")
        except RefusedTextError as error:
            refusals.append(f"{_KINDS[index.kind]}: {error}")
        else:
            output.print_line(one_line(f"Embedded {count} with {index.model}. {_KINDS[index.kind]} are up to date."))
    if refusals:
        raise EmbeddingError("\n".join(refusals))

    others = [space for space in known if space.digest not in own]
    names = one_line(", ".join(f"{space.model} ({space.kind})" for space in others))
    if prune:
        loops.call(spaces.drop(database, others))
        output.print_line(f"Deleted the vectors of {names or 'no other model'}.")
    elif others:
        output.print_note(f"There are also vectors of {names}. Once no process uses those, delete them with --prune.")


def _embed_documents(database: "Database", owner: str | None) -> None:
    from treadle.cli.embedding import embed_waiting
    from treadle.state.context import SHARED
    from treadle.store.vectors import entries

    if database.indexes.knowledge is None:
        return
    try:
        embed_waiting(database, database.indexes.knowledge, entries.of_documents(owner or SHARED))
    except EmbeddingError as error:
        raise EmbeddingError(
            f"{error}\nThe files can be found by their words. `treadle knowledge reindex` embeds the rest."
        ) from None


def _describe_passages(document: "Document") -> str | int:
    if document.embedded in (None, document.passages):
        return document.passages
    return f"{document.passages} ({document.embedded} embedded)"


def _progress() -> "Progress":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    return Progress(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), console=output.console(sys.stderr))


def _note_skipped(paths: list[Path]) -> None:
    if not paths:
        return
    names = ", ".join(one_line(path.name) for path in paths[:_SKIPPED_NAMED])
    if len(paths) > _SKIPPED_NAMED:
        names += f" and {len(paths) - _SKIPPED_NAMED:,} more"
    output.print_note(f"Skipped, as links or files of other types: {names}.")


def _note_unread(document: "Document") -> None:
    from treadle.knowledge.reading.unread import describe

    if document.unread:
        output.print_note(one_line(f"{document.source}: Not read: {describe(document.unread)}."), "yellow")


def _note_failure(path: Path | str, error: Exception) -> None:
    reason = str(error)
    if isinstance(error, OSError):
        reason = f"{error.strerror}."
    output.print_note(one_line(f"{path}: {reason}"), "red")


def _describe_documents(user: str | None) -> str:
    if user is None:
        return "shared documents"
    return f"documents of {user}"
