"""The agent of the served dumps. Its effects go to `effects.log`, a record outside the database.

The dumps hold calls to these tools and the text of a preview, so their names, arguments and texts must not change.
"""

from pathlib import Path

from treadle import Agent, tool


def note(what):
    with Path("effects.log").open("a") as log:
        log.write(f"{what}\n")


@tool(effect=True)
def email(to: str) -> str:
    """Send an email."""
    note(f"email {to}")
    return "sent"


@tool(effect=True)
def wire(amount: int) -> str:
    """Wire money, over a connection that breaks before the bank answers."""
    note(f"wire {amount}")
    raise OSError("The connection broke.")


@tool(approval=True, effect=True)
def pay(amount: int) -> str:
    """Pay."""
    note(f"pay {amount}")
    return f"paid {amount}"


def describe_refund(args, context):
    return f"Refund {args['amount']} for order {args['order']} to {context.user_id}."


@tool(permission="refunds", approval=True, preview=describe_refund, effect=True)
def refund(order: str, amount: int = 10) -> str:
    """Refund an order."""
    note(f"refund {order} {amount}")
    return f"refunded {amount}"


agent = Agent([email, wire, pay, refund])
