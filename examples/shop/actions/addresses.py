"""Where an order goes, and where future orders will."""

from examples.shop.account import Account
from examples.shop.actions import rules
from examples.shop.actions.change import Action, Change, Sentence
from examples.shop.models import Address, Text


class ChangeOrderAddress(Action):
    """Send a pending order to another address. The customer's default address stays as it is."""

    may_refund = False

    order_id: Text
    address: Address

    def plan(self, account: Account) -> Change:
        order = rules.order_in("pending", account, self.order_id)
        what = Sentence(
            f"Send order {order.order_id} to {self.address}, in place of {order.address}. There is no charge.",
            f"将订单 {order.order_id} 的收货地址由 {order.address} 改为 {self.address}。不收取费用。",
        )
        return Change([what], order.model_copy(update={"address": self.address}))


class ChangeDefaultAddress(Action):
    """Change the customer's default address. Orders that were already placed keep theirs."""

    may_refund = False

    address: Address

    def plan(self, account: Account) -> Change:
        old = account.customer().address
        what = Sentence(
            f"Make {self.address} your default address, in place of {old}. Existing orders keep theirs.",
            f"将默认地址由 {old} 改为 {self.address}。已有订单的地址不变。",
        )
        return Change([what], default_address=self.address)
