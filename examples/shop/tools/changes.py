"""An action as a tool: previewed, approved, and committed exactly once."""

from typing import Any

from langchain_core.tools import BaseTool
from pydantic.alias_generators import to_snake

from examples.shop.account import Account
from examples.shop.actions.change import Action
from examples.shop.database import Database
from examples.shop.models import Customer, Order
from treadle import Context, ToolRuntime, tool


def change_tool(action: type[Action], database: Database) -> BaseTool:
    def preview(args: dict[str, Any], context: Context) -> str:
        with database.reading() as connection:
            return str(action(**args).plan(Account(connection, context.user_id)))

    @tool(
        to_snake(action.__name__),
        args_schema=action,
        approval=True,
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
