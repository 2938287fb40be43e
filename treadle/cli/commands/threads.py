"""`treadle threads`, which lists, shows, exports and deletes a user's threads, and imports LangGraph's."""

from typing import Annotated, Any

import typer

from treadle.cli import output
from treadle.cli.commands.rehearsal import save_as_case
from treadle.cli.commands.thread_import import import_threads
from treadle.cli.options import JsonOption, UserOption, YesOption, confirm, pass_to_subcommand, user_or_default

app = typer.Typer(name="threads")

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The thread's id.")]


@app.callback(invoke_without_command=True)
def _threads(context: typer.Context, user: UserOption = None, as_json: JsonOption = False) -> None:
    """List, show, export, delete and import threads, and save one as a case."""
    pass_to_subcommand(context, user=user, as_json=as_json)
    if context.invoked_subcommand is None:
        list_threads(user, as_json)


@app.command("list")
def list_threads(user: UserOption = None, as_json: JsonOption = False) -> None:
    """List the threads, the most recently used first."""
    from treadle import loops
    from treadle.cli.display.transcript import show_threads
    from treadle.cli.storage import open_database
    from treadle.state.values import to_json
    from treadle.store import threads

    user = user_or_default(user)
    with open_database() as database:
        found = loops.call(threads.of_user(database, user, None))
    if as_json:
        output.write_json(to_json(found))
    else:
        show_threads(found, user)


@app.command()
def show(thread_id: IdArgument, user: UserOption = None, as_json: JsonOption = False) -> None:
    """Print a thread's transcript."""
    from langchain_core.messages import messages_from_dict

    from treadle.cli.display.transcript import show_messages

    messages = _export_thread(thread_id, user)["messages"]
    if as_json:
        output.write_json(messages)
    else:
        show_messages(messages_from_dict([{"type": message["type"], "data": message} for message in messages]))


@app.command()
def export(thread_id: IdArgument, user: UserOption = None) -> None:
    """Print all that is stored of a thread, as JSON."""
    output.write_json(_export_thread(thread_id, user))


@app.command()
def delete(thread_id: IdArgument, user: UserOption = None, yes: YesOption = False) -> None:
    """Delete a thread. The audit of its effects stays."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.state.values import check_id
    from treadle.store import threads

    user = user_or_default(user)
    with open_database() as database:
        thread = loops.call(threads.get(database, check_id("thread id", thread_id), user))
        if not yes:
            confirm(f"Delete thread {thread.id} ({thread.title or 'no title'})?")
        loops.call(threads.delete(database, [thread.id], user))
    output.print_line(f"Deleted thread {thread.id}.")


app.command("case")(save_as_case)
app.command("import")(import_threads)


def _export_thread(thread_id: str, user: str | None) -> dict[str, Any]:
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.state.values import check_id
    from treadle.store import threads
    from treadle.store.export import export_thread

    with open_database() as database:
        thread = loops.call(threads.get(database, check_id("thread id", thread_id), user_or_default(user)))
        return loops.call(export_thread(database, thread))
