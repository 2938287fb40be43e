"""The shop, as tools."""

from langchain_core.tools import BaseTool

from examples.shop.actions import ACTIONS
from examples.shop.database import Database
from examples.shop.tools.changes import change_tool
from examples.shop.tools.queries import query_tools
from examples.shop.tools.search import search_tool
from examples.shop.tools.staff import create_user_tool, transfer_tool


def shop_tools(database: Database) -> list[BaseTool]:
    return [
        search_tool(database),
        *query_tools(database),
        *(change_tool(action, database) for action in ACTIONS),
        transfer_tool(database),
        create_user_tool(database),
    ]
