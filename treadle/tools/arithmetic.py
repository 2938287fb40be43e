"""Arithmetic that never shows a wrong digit.

A number is an exact fraction for as long as it can be, and after that a pair of bounds. A result is
shown only if both bounds round to the same text.
"""

import decimal
import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

MAX_DIGITS = 4000  # Python refuses to print an integer of more than 4300.
MAX_PLACES = 50

_LIMIT = 10**MAX_DIGITS
_EXACT_BITS = 15_000  # Longer fractions are slow, and give way to bounds.
_OUT_OF_RANGE = f"A number is too large or too small. Keep within 1e-{MAX_DIGITS} and 1e{MAX_DIGITS}."


class CalculationError(Exception):
    """There is no answer. The message says why."""


class UndecidedError(CalculationError):
    """The bounds are too far apart. More working digits may help."""


@dataclass(frozen=True)
class Number:
    low: Fraction
    high: Fraction

    @property
    def bounds(self) -> set[Fraction]:
        return {self.low, self.high}

    @property
    def exact(self) -> Fraction | None:
        return self.low if self.low == self.high else None

    @property
    def may_be_zero(self) -> bool:
        return self.low <= 0 <= self.high

    def __neg__(self) -> "Number":
        return Number(-self.high, -self.low)


class Arithmetic:
    """Operations on numbers, with `digits` significant digits for what cannot be exact."""

    def __init__(self, digits: int) -> None:
        self._digits = digits

    def number(self, *candidates: Fraction | int) -> Number:
        """The narrowest number that covers all the candidates."""
        low, high = Fraction(min(candidates)), Fraction(max(candidates))
        size = max(-low, high)
        if size >= _LIMIT or 0 < size * _LIMIT < 1:
            raise CalculationError(_OUT_OF_RANGE)
        if max(_bits(low), _bits(high)) > _EXACT_BITS:
            low, high = map(Fraction, self._decimals(Number(low, high)))
        return Number(low, high)

    def literal(self, text: str) -> Number:
        if abs(int(text.partition("e")[2] or 0)) > 2 * MAX_DIGITS:
            raise CalculationError(_OUT_OF_RANGE)
        return self.number(Fraction(text))

    def add(self, x: Number, y: Number) -> Number:
        return self.number(x.low + y.low, x.high + y.high)

    def multiply(self, x: Number, y: Number) -> Number:
        return self.number(*(a * b for a in x.bounds for b in y.bounds))

    def divide(self, x: Number, y: Number) -> Number:
        if y.may_be_zero:
            raise UndecidedError("Division by zero has no result. Check the divisor.")
        return self.number(*(a / b for a in x.bounds for b in y.bounds))

    def quotient(self, x: Number, y: Number) -> Number:
        return self.floor(self.divide(x, y))

    def remainder(self, x: Number, y: Number) -> Number:
        return self.add(x, -self.multiply(y, self.quotient(x, y)))

    def power(self, x: Number, y: Number) -> Number:
        if y.exact is not None and y.exact.denominator == 1:
            return self._whole_power(x, int(y.exact))
        if x.exact == 0 and y.low > 0:
            return x
        if x.low <= 0:
            raise UndecidedError("A root or a fractional power needs a positive number. Check the sign.")
        if x.exact and y.exact and (root := _exact_root(x.exact, y.exact.denominator)):
            return self._whole_power(self.number(root), y.exact.numerator)
        return self.exp(self.multiply(y, self.ln(x)))

    def _whole_power(self, x: Number, n: int) -> Number:
        if n < 0:
            x, n = self.divide(self.number(1), x), -n
        if (max(map(_bits, x.bounds)) - 1) * n <= _EXACT_BITS:
            return self.number(*(a**n for a in x.bounds | ({Fraction(0)} if x.may_be_zero else set())))
        if x.may_be_zero:
            raise UndecidedError("The base of a power is too close to 0. Simplify the expression.")
        size = self.exp(self.multiply(self.number(n), self.ln(self.abs(x))))
        return -size if x.high < 0 and n % 2 else size

    def sqrt(self, x: Number) -> Number:
        return self.power(x, self.number(Fraction(1, 2)))

    def exp(self, x: Number) -> Number:
        if self.abs(x).high > MAX_DIGITS * math.log(10):
            raise UndecidedError(_OUT_OF_RANGE)
        return self._rising(decimal.Context.exp, x)

    def ln(self, x: Number) -> Number:
        return self._rising(decimal.Context.ln, _for_logarithm(x))

    def log10(self, x: Number) -> Number:
        return self._rising(decimal.Context.log10, _for_logarithm(x))

    def log(self, x: Number, base: Number) -> Number:
        return self.divide(self.log10(x), self.log10(base))

    def abs(self, x: Number) -> Number:
        return self.number(max(x.low, -x.high, Fraction(0)), max(-x.low, x.high))

    def floor(self, x: Number) -> Number:
        return self.number(*map(math.floor, x.bounds))

    def ceil(self, x: Number) -> Number:
        return -self.floor(-x)

    def round(self, x: Number, places: Number | None = None) -> Number:
        n = _whole(places, -MAX_PLACES, MAX_PLACES, "round's second argument") if places else 0
        return self.number(*(_half_up(a, n) / Fraction(10) ** n for a in x.bounds))

    def min(self, *xs: Number) -> Number:
        return Number(min(x.low for x in xs), min(x.high for x in xs))

    def max(self, *xs: Number) -> Number:
        return Number(max(x.low for x in xs), max(x.high for x in xs))

    def factorial(self, x: Number) -> Number:
        return self.number(math.factorial(_whole(x, 0, 1000, "A factorial's argument")))

    def e(self) -> Number:
        return self.exp(self.number(1))

    def pi(self) -> Number:
        # Euler's series, in whole units. Each term is short by under 2, and so is the tail.
        unit = 10**self._digits
        total, term, count = 0, 2 * unit, 0
        while term:
            total, count = total + term, count + 1
            term = term * count // (2 * count + 1)
        return self.number(Fraction(total, unit), Fraction(total + 2 * count + 4, unit))

    def _decimals(self, x: Number) -> tuple[Decimal, Decimal]:
        return (
            _decimal(x.low, self._digits, decimal.ROUND_FLOOR),
            _decimal(x.high, self._digits, decimal.ROUND_CEILING),
        )

    def _rising(self, function: Callable[[decimal.Context, Decimal], Decimal], x: Number) -> Number:
        """Apply a rising function that `decimal` rounds correctly, so one step outward covers it."""
        context = decimal.Context(prec=self._digits)
        results = [function(context, bound) for bound in sorted(set(self._decimals(x)))]
        if context.flags[decimal.Inexact]:
            results = [step(r) if r else r for r in results for step in (context.next_minus, context.next_plus)]
        return self.number(*map(Fraction, results))


