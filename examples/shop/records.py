"""Writing customers, orders and mail. Nothing here checks a rule."""

from collections.abc import Iterable

from psycopg.types.json import Json, Jsonb

from examples.shop.database import Connection
from examples.shop.models import Address, Customer, Order, Payment

_ADD_CUSTOMER = """
INSERT INTO shop.customers VALUES (%(user_id)s, %(name)s, %(email)s, %(address)s, %(tags)s)
ON CONFLICT (user_id) DO NOTHING
"""
_ADD_METHOD = "INSERT INTO shop.payment_methods VALUES (%(user_id)s, %(method_id)s, %(kind)s, %(label)s, %(balance)s)"
_ADD_ORDER = """
INSERT INTO shop.orders VALUES (
    %(order_id)s, %(user_id)s, %(status)s, %(address)s, %(paid_with)s, %(tracking)s,
    %(cancel_reason)s, %(settle_with)s, %(due)s
)
"""
_UPDATE_ORDER = """
UPDATE shop.orders SET
    status = %(status)s, address = %(address)s, paid_with = %(paid_with)s,
    cancel_reason = %(cancel_reason)s, settle_with = %(settle_with)s, due = %(due)s
WHERE order_id = %(order_id)s
"""
_ADD_LINE = """
INSERT INTO shop.order_lines VALUES (
    %(order_id)s, %(position)s, %(item_id)s, %(product_id)s, %(name)s, %(options)s, %(price)s,
    %(returned)s, %(exchanged_for)s
)
"""
_ADD_PAYMENT = "INSERT INTO shop.payments (order_id, method_id, amount) VALUES (%s, %s, %s)"
_DRAW = """
UPDATE shop.payment_methods SET balance = balance - %s WHERE user_id = %s AND method_id = %s AND kind = 'gift_card'
"""


def add_customer(connection: Connection, customer: Customer, orders: Iterable[Order] = ()) -> bool:
    """Add a customer with their history. False, and nothing is written, if the user id is taken."""
    if not connection.execute(_ADD_CUSTOMER, dict(customer) | {"address": _json(customer.address)}).rowcount:
        return False
    owner = {"user_id": customer.user_id}
    for method in customer.methods:
        connection.execute(_ADD_METHOD, dict(method) | owner)
    for order in orders:
        connection.execute(_ADD_ORDER, dict(order) | owner | {"address": _json(order.address)})
        _add_lines(connection, order)
        for payment in order.payments:
            connection.execute(_ADD_PAYMENT, [order.order_id, payment.method_id, payment.amount])
    return True


def set_address(connection: Connection, user_id: str, address: Address) -> None:
    connection.execute("UPDATE shop.customers SET address = %s WHERE user_id = %s", [_json(address), user_id])


def update_order(connection: Connection, order: Order) -> None:
    """Store all of an order but its payments, which only `pay` adds to."""
    connection.execute(_UPDATE_ORDER, dict(order) | {"address": _json(order.address)})
    connection.execute("DELETE FROM shop.order_lines WHERE order_id = %s", [order.order_id])
    _add_lines(connection, order)


def pay(connection: Connection, user_id: str, order_id: str, payment: Payment) -> None:
    """Enter a charge or a refund. A gift card's balance moves with it."""
    connection.execute(_ADD_PAYMENT, [order_id, payment.method_id, payment.amount])
    connection.execute(_DRAW, [payment.amount, user_id, payment.method_id])


def queue_mail(connection: Connection, user_id: str, body: str) -> None:
    connection.execute(
        "INSERT INTO shop.outbox (user_id, recipient, body) VALUES (%s, 'customer', %s)", [user_id, body]
    )


def _add_lines(connection: Connection, order: Order) -> None:
    for position, line in enumerate(order.lines):
        place = {"order_id": order.order_id, "position": position}
        connection.execute(_ADD_LINE, dict(line) | place | {"options": Json(line.options)})


def _json(address: Address) -> Jsonb:
    return Jsonb(address.model_dump())
