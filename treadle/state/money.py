"""Amounts of money, of which a part may be unknown."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

DOLLARS = "USD"
_SYMBOLS = {"USD": "$", "CNY": "¥", "EUR": "€", "GBP": "£"}


def format_amount(amount: Decimal | None, currency: str) -> str:
    """Return an amount as a person reads it. A small one keeps three digits, so that it never looks like zero."""
    if amount is None:
        return "unknown"
    places = max(2, 2 - amount.normalize().adjusted())
    whole, _, fraction = f"{amount:,.{places}f}".partition(".")
    number = f"{whole}.{fraction.rstrip('0'):0<2}"
    if currency in _SYMBOLS:
        return _SYMBOLS[currency] + number
    return f"{number} {currency}"


@dataclass(frozen=True)
class Cost:
    """What some requests to models cost. `str` gives "$0.0123", "unknown" or "$0.0123 + unknown"."""

    known: Decimal = Decimal(0)
    """The cost of the requests that have a price."""
    currency: str = DOLLARS
    is_complete: bool = True
    """Whether all of them have one."""

    @property
    def amount(self) -> Decimal | None:
        """The whole cost, or None if any of it is unknown."""
        if self.is_complete:
            return self.known
        return None

    def __add__(self, other: "Cost") -> "Cost":
        if self.currency != other.currency:
            raise ValueError(f"A cost in {self.currency} cannot be added to one in {other.currency}.")
        return Cost(self.known + other.known, self.currency, self.is_complete and other.is_complete)

    def __str__(self) -> str:
        if self.known and not self.is_complete:
            return f"{format_amount(self.known, self.currency)} + unknown"
        return format_amount(self.amount, self.currency)

    def to_dict(self) -> dict[str, Any]:
        """Return the cost as plain JSON data."""
        amount = None
        if self.is_complete:
            amount = float(self.known)
        return {"amount": amount, "known": float(self.known), "currency": self.currency}
