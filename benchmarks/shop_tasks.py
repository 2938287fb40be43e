"""Between τ²-bench's terms and the shop's: its actions as calls, and an account as one of its end states."""

from typing import Any, NamedTuple

from examples.shop.account import Account
from examples.shop.database import Connection
from examples.shop.models import Address, Order

Json = dict[str, Any]

_TOOLS = {
    "cancel_pending_order": "cancel_order",
    "modify_pending_order_address": "change_order_address",
    "modify_pending_order_payment": "change_order_payment",
    "modify_pending_order_items": "change_order_items",
    "return_delivered_order_items": "return_items",
    "exchange_delivered_order_items": "exchange_items",
    "modify_user_address": "change_default_address",
}
_OTHERS = """
WITH theirs AS (SELECT * FROM shop.orders WHERE user_id <> %(user)s)
SELECT md5(string_agg(line, '' ORDER BY line)) FROM (
    SELECT t::text FROM theirs t
    UNION ALL SELECT t::text FROM shop.order_lines t WHERE order_id IN (SELECT order_id FROM theirs)
    UNION ALL SELECT t::text FROM shop.payments t WHERE order_id IN (SELECT order_id FROM theirs)
    UNION ALL SELECT t::text FROM shop.customers t WHERE user_id <> %(user)s
    UNION ALL SELECT t::text FROM shop.payment_methods t WHERE user_id <> %(user)s
    UNION ALL SELECT t::text FROM shop.items t
) AS everything (line)
"""


class Call(NamedTuple):
    id: str
    tool: str
    args: Json


class Task(NamedTuple):
    id: str
    user_id: str
    calls: list[Call]
    expected: Json


def read_tasks(tasks: list[Json], end_states: list[Json]) -> list[Task]:
    actions = {task["id"]: task["evaluation_criteria"]["actions"] for task in tasks}
    return [
        Task(state["task"], state["user_id"], [_call(a) for a in actions[state["task"]] if a["name"] in _TOOLS], state)
        for state in end_states
    ]


def end_state(account: Account, before: list[Order]) -> Json:
    customer = account.customer()
    return {
        "address": customer.address.model_dump(),
        "gift_cards": {method.method_id: method.balance for method in customer.methods if method.kind == "gift_card"},
        "orders": {order.order_id: _order(order) for order in account.orders() if order not in before},
    }


def fingerprint_of_others(connection: Connection, user_id: str) -> str:
    """A digest of the catalogue and of every other customer, none of which a task may change."""
    [(digest,)] = connection.execute(_OTHERS, {"user": user_id})
    return str(digest)


def _call(action: Json) -> Call:
    # The shop takes the customer from the caller's context, and an address as one argument.
    args = {name: value for name, value in action["arguments"].items() if name != "user_id"}
    if address := {name: args.pop(name) for name in Address.model_fields if name in args}:
        args["address"] = address
    return Call(action["action_id"], _TOOLS[action["name"]], args)


def _order(order: Order) -> Json:
    state: Json = {
        "address": order.address.model_dump(),
        "status": order.status,
        "item_ids": [line.item_id for line in order.lines],
        "payment_history": [
            {
                "transaction_type": "payment" if payment.amount > 0 else "refund",
                "amount": abs(payment.amount),
                "payment_method_id": payment.method_id,
            }
            for payment in order.payments
        ],
    }
    if order.cancel_reason:
        state["cancel_reason"] = order.cancel_reason
    if returned := sorted(line.item_id for line in order.lines if line.returned):
        state |= {"return_items": returned, "return_payment_method_id": order.settle_with}
    if swaps := [(line.item_id, line.exchanged_for) for line in order.lines if line.exchanged_for]:
        state |= {
            "exchange_items": sorted(old for old, _ in swaps),
            "exchange_new_items": sorted(new for _, new in swaps),
            "exchange_payment_method_id": order.settle_with,
            "exchange_price_difference": order.due,
        }
    return state
