"""Prices as people write them: $1,280.50, 1.280,50 €, ￥１２８０, 12.5元. One that reads two ways is refused."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal

Mark = Literal[".", ","]

_CURRENCIES = {
    **dict.fromkeys(["$", "US$", "USD", "美元"], "$"),
    **dict.fromkeys(["¥", "CN¥", "CNY", "RMB", "元"], "¥"),
    **dict.fromkeys(["€", "EUR", "欧元"], "€"),
    **dict.fromkeys(["£", "GBP", "英镑"], "£"),
}
_SIGN = "|".join(map(re.escape, _CURRENCIES))
_PRICE = re.compile(rf"({_SIGN})? ?(.*?) ?({_SIGN})?")
_NUMBERS: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(r"(\d+|[1-9]\d{0,2}([, '’]\d{3})+|(?=\.))(\.\d+)?(E[+-]?\d{1,2})?"),
    ",": re.compile(r"(\d+|[1-9]\d{0,2}([. '’]\d{3})+|(?=,))(,\d+)?(E[+-]?\d{1,2})?"),
}


class PriceColumn:
    """Reads each price in the light of the others: beside 12.50, the price 1,280 can only be 1280."""

    def __init__(self, cells: Iterable[str], mark: Mark | None = None) -> None:
        split = [_split(cell) for cell in cells]
        self.currency = next((sign for signs, _ in split for sign in signs), None)
        shown = {next(iter(readings)) for _, number in split if len(readings := _readings(number)) == 1}
        self._given = mark
        self._usual = shown.pop() if len(shown) == 1 else None

    def read(self, cell: str) -> Decimal:
        signs, number = _split(cell)
        if any(sign != self.currency for sign in signs):
            raise ValueError(f"is not in {self.currency}, as other prices are. Write them all in one currency")
        readings = _readings(number)
        if self._given or (len(readings) > 1 and self._usual):
            readings = {mark: value for mark, value in readings.items() if mark == (self._given or self._usual)}
        if not readings:
            raise ValueError(f"is not a price. Write one like 1280{self._given or '.'}50")
        price, *others = sorted(set(readings.values()))
        if others:
            raise ValueError(
                f"could be {others[0]} or {price}. Write it with no thousands separator, or pass --decimal-mark"
            )
        if price >= 10**10:
            raise ValueError("is too large. Check that the columns have not slipped")
        if price != round(price, 2):
            raise ValueError("has a fraction of a cent. Round it to two decimals")
        return round(price, 2)


def _split(cell: str) -> tuple[list[str], str]:
    match = _PRICE.fullmatch(unicodedata.normalize("NFKC", cell).upper())
    assert match, "every part of the pattern is optional, and a cell is one line"
    before, number, after = match.groups()
    return [_CURRENCIES[sign] for sign in (before, after) if sign], number


def _readings(number: str) -> dict[Mark, Decimal]:
    """The number's value under each decimal mark with which it is well formed."""
    return {
        mark: Decimal(re.sub(rf"[^\dE+\-{mark}]", "", number).replace(mark, "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(number) and re.search(r"\d", number)
    }
