"""The rules that several actions share. Each refusal tells the model what it can do instead."""

from collections import Counter
from decimal import Decimal
from typing import Annotated, NamedTuple

from langchain_core.tools import ToolException
from pydantic import Field

from examples.shop import catalogue
from examples.shop.account import Account
from examples.shop.actions.change import Action
from examples.shop.models import Item, Line, Order, PaymentMethod, Status, Text

ItemIds = Annotated[list[Text], Field(min_length=1, max_length=100)]

_STILL_POSSIBLE: dict[Status, str] = {
    "pending": "It can be changed or cancelled.",
    "processed": "It is on its way, and can be returned or exchanged once it is delivered.",
    "delivered": "Its items can be returned or exchanged.",
    "pending (item modified)": "Its items were changed, so it can no longer be changed or cancelled.",
}


def order_in(status: Status, account: Account, order_id: str) -> Order:
    order = account.order(order_id)
    if order.status != status:
        advice = _STILL_POSSIBLE.get(order.status, "Nothing more can be done with it.")
        raise ToolException(f"Order {order.order_id} has the status {order.status!r}, not {status!r}. {advice}")
    return order


def covering(amount: Decimal, account: Account, method_id: str) -> PaymentMethod:
    """The customer's payment method, if it can pay this much."""
    method = account.method(method_id)
    if method.balance is not None and (free := method.balance - method.held) < amount:
        raise ToolException(
            f"Gift card {method_id} has {free:.2f} to spend, and {amount:.2f} is needed. Ask for another method."
        )
    return method


def positions(order: Order, item_ids: list[str]) -> list[int]:
    """Which lines these ids mean. An id that is given twice means two units."""
    for item_id, wanted in Counter(item_ids).items():
        if (bought := sum(line.item_id == item_id for line in order.lines)) < wanted:
            raise ToolException(
                f"Order {order.order_id} has {bought} of item {item_id}, not {wanted}. query_order lists its items."
            )
    free: list[str | None] = [line.item_id for line in order.lines]
    found = []
    for item_id in item_ids:
        found.append(free.index(item_id))
        free[found[-1]] = None
    return found


class Swap(NamedTuple):
    position: int
    old: Line
    new: Item


class SwapAction(Action):
    """Replaces items with other variants, whether before delivery or after."""

    order_id: Text
    item_ids: ItemIds = Field(description="Every item to replace. Repeat an id for each unit.")
    new_item_ids: ItemIds = Field(description="The replacement for each, in the same order")
    payment_method_id: Text = Field(description="Pays the price difference, or receives it")

    def swaps(self, account: Account, order: Order) -> list[Swap]:
        if len(self.item_ids) != len(self.new_item_ids):
            raise ToolException("Give one id in new_item_ids for each id in item_ids.")
        on_sale = catalogue.find(account.connection, self.new_item_ids)
        swaps = []
        for position, new_id in zip(positions(order, self.item_ids), self.new_item_ids, strict=True):
            old, new = order.lines[position], on_sale.get(new_id)
            advice = f"search_products with product_id={old.product_id!r} lists the choices."
            if new is None:
                raise ToolException(f"Item {new_id} was not found. {advice}")
            if new.product_id != old.product_id:
                raise ToolException(f"{old.name} cannot become another product, such as {new.name}. {advice}")
            if new.item_id == old.item_id or new.options == old.options:
                raise ToolException(f"The replacement for {old} must have different options. {advice}")
            if not new.available:
                raise ToolException(f"{new} is sold out. {advice}")
            swaps.append(Swap(position, old, new))
        return swaps


def price_difference(swaps: list[Swap]) -> Decimal:
    return sum((swap.new.price - swap.old.price for swap in swaps), Decimal(0))
