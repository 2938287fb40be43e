"""`treadle keys`, which creates, lists and revokes API keys."""

from typing import Annotated

import typer

from treadle.cli import output
from treadle.cli.options import JsonOption, PermissionOption

app = typer.Typer(name="keys", no_args_is_help=True, help="Create, list and revoke API keys.")


@app.command()
def create(
    user: Annotated[str, typer.Argument(metavar="USER", help="Whose key it is.")],
    permission: PermissionOption = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The user's, such as Asia/Shanghai.")] = "UTC",
) -> None:
    """Print a new key. It is stored hashed, so it cannot be shown again."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.state.context import Context
    from treadle.store import keys

    caller = Context(user, permissions=permission or (), timezone=timezone)
    with open_database() as database:
        output.write(loops.call(keys.create(database, caller)))


@app.command("list")
def list_keys(
    user: Annotated[str | None, typer.Option("--user", metavar="USER", help="Only this user's.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List keys by their ids, which are no secret."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.state.values import clean, to_json
    from treadle.store import keys

    with open_database() as database:
        found = loops.call(keys.of_user(database, clean(user)))
    if as_json:
        output.write_json(to_json(found))
        return
    rows = []
    for key in found:
        created = output.local_time(key.created_at)
        revoked = output.local_time(key.revoked_at)
        rows.append((key.id, key.user_id, created, revoked, ", ".join(key.permissions)))
    output.print_table(["ID", "USER", "CREATED", "REVOKED", "PERMISSIONS"], rows, empty="There are no keys yet.")


@app.command()
def revoke(key: Annotated[str, typer.Argument(metavar="ID", help="The key's id, or the key itself.")]) -> None:
    """Refuse a key from now on."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.store import keys

    with open_database() as database:
        revoked = loops.call(keys.revoke(database, key))
    output.print_line(f"Revoked {revoked.id}, of {revoked.user_id}.")
