"""Something to try the shop on: a small catalogue, and a placeholder customer with an order at each stage."""

import getpass
from decimal import Decimal
from pathlib import Path

from examples.shop import catalogue, records
from examples.shop.database import Connection
from examples.shop.imports.catalogue_csv import read_catalogue
from examples.shop.models import Address, Customer, Line, Order, Payment, PaymentMethod, Status

CATALOGUE = Path(__file__).with_name("catalogue.csv")

_ADDRESS = Address(address1="1 Sample Street", city="Sample City", country="Sample Country", zip="00000")
_METHODS = [
    PaymentMethod(method_id="gift", kind="gift_card", balance=Decimal("50.00")),
    PaymentMethod(method_id="card", kind="credit_card", label="sample 0000"),
    PaymentMethod(method_id="paypal", kind="paypal"),
]
_ORDERS: list[tuple[Status, str, list[str]]] = [
    ("pending", "gift", ["TEA-100", "POT-GLASS"]),
    ("pending", "card", ["KETTLE-1L", "CUP-WHITE"]),
    ("processed", "paypal", ["BOOK-LINED"]),
    ("delivered", "card", ["SHIRT-M", "CUP-WHITE", "CUP-WHITE"]),
    ("delivered", "paypal", ["LAMP-BLACK", "POT-GLASS"]),
]


def stock_if_empty(connection: Connection) -> None:
    """Stock a shop that has nothing in it, for the OS user, who is the `treadle` command's default caller."""
    if not connection.execute("SELECT FROM shop.items UNION ALL SELECT FROM shop.customers LIMIT 1").rowcount:
        add_sample(connection, getpass.getuser())


def add_sample(connection: Connection, user_id: str) -> None:
    """Make this user a sample customer, unless they are a customer already. Nothing is overwritten."""
    if connection.execute("SELECT FROM shop.customers WHERE user_id = %s", [user_id]).rowcount:
        return
    items = {item.item_id: item for item in read_catalogue(CATALOGUE).items}
    stocked = catalogue.find(connection, items)
    catalogue.save(connection, (item for item in items.values() if item.item_id not in stocked))

    orders = []
    for status, method_id, item_ids in _ORDERS:
        [(number,)] = connection.execute("SELECT nextval('shop.order_numbers')")
        lines = [Line.of(items[item_id]) for item_id in item_ids]
        order = Order(
            order_id=f"S{number}",
            status=status,
            address=_ADDRESS,
            paid_with=method_id,
            lines=lines,
            payments=[Payment(method_id=method_id, amount=sum((line.price for line in lines), Decimal(0)))],
            tracking=[] if status == "pending" else [f"SAMPLE-{number}"],
        )
        orders.append(order)
    email = f"sample-{orders[0].order_id.lower()}@example.com"
    customer = Customer(user_id=user_id, name="Sample Customer", email=email, address=_ADDRESS, methods=_METHODS)
    records.add_customer(connection, customer, orders)
