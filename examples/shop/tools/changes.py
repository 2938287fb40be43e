"""An action as a tool: previewed, approved, and committed exactly once."""

from decimal import Decimal
from typing import Any

from langchain_core.tools import BaseTool
from pydantic.alias_generators import to_snake

from examples.shop.account import Account
from examples.shop.actions.change import Action, Change
from examples.shop.database import Database
from examples.shop.models import Customer, Order
from examples.shop.refund_limit import SUPERVISOR
from treadle import Context, ToolRuntime, tool


def change_tool(action: type[Action], database: Database, refund_limit: Decimal | None = None) -> BaseTool:
    def plan(args: dict[str, Any], context: Context) -> Change:
        with database.reading() as connection:
            return action(**args).plan(Account(connection, context.user_id))

    def preview(args: dict[str, Any], context: Context) -> str:
        return str(plan(args, context))

    def approver(args: dict[str, Any], context: Context) -> str | None:
        if refund_limit is not None and plan(args, context).refund > refund_limit:
            return SUPERVISOR
        return None

    @tool(
        to_snake(action.__name__),
        args_schema=action,
        approval=True,
        approver=approver if action.may_refund and refund_limit is not None else None,
        preview=preview,
        effect="transaction",
        response_format="content_and_artifact",
    )
    def run(runtime: ToolRuntime[Context], **args: Any) -> tuple[str, Order | Customer]:
        # Planned again, under the lock: another call may have changed the account since the preview.
        account = Account.locked(database.joining(runtime), runtime.context.user_id)
        change = action(**args).plan(account)
        change.apply(account)
        return f"Done. {change.english}", account.order(change.order.order_id) if change.order else account.customer()

    return run
