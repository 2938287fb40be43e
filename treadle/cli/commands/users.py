"""`treadle users`, which lists users, and exports or erases one user's data."""

import sys
from typing import Annotated

import typer

from treadle.cli import output
from treadle.cli.options import JsonOption, YesOption, confirm, pass_to_subcommand
from treadle.errors import InvalidInputError

app = typer.Typer(name="users")

UserArgument = Annotated[str, typer.Argument(metavar="USER", help="The user's id.")]


@app.callback(invoke_without_command=True)
def _users(context: typer.Context, as_json: JsonOption = False) -> None:
    """List users; export or erase all that is stored of one."""
    pass_to_subcommand(context, as_json=as_json)
    if context.invoked_subcommand is None:
        list_users(as_json)


@app.command("list")
def list_users(as_json: JsonOption = False) -> None:
    """List everyone of whom something is stored."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.state.money import Cost
    from treadle.state.values import to_json
    from treadle.store import usage, users

    with open_database() as database:
        found = loops.call(users.everyone(database))
        costs = {user.id: Cost(currency=database.prices.currency) for user in found}
        for total in loops.call(usage.totals(database, ["user_id"])):
            costs[str(total.user_id)] = total.cost
    if as_json:
        output.write_json([to_json(user) | {"cost": costs[user.id].to_dict()} for user in found])
    else:
        rows = [
            (user.id, user.threads, user.tokens, costs[user.id], output.local_time(user.last_seen)) for user in found
        ]
        output.print_table(["USER", "THREADS", "TOKENS", "COST", "LAST SEEN"], rows, empty="There are no users yet.")


@app.command()
def export(user: UserArgument) -> None:
    """Print all that is stored of a user, as JSON."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.store import users

    with open_database() as database:
        output.write_json(loops.call(users.export(database, user)))


@app.command()
def erase(user: UserArgument, yes: YesOption = False) -> None:
    """Erase all that is stored of a user, the audit too."""
    if not yes:
        if not sys.stdin.isatty():
            raise InvalidInputError("Erasing a user cannot be undone, so it needs --yes when there is no one to ask.")
        confirm(f"Erase every thread, preference and audit entry of {user}? This cannot be undone.")

    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.store import users

    with open_database() as database:
        loops.call(users.erase(database, user))
        acts = loops.call(users.list_acts_for_others(database, user))
    output.print_line(f"Erased {user}.")
    if acts:
        output.print_line("Their id stays in other users' audit, on what they decided or did as staff.")
