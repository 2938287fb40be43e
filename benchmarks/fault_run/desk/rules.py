"""Who may decide what, and the names that the tools, the people and the counts share."""

APPROVE = "refunds:approve"
APPROVE_LARGE = "refunds:large"
LARGE_ABOVE = 1000

SUPERVISORS = {
    "junior-1": [APPROVE],
    "junior-2": [APPROVE],
    "senior-1": [APPROVE, APPROVE_LARGE],
    "senior-2": [APPROVE, APPROVE_LARGE],
}
STAFF = {"staff-1": ["threads:staff"], "staff-2": ["threads:staff"]}

HOLD_SECONDS = 4

DEFERRED_TOOLS = ["refund", "reimburse", "credit"]
PAUSING_TOOL = "escalate"

_REVIEWED = ".reviewed"


def permission_for(amount: int) -> str:
    if amount > LARGE_ABOVE:
        return APPROVE_LARGE
    return APPROVE


def reviewed_ticket(ticket: str) -> str:
    """Return the name of a turn's payment that needs a second person."""
    return ticket + _REVIEWED


def needs_review(ticket: str) -> bool:
    return ticket.endswith(_REVIEWED)
