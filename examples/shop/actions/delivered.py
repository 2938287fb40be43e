"""Returns and exchanges. They record what is due; money moves when the items come back."""

from decimal import Decimal

from langchain_core.tools import ToolException
from pydantic import Field

from examples.shop.account import Account
from examples.shop.actions import rules, wording
from examples.shop.actions.change import Action, Change, Sentence
from examples.shop.models import Text


class ReturnItems(Action):
    """Return items of a delivered order for a refund. It works once for an order, so put all of them in one call."""

    order_id: Text
    item_ids: rules.ItemIds = Field(description="Every item to return. Repeat an id for each unit.")
    payment_method_id: Text = Field(description="Receives the refund: the method that paid, or a gift card")

    def plan(self, account: Account) -> Change:
        order = rules.order_in("delivered", account, self.order_id)
        method = account.method(self.payment_method_id)
        if method.method_id != order.paid_with and method.kind != "gift_card":
            raise ToolException(f"A refund goes to the method that paid, {order.paid_with}, or to a gift card.")
        lines = list(order.lines)
        for position in rules.positions(order, self.item_ids):
            lines[position] = lines[position].model_copy(update={"returned": True})
        returned = [line for line in lines if line.returned]
        due = -sum((line.price for line in returned), Decimal(0))
        names = "; ".join(map(str, returned))
        what = Sentence(f"Return from order {order.order_id}: {names}.", f"订单 {order.order_id} 退货：{names}。")
        update = {"status": "return requested", "lines": lines, "settle_with": method.method_id, "due": due}
        sentences = [what, wording.paid_on_arrival(due, method), wording.LAST_REQUEST]
        return Change(sentences, order.model_copy(update=update), email=True)


class ExchangeItems(rules.SwapAction):
    """Exchange items of a delivered order for other variants of the same products. No new order is needed.

    It works once for an order, so put all of the items in one call.
    """

    def plan(self, account: Account) -> Change:
        order = rules.order_in("delivered", account, self.order_id)
        swaps = self.swaps(account, order)
        due = rules.price_difference(swaps)
        method = rules.covering(due, account, self.payment_method_id)
        lines = list(order.lines)
        for swap in swaps:
            lines[swap.position] = swap.old.model_copy(update={"exchanged_for": swap.new.item_id})
        sentences = [
            Sentence(f"Exchange items of order {order.order_id}.", f"订单 {order.order_id} 换货。"),
            *map(wording.replaced, swaps),
            wording.paid_on_arrival(due, method),
            wording.LAST_REQUEST,
        ]
        update = {"status": "exchange requested", "lines": lines, "settle_with": method.method_id, "due": due}
        return Change(sentences, order.model_copy(update=update), email=True)
