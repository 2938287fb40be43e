"""The shopkeeper's commands: `python -m examples.shop --help`."""

import getpass
import io
import sys
from pathlib import Path
from typing import Annotated

import psycopg
import typer

from examples.shop import agent
from examples.shop.account import Account
from examples.shop.database import Database
from examples.shop.imports.catalogue_csv import read_catalogue, save_catalogue
from examples.shop.imports.files import BadFileError
from examples.shop.imports.prices import Mark
from examples.shop.imports.retail_json import read_retail, save_retail
from examples.shop.refund_limit import read_refund_limit
from examples.shop.sample import add_sample
from treadle import TreadleError

File = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]
Encoding = Annotated[str, typer.Option(help="Such as gb18030, which Excel writes on Chinese Windows.")]

app = typer.Typer(help="Fill the shop.", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
database = Database(agent.database_url)


@app.command()
def sample(
    user: Annotated[str, typer.Option(help="By default, the OS user.")] = "",
    web: Annotated[bool, typer.Option("--web", help="Say what to try in the web chat, and not the terminal.")] = False,
) -> None:
    """Add the sample catalogue, and make a user a sample customer with five orders."""
    user = user or getpass.getuser()
    with database.writing() as connection:
        add_sample(connection, user)
        orders = Account(connection, user).orders()
    print(f"You are the customer {user}. Your orders:")
    for order in orders:
        print(f"  {order.order_id}  {order.status}, {order.total:.2f}: {', '.join(line.name for line in order.lines)}")
    if web:
        if (limit := read_refund_limit()) is not None:
            print(f"A supervisor decides on a refund above {limit:.2f}.")
        print('Ask "Cancel my kettle order" or "我要找人工客服".')
        print("With no API key, call cancel_order or transfer_to_human from the chat's panel of tools.")
        return
    print('Ask "有哪些茶壶？" or "Cancel my kettle order". With no API key, call the tools yourself:')
    print("  /tool search_products keyword=茶壶 max_price=100")
    for order in [order for order in orders if order.status == "pending"][:1]:
        print(f"  /tool cancel_order order_id={order.order_id} reason=no longer needed")


@app.command()
def import_csv(
    file: File,
    encoding: Encoding = "utf-8-sig",
    decimal_mark: Annotated[Mark | None, typer.Option(help="Settles a price such as 1,280.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the items as read, and store nothing.")] = False,
) -> None:
    """Add or update items from a CSV file with the columns item_id, name and price."""
    sheet = read_catalogue(file, encoding=encoding, decimal_mark=decimal_mark)
    if dry_run:
        print(*(item.model_dump_json() for item in sheet.items), sep="\n")
        return
    with database.writing() as connection:
        save_catalogue(connection, sheet)
    print(f"Items imported: {len(sheet.items)}.")
    if sheet.currency:
        print(
            f"The prices in {sheet.currency} were stored as they are: the shop has one currency, and converts nothing."
        )


@app.command()
def import_json(file: File, encoding: Encoding = "utf-8-sig") -> None:
    """Add the products, users and orders of a τ²-bench retail db.json."""
    retail = read_retail(file, encoding=encoding)
    with database.writing() as connection:
        added = save_retail(connection, retail)
    print(f"Items imported: {len(retail.items)}. New customers, with their orders: {added} of {len(retail.customers)}.")


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as `treadle` does: not every locale can write Chinese
    try:
        app(prog_name="python -m examples.shop")
    except BadFileError as error:
        sys.exit(f"Nothing was imported.\n{error}")
    except (TreadleError, psycopg.OperationalError) as error:
        sys.exit(str(error))
