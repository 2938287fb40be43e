"""The times and names that the tools, the provider, the people and the counts share."""

GRACE_SECONDS = 8
LATEST_LANDING_SECONDS = 4
"""How long the provider may hold a request before it shows any sign of it."""
WAIT_SECONDS = 3
"""The timeout of a later result."""

PROVIDER = "provider"
OPERATOR = "operator"
OUTSIDERS = {PROVIDER: ["effects:settle"], OPERATOR: ["effects:settle", "effects:undo"]}

ORDERING_TOOLS = ["reserve_seat", "reserve_room", "pay_deposit", "issue_voucher"]
"""Each call is one order at the provider, and has `reconcile=` and `undo=`."""
TRIP_TOOLS = ["book_trip", "book_tour"]
TRIP_PARTS = ["out", "hotel", "back"]


def part_ticket(ticket: str, part: str) -> str:
    return f"{ticket}.{part}"


def turn_ticket(ticket: str) -> str:
    """Return the ticket of the turn that asked for a booking, a part of one, or a reminder."""
    return ticket.partition(".")[0]
