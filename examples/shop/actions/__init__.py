"""What a customer may change, and the rules for each. An action plans a change, and writes nothing."""

from examples.shop.actions.addresses import ChangeDefaultAddress, ChangeOrderAddress
from examples.shop.actions.change import Action
from examples.shop.actions.delivered import ExchangeItems, ReturnItems
from examples.shop.actions.pending import CancelOrder, ChangeOrderItems, ChangeOrderPayment

ACTIONS: list[type[Action]] = [
    CancelOrder,
    ChangeOrderAddress,
    ChangeOrderPayment,
    ChangeOrderItems,
    ReturnItems,
    ExchangeItems,
    ChangeDefaultAddress,
]
