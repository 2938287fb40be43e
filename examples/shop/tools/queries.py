"""Looking at one's own account. No argument names a customer, so the model cannot ask for another's."""

from langchain_core.tools import BaseTool

from examples.shop.account import Account
from examples.shop.database import Database
from examples.shop.models import Customer, Line, Order, PaymentMethod, Text
from treadle import Context, ToolRuntime, tool


def query_tools(database: Database) -> list[BaseTool]:
    @tool(response_format="content_and_artifact")
    def query_account(runtime: ToolRuntime[Context]) -> tuple[str, Customer]:
        """Show the customer's profile, payment methods and list of orders. Use it to find an id that you lack."""
        with database.reading() as connection:
            account = Account(connection, runtime.context.user_id)
            customer, orders = account.customer(), account.orders()
        lines = [
            f"{customer.name}, {customer.email}, {customer.address}",
            f"Payment methods: {'; '.join(map(_method, customer.methods)) or 'none'}",
            *(f"{_heading(order)} {', '.join(line.name for line in order.lines)}" for order in orders),
        ]
        return "\n".join(lines), customer

    @tool(response_format="content_and_artifact")
    def query_order(order_id: Text, runtime: ToolRuntime[Context]) -> tuple[str, Order]:
        """Show one of the customer's orders: its status, items with their ids, address, payments and tracking."""
        with database.reading() as connection:
            order = Account(connection, runtime.context.user_id).order(order_id)
        return _details(order), order

    return [query_account, query_order]


def _method(method: PaymentMethod) -> str:
    balance = "" if method.balance is None else f"balance {method.balance:.2f}"
    held = f"{method.held:.2f} of it held for exchanges" if method.held else ""
    return f"{method.method_id} ({', '.join(filter(None, (method.kind, method.label, balance, held)))})"


def _heading(order: Order) -> str:
    return f"Order {order.order_id}, {order.status}, total {order.total:.2f}:"


def _line(line: Line) -> str:
    fate = f", to be exchanged for {line.exchanged_for}" if line.exchanged_for else ", to be returned" * line.returned
    return f"- {line}, {line.price:.2f}, item_id {line.item_id}, product_id {line.product_id}{fate}"


def _details(order: Order) -> str:
    payments = (f"{'paid' if p.amount > 0 else 'refunded'} {abs(p.amount):.2f}, {p.method_id}" for p in order.payments)
    lines = [_heading(order), *map(_line, order.lines), f"Address: {order.address}", f"Payments: {'; '.join(payments)}"]
    if order.tracking:
        lines.append(f"Tracking: {', '.join(order.tracking)}")
    if order.cancel_reason:
        lines.append(f"Reason: {order.cancel_reason}")
    if order.due:
        direction = "pay" if order.due > 0 else "refund"
        lines.append(f"To {direction} when the items arrive: {abs(order.due):.2f}, {order.settle_with}")
    return "\n".join(lines)
