"""The names that differ between the agent's releases."""

from random import Random
from typing import NamedTuple

APPROVAL_ABOVE = 100

NAMES = {
    "send_tool": ("send", "remit"),
    "charge_argument": ("amount", "total"),
    "context_field": ("region", "market"),
    "middleware": ("Greeter", "Welcomer"),
}


class Release(NamedTuple):
    send_tool: str = "send"
    charge_argument: str = "amount"
    context_field: str = "region"
    middleware: str = "Greeter"

    def successor(self, random: Random) -> "Release":
        """Return a release that renames two things. If it renamed all, the first failure would hide the others."""
        renamed = {}
        for part in random.sample(list(NAMES), 2):
            [renamed[part]] = set(NAMES[part]) - {getattr(self, part)}
        return self._replace(**renamed)


def amount_argument(args: dict) -> str:
    """Return the name under which a call's arguments, or a schema's properties, hold the amount."""
    for name in NAMES["charge_argument"]:
        if name in args:
            return name
    return "amount"
