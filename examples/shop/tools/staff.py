"""Where the shop's staff come in: they open accounts, and take over what the agent cannot do."""

import re
from typing import Annotated, Any

from langchain_core.tools import BaseTool, ToolException
from psycopg.errors import UniqueViolation
from pydantic import BaseModel, ConfigDict, Field, field_validator

from examples.shop import records
from examples.shop.database import Database
from examples.shop.models import Address, Customer, Text
from treadle import Context, ToolRuntime, request_handoff, tool

_TAKEN = "A customer already has that user id or that email."


class NewUser(BaseModel):
    """Open an account for a new customer."""

    model_config = ConfigDict(extra="forbid")

    user_id: Text = Field(description="The id with which they sign in")
    name: Text
    email: Text
    address: Address
    tags: list[Text] = Field(default=[], max_length=10, description="Labels for the staff, such as wholesale")

    @field_validator("email")
    @classmethod
    def _looks_like_an_email(cls, email: str) -> str:
        if not re.fullmatch(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+", email):
            raise ValueError("write an email as name@example.com")
        return email

    @field_validator("tags")
    @classmethod
    def _each_tag_once(cls, tags: list[str]) -> list[str]:
        return list(dict.fromkeys(tag.casefold() for tag in tags))


def create_user_tool(database: Database) -> BaseTool:
    def preview(args: dict[str, Any], context: Context) -> str:
        new = NewUser(**args)
        with database.reading() as connection:
            taken = "SELECT FROM shop.customers WHERE user_id = %s OR lower(email) = lower(%s)"
            if connection.execute(taken, [new.user_id, new.email]).rowcount:
                raise ToolException(_TAKEN)
        who = f"{new.name}, {new.email}, {new.address}"
        return f"Open the account {new.user_id} for {who}.\n\n开立账户 {new.user_id}：{who}。"

    @tool(
        args_schema=NewUser,
        permission="customers:create",
        approval=True,
        preview=preview,
        effect="transaction",
        response_format="content_and_artifact",
    )
    def create_user(runtime: ToolRuntime[Context], **args: Any) -> tuple[str, Customer]:
        customer = Customer(**args)
        try:
            added = records.add_customer(database.joining(runtime), customer)
        except UniqueViolation:
            added = False
        if not added:
            raise ToolException(_TAKEN)
        return f"Opened the account {customer.user_id}.", customer

    return create_user


@tool(return_direct=True)
def transfer_to_human(
    summary: Annotated[str, Field(min_length=1, max_length=2000)], runtime: ToolRuntime[Context]
) -> str:
    """Ask the shop's staff to join this chat. Use it when the customer asks for a person, or no other tool can help."""
    request_handoff(runtime, summary)
    return "Your request has been passed to our staff, who will answer here. 您的请求已转交人工客服，客服将在此回复。"
