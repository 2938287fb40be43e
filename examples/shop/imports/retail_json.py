"""A whole shop from the `db.json` of τ²-bench's retail domain."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psycopg
from pydantic import TypeAdapter, ValidationError

from examples.shop import catalogue, records
from examples.shop.database import Connection
from examples.shop.imports.files import BadFileError, read_text
from examples.shop.models import Customer, Item, Order, Payment, PaymentMethod, Price

T = TypeVar("T")
Json = dict[str, Any]

_amount: Callable[[Any], Decimal] = TypeAdapter(Price).validate_python


class Retail(NamedTuple):
    items: list[Item]
    customers: list[Customer]
    orders: dict[str, list[Order]]
    """By user id."""


def read_retail(path: Path, *, encoding: str = "utf-8-sig") -> Retail:
    try:
        data = json.loads(read_text(path, encoding), parse_float=Decimal)
    except json.JSONDecodeError as error:
        raise BadFileError(f"Line {error.lineno}: this is not JSON ({error.msg}).") from None
    items = [item for variants in _each(data, "products", _items) for item in variants]
    customers = list(_each(data, "users", _customer))
    orders = defaultdict(list)
    for user_id, order in _each(data, "orders", lambda order: (str(order["user_id"]), _order(order))):
        orders[user_id].append(order)
    if strangers := orders.keys() - {customer.user_id for customer in customers}:
        raise BadFileError(f"orders: the user {min(strangers)!r} is not in users. Add them, or remove their orders.")
    return Retail(items, customers, orders)


def save_retail(connection: Connection, retail: Retail) -> int:
    """Returns how many customers were new. The rest are left alone, or a second import would undo their refunds."""
    try:
        catalogue.save(connection, retail.items)
        return sum(records.add_customer(connection, each, retail.orders[each.user_id]) for each in retail.customers)
    except (psycopg.IntegrityError, psycopg.DataError) as error:
        raise BadFileError(f"A record does not fit the shop: {error.diag.message_detail or error}") from None


def _each(data: Any, section: str, convert: Callable[[Json], T]) -> Iterator[T]:
    if not isinstance(data, dict) or not isinstance(data.get(section), dict):
        raise BadFileError(f"The file has no object named {section!r}. It needs products, users and orders.")
    for key, record in data[section].items():
        try:
            yield convert(record)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"])) or "amount"
            raise BadFileError(f"{section}[{key!r}]: {field} {first['input']}: {first['msg']}.") from None
        except (LookupError, TypeError, AttributeError) as error:
            raise BadFileError(f"{section}[{key!r}]: a field is missing or of the wrong kind: {error}.") from None


def _items(product: Json) -> list[Item]:
    shared = {"product_id": product["product_id"], "name": product["name"]}
    return [Item.model_validate(variant | shared) for variant in product["variants"].values()]


def _customer(user: Json) -> Customer:
    methods = [
        PaymentMethod(
            method_id=method["id"],
            kind=method["source"],
            label=f"{method.get('brand', '')} {method.get('last_four', '')}",
            balance=_amount(method["balance"]) if method["source"] == "gift_card" else None,
        )
        for method in user["payment_methods"].values()
    ]
    name = f"{user['name']['first_name']} {user['name']['last_name']}"
    return Customer.model_validate(user | {"name": name, "methods": methods})


def _order(order: Json) -> Order:
    signs = {"payment": 1, "refund": -1}
    payments = [
        Payment(
            method_id=entry["payment_method_id"], amount=signs[entry["transaction_type"]] * _amount(entry["amount"])
        )
        for entry in order["payment_history"]
    ]
    # After a change of payment, the first method has had its money back.
    holding = (p.method_id for p in payments if sum(q.amount for q in payments if q.method_id == p.method_id) > 0)
    parts = {
        "lines": order["items"],
        "payments": payments,
        "paid_with": next(holding, payments[0].method_id),
        "tracking": [number for parcel in order["fulfillments"] for number in parcel["tracking_id"]],
    }
    return Order.model_validate(order | parts)
