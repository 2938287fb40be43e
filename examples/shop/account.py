"""The shop as one customer may see it. Every look-up of an order or a payment method goes through here."""

from typing import Any, Self

from langchain_core.tools import ToolException
from psycopg.rows import dict_row

from examples.shop.database import Connection
from examples.shop.models import Customer, Order, PaymentMethod

_METHODS = """
SELECT *, (
    SELECT coalesce(sum(due), 0) FROM shop.orders
    WHERE orders.user_id = methods.user_id AND settle_with = method_id AND kind = 'gift_card'
        AND status = 'exchange requested' AND due > 0
) AS held
FROM shop.payment_methods AS methods WHERE user_id = %s ORDER BY method_id
"""
# People and models leave out the "#" of "#W0000001".
_ORDER = "SELECT * FROM shop.orders WHERE user_id = %s AND upper(ltrim(order_id, '#')) = upper(ltrim(%s, '#'))"


class Account:
    def __init__(self, connection: Connection, user_id: str) -> None:
        self.connection = connection
        self.user_id = user_id

    @classmethod
    def locked(cls, connection: Connection, user_id: str) -> Self:
        """The account, which no other tool can change until this transaction ends.

        Orders and gift cards each belong to one customer, so that one row guards them all. With a single lock
        there is no order of locking to get wrong, and customers never wait for one another.
        """
        connection.execute("SELECT FROM shop.customers WHERE user_id = %s FOR NO KEY UPDATE", [user_id])
        return cls(connection, user_id)

    def customer(self) -> Customer:
        found = self._rows("SELECT * FROM shop.customers WHERE user_id = %s", self.user_id)
        if not found:
            raise ToolException(f"The user {self.user_id} has no account in this shop. Its staff can open one.")
        return Customer.model_validate(found[0] | {"methods": self._rows(_METHODS, self.user_id)})

    def method(self, method_id: str) -> PaymentMethod:
        methods = {method.method_id: method for method in self.customer().methods}
        if method_id not in methods:
            known = ", ".join(methods) or "none"
            raise ToolException(f"Payment method {method_id} was not found. The customer has: {known}.")
        return methods[method_id]

    def order(self, order_id: str) -> Order:
        """Another customer's order gets the same answer as one that does not exist."""
        found = self._rows(_ORDER, self.user_id, order_id)
        if not found:
            raise ToolException(f"Order {order_id} was not found. query_account lists the customer's orders.")
        return self._whole(found[0])

    def orders(self) -> list[Order]:
        rows = self._rows("SELECT * FROM shop.orders WHERE user_id = %s ORDER BY order_id", self.user_id)
        return [self._whole(row) for row in rows]

    def _whole(self, order: dict[str, Any]) -> Order:
        lines = self._rows("SELECT * FROM shop.order_lines WHERE order_id = %s ORDER BY position", order["order_id"])
        payments = self._rows("SELECT * FROM shop.payments WHERE order_id = %s ORDER BY id", order["order_id"])
        return Order.model_validate(order | {"lines": lines, "payments": payments})

    def _rows(self, query: str, *params: str) -> list[dict[str, Any]]:
        return self.connection.cursor(row_factory=dict_row).execute(query, params).fetchall()