def show(x: Number, places: int) -> str:
    """Round half up to decimal places. What would round to 0 keeps that many significant digits."""
    texts = {_text(bound, places) for bound in x.bounds}
    if len(texts) == 1:
        return texts.pop()
    if x.may_be_zero and not any(_half_up(bound, MAX_PLACES) for bound in x.bounds):
        raise UndecidedError(f"The result is 0 to {MAX_PLACES} decimal places, but may not be exactly 0.")
    raise UndecidedError("The result's digits cannot be found reliably. Simplify the expression.")


def _text(value: Fraction, places: int) -> str:
    if units := _half_up(value, places):
        text = f"{Decimal(f'{units}e-{places}'):f}"
        return text.rstrip("0").rstrip(".") if places else text
    digits = max(places, 1)
    return f"{_decimal(value, digits, decimal.ROUND_HALF_UP).normalize(decimal.Context(prec=digits)):g}"


def _half_up(value: Fraction, places: int) -> int:
    """How many units of the last decimal place. A half goes away from zero, as with money."""
    units = math.floor(abs(value) * Fraction(10) ** places + Fraction(1, 2))
    return -units if value < 0 else units


def _decimal(value: Fraction, digits: int, rounding: str) -> Decimal:
    return decimal.Context(prec=digits, rounding=rounding).divide(value.numerator, value.denominator)


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _whole(x: Number, least: int, most: int, role: str) -> int:
    if x.exact is None or x.exact.denominator != 1 or not least <= x.exact <= most:
        raise CalculationError(f"{role} must be a whole number from {least} to {most}.")
    return int(x.exact)


def _for_logarithm(x: Number) -> Number:
    if x.low <= 0:
        raise UndecidedError("A logarithm needs a positive number. Check the sign.")
    return x


def _exact_root(value: Fraction, degree: int) -> Fraction | None:
    if degree > 100:  # Seldom exact, and slow to try.
        return None
    root = Fraction(_whole_root(value.numerator, degree), _whole_root(value.denominator, degree))
    return root if root**degree == value else None


def _whole_root(n: int, degree: int) -> int:
    """The root of a positive integer, rounded down, by Newton's method from above."""
    root = 1 << -(-n.bit_length() // degree)
    while (closer := ((degree - 1) * root + n // root ** (degree - 1)) // degree) < root:
        root = closer
    return root
