"""The shop, as tools."""

from decimal import Decimal

from langchain_core.tools import BaseTool

from examples.shop.actions import ACTIONS
from examples.shop.database import Database
from examples.shop.tools.changes import change_tool
from examples.shop.tools.queries import query_tools
from examples.shop.tools.search import search_tool
from examples.shop.tools.staff import create_user_tool, transfer_to_human


def shop_tools(database: Database, refund_limit: Decimal | None = None) -> list[BaseTool]:
    return [
        search_tool(database),
        *query_tools(database),
        *(change_tool(action, database, refund_limit) for action in ACTIONS),
        transfer_to_human,
        create_user_tool(database),
    ]
