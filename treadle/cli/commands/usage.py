"""`treadle usage`, which shows the tokens that were spent, and what they cost."""

import enum
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import output
from treadle.cli.options import JsonOption
from treadle.errors import InvalidInputError

if TYPE_CHECKING:
    from treadle.store.usage import Column, Total

_DAYS = 30


class Grouping(enum.StrEnum):
    DAY = "day"
    AGENT = "agent"
    MODEL = "model"
    USER = "user"


_COLUMNS: "dict[Grouping, Column]" = {
    Grouping.DAY: "day",
    Grouping.AGENT: "agent",
    Grouping.MODEL: "model",
    Grouping.USER: "user_id",
}


def usage(
    by: Annotated[
        list[Grouping] | None,
        typer.Option(metavar="COLUMN", help="day, agent, model or user. Repeatable. By default, day."),
    ] = None,
    since: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], metavar="DAY", help=f"The first UTC day. By default, {_DAYS} days are shown."
        ),
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DAY", help="The last UTC day. By default, today.")
    ] = None,
    user: Annotated[str | None, typer.Option("--user", metavar="USER", help="Only this user's.")] = None,
    agent: Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent's.")] = None,
    currency: Annotated[
        str | None, typer.Option(metavar="CODE", help="Show what was priced in this currency. Nothing is converted.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show tokens and their cost, by day, agent, model or user."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.state.values import check_id
    from treadle.store import usage

    first, last = _period(since, until)
    columns = [_COLUMNS[each] for each in dict.fromkeys(by or [Grouping.DAY])]
    for kind, given in (("user id", user), ("agent's name", agent), ("currency", currency)):
        if given is not None:
            check_id(kind, given)
    with open_database() as database:
        currency = (currency or database.prices.currency).upper()
        totals = loops.call(
            usage.totals(database, columns, since=first, until=last, user_id=user, agent=agent, currency=currency)
        )
        currencies = loops.call(usage.currencies(database, first, last))

    if as_json:
        output.write_json([total.to_dict(columns) for total in totals])
    else:
        _print_table(totals, columns, empty=f"Nothing was spent from {first} to {last}.")
    if not all(total.cost.is_complete for total in totals):
        note = f"A cost is unknown if its model had no price in {currency}, or an earlier release stored it."
        for other in currencies:
            if other != currency:
                note += f" `--currency {other}` shows what was priced in {other}."
        output.print_note(note, "dim")


def _period(since: datetime | None, until: datetime | None) -> tuple[date, date]:
    last = (until or datetime.now(UTC)).date()
    if since is None:
        return date.fromordinal(max(1, last.toordinal() - _DAYS + 1)), last
    if since.date() > last:
        raise InvalidInputError(f"--since is after the last day, which is {last}.")
    return since.date(), last


def _print_table(totals: "list[Total]", columns: "list[Column]", *, empty: str) -> None:
    from treadle.state.money import Cost
    from treadle.state.turn import Usage

    def figures(spent: Usage, cost: Cost) -> list[object]:
        return [f"{spent.input_tokens:,}", f"{spent.cached_tokens:,}", f"{spent.output_tokens:,}", cost]

    rows = [[*(getattr(total, column) for column in columns), *figures(total.usage, total.cost)] for total in totals]
    if len(totals) > 1:
        spent = sum((total.usage for total in totals), Usage())
        cost = sum((total.cost for total in totals[1:]), totals[0].cost)
        rows.append(["Total", *[None] * (len(columns) - 1), *figures(spent, cost)])
    headings = [column.removesuffix("_id").upper() for column in columns]
    output.print_table([*headings, "INPUT", "CACHED", "OUTPUT", "COST"], rows, empty=empty)
