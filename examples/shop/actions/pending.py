"""Changes to an order that has not been sent. Money moves at once."""

from collections import defaultdict
from decimal import Decimal
from typing import Literal

from langchain_core.tools import ToolException

from examples.shop.account import Account
from examples.shop.actions import rules, wording
from examples.shop.actions.change import Action, Change, Sentence
from examples.shop.models import Line, Order, Payment, Text

_REASONS = {"no longer needed": "不再需要", "ordered by mistake": "误下单"}


class CancelOrder(Action):
    """Cancel a pending order and refund it. Ask the customer for the reason: the shop accepts only these two."""

    order_id: Text
    reason: Literal["no longer needed", "ordered by mistake"]

    def plan(self, account: Account) -> Change:
        order = rules.order_in("pending", account, self.order_id)
        names = ", ".join(line.name for line in order.lines)
        what = Sentence(
            f"Cancel order {order.order_id} ({names}): {self.reason}.",
            f"取消订单 {order.order_id}（{names}），原因：{_REASONS[self.reason]}。",
        )
        refunds = _refunds(order)
        cancelled = order.model_copy(update={"status": "cancelled", "cancel_reason": self.reason})
        return Change([what, *_told(account, refunds)], cancelled, refunds)


class ChangeOrderPayment(Action):
    """Pay for a pending order with another of the customer's payment methods, and refund the old one."""

    order_id: Text
    payment_method_id: Text

    def plan(self, account: Account) -> Change:
        order = rules.order_in("pending", account, self.order_id)
        if self.payment_method_id == order.paid_with:
            raise ToolException(f"Order {order.order_id} is already paid with {order.paid_with}.")
        method = rules.covering(order.total, account, self.payment_method_id)
        what = Sentence(f"Change how order {order.order_id} is paid.", f"更改订单 {order.order_id} 的付款方式。")
        payments = [Payment(method_id=method.method_id, amount=order.total), *_refunds(order)]
        changed = order.model_copy(update={"paid_with": method.method_id})
        return Change([what, *_told(account, payments)], changed, payments)


class ChangeOrderItems(rules.SwapAction):
    """Replace items in a pending order with other variants of the same products.

    After this the order can never be changed or cancelled, so put all of the items in one call.
    """

    def plan(self, account: Account) -> Change:
        order = rules.order_in("pending", account, self.order_id)
        swaps = self.swaps(account, order)
        difference = rules.price_difference(swaps)
        method = rules.covering(difference, account, self.payment_method_id)
        lines = list(order.lines)
        for swap in swaps:
            lines[swap.position] = Line.of(swap.new)
        sentences = [
            Sentence(f"Change the items of order {order.order_id}.", f"更改订单 {order.order_id} 的商品。"),
            *map(wording.replaced, swaps),
            wording.paid_now(difference, method),
            Sentence(
                "After this the order cannot be changed or cancelled, so check that every item is listed.",
                "此后该订单不能再更改或取消，请确认已列出全部商品。",
            ),
        ]
        changed = order.model_copy(update={"status": "pending (item modified)", "lines": lines})
        return Change(sentences, changed, [Payment(method_id=method.method_id, amount=difference)])


def _refunds(order: Order) -> list[Payment]:
    """What each method is still owed. Reversing every charge would repay one that was refunded already."""
    paid: defaultdict[str, Decimal] = defaultdict(Decimal)
    for payment in order.payments:
        paid[payment.method_id] += payment.amount
    return [Payment(method_id=method_id, amount=-amount) for method_id, amount in paid.items() if amount]


def _told(account: Account, payments: list[Payment]) -> list[Sentence]:
    return [wording.paid_now(payment.amount, account.method(payment.method_id)) for payment in payments]
