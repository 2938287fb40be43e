"""Interval arithmetic for the calculator, so that it never shows a wrong digit.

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
_EXACT_BITS = 15_000  # A longer fraction is slow, so it is replaced by bounds.
_OUT_OF_RANGE = f"A number is too large or too small. Keep within 1e-{MAX_DIGITS} and 1e{MAX_DIGITS}."


class CalculationError(Exception):
    """The expression has no result, for the reason in the message."""


class UndecidedError(CalculationError):
    """The bounds are too far apart to give a result. More working digits may help."""


@dataclass(frozen=True)
class Interval:
    """A number that is known to lie between two bounds. They are equal if it is exact."""

    low: Fraction
    high: Fraction

    @property
    def bounds(self) -> set[Fraction]:
        """The distinct bounds, so that an exact number is calculated only once."""
        return {self.low, self.high}

    @property
    def exact(self) -> Fraction | None:
        """The number's value, or None if only its bounds are known."""
        if self.low == self.high:
            return self.low
        return None

    @property
    def may_be_zero(self) -> bool:
        """Whether 0 lies within the bounds."""
        return self.low <= 0 <= self.high

    def __neg__(self) -> "Interval":
        return Interval(-self.high, -self.low)


class Arithmetic:
    """Operations on intervals, with `digits` significant digits for a result that cannot be exact."""

    def __init__(self, digits: int) -> None:
        self._digits = digits

    def number(self, *candidates: Fraction | int) -> Interval:
        """Return the narrowest interval that covers all the candidates."""
        low = Fraction(min(candidates))
        high = Fraction(max(candidates))
        size = max(-low, high)
        if size >= _LIMIT or 0 < size * _LIMIT < 1:
            raise CalculationError(_OUT_OF_RANGE)
        if max(_bit_length(low), _bit_length(high)) > _EXACT_BITS:
            low, high = map(Fraction, self._decimal_bounds(Interval(low, high)))
        return Interval(low, high)

    def literal(self, text: str) -> Interval:
        """Parse a decimal number, which may have an exponent."""
        exponent = int(text.partition("e")[2] or 0)
        if abs(exponent) > 2 * MAX_DIGITS:
            raise CalculationError(_OUT_OF_RANGE)
        return self.number(Fraction(text))

    def add(self, x: Interval, y: Interval) -> Interval:
        """Return x + y."""
        return self.number(x.low + y.low, x.high + y.high)

    def multiply(self, x: Interval, y: Interval) -> Interval:
        """Return x * y."""
        return self.number(*(a * b for a in x.bounds for b in y.bounds))

    def divide(self, x: Interval, y: Interval) -> Interval:
        """Return x / y."""
        if y.may_be_zero:
            raise UndecidedError("Division by zero has no result. Check the divisor.")
        return self.number(*(a / b for a in x.bounds for b in y.bounds))

    def quotient(self, x: Interval, y: Interval) -> Interval:
        """Return x // y."""
        return self.floor(self.divide(x, y))

    def remainder(self, x: Interval, y: Interval) -> Interval:
        """Return x % y, which has the sign of y."""
        return self.add(x, -self.multiply(y, self.quotient(x, y)))

    def power(self, x: Interval, y: Interval) -> Interval:
        """Return x to the power y, exactly where that is possible."""
        if y.exact is not None and y.exact.denominator == 1:
            return self._integer_power(x, int(y.exact))
        if x.exact == 0 and y.low > 0:
            return x
        if x.low <= 0:
            raise UndecidedError("A root or a fractional power needs a positive number. Check the sign.")
        if x.exact and y.exact:
            root = _exact_root(x.exact, y.exact.denominator)
            if root:
                return self._integer_power(self.number(root), y.exact.numerator)
        return self.exp(self.multiply(y, self.ln(x)))

    def _integer_power(self, x: Interval, n: int) -> Interval:
        if n < 0:
            x = self.divide(self.number(1), x)
            n = -n
        result_bits = (max(map(_bit_length, x.bounds)) - 1) * n
        if result_bits <= _EXACT_BITS:
            bases = x.bounds
            if x.may_be_zero:
                bases.add(Fraction(0))  # An even power is smallest at 0, which lies between the bounds.
            return self.number(*(base**n for base in bases))

        if x.may_be_zero:
            raise UndecidedError("The base of a power is too close to 0. Simplify the expression.")
        logarithm = self.multiply(self.number(n), self.ln(self.abs(x)))
        magnitude = self.exp(logarithm)
        if x.high < 0 and n % 2 == 1:
            return -magnitude
        return magnitude

    def sqrt(self, x: Interval) -> Interval:
        """Return the square root of x."""
        return self.power(x, self.number(Fraction(1, 2)))

    def exp(self, x: Interval) -> Interval:
        """Return e to the power x."""
        if self.abs(x).high > MAX_DIGITS * math.log(10):
            raise UndecidedError(_OUT_OF_RANGE)
        return self._apply_increasing(decimal.Context.exp, x)

    def ln(self, x: Interval) -> Interval:
        """Return the natural logarithm of x."""
        return self._apply_increasing(decimal.Context.ln, _check_log_argument(x))

    def log10(self, x: Interval) -> Interval:
        """Return the logarithm of x to base 10."""
        return self._apply_increasing(decimal.Context.log10, _check_log_argument(x))

    def log(self, x: Interval, base: Interval) -> Interval:
        """Return the logarithm of x to the given base."""
        return self.divide(self.log10(x), self.log10(base))

    def abs(self, x: Interval) -> Interval:
        """Return the absolute value of x."""
        return self.number(max(x.low, -x.high, Fraction(0)), max(-x.low, x.high))

    def floor(self, x: Interval) -> Interval:
        """Round down to an integer."""
        return self.number(*map(math.floor, x.bounds))

    def ceil(self, x: Interval) -> Interval:
        """Round up to an integer."""
        return -self.floor(-x)

    def round(self, x: Interval, places: Interval | None = None) -> Interval:
        """Round to a number of decimal places, by default 0. A half goes away from zero."""
        n = 0
        if places is not None:
            n = _require_integer(places, -MAX_PLACES, MAX_PLACES, "round's second argument")
        return self.number(*(_round_half_up(a, n) / Fraction(10) ** n for a in x.bounds))

    def min(self, *xs: Interval) -> Interval:
        """Return the smallest of the numbers."""
        return Interval(min(x.low for x in xs), min(x.high for x in xs))

    def max(self, *xs: Interval) -> Interval:
        """Return the largest of the numbers."""
        return Interval(max(x.low for x in xs), max(x.high for x in xs))

    def factorial(self, x: Interval) -> Interval:
        """Return the factorial of an integer from 0 to 1000."""
        return self.number(math.factorial(_require_integer(x, 0, 1000, "A factorial's argument")))

    def e(self) -> Interval:
        """Return bounds on e."""
        return self.exp(self.number(1))

    def pi(self) -> Interval:
        """Return bounds on π, from Euler's series."""
        # The series is summed in integers. Each term is short by less than 2 units, and so is the tail.
        unit = 10**self._digits
        term = 2 * unit
        total = 0
        count = 0
        while term:
            total += term
            count += 1
            term = term * count // (2 * count + 1)
        return self.number(Fraction(total, unit), Fraction(total + 2 * count + 4, unit))

    def _decimal_bounds(self, x: Interval) -> tuple[Decimal, Decimal]:
        return (
            _to_decimal(x.low, self._digits, decimal.ROUND_FLOOR),
            _to_decimal(x.high, self._digits, decimal.ROUND_CEILING),
        )

    def _apply_increasing(self, function: Callable[[decimal.Context, Decimal], Decimal], x: Interval) -> Interval:
        """Apply an increasing function. `decimal` rounds it correctly, so one step outward covers the true value."""
        context = decimal.Context(prec=self._digits)
        results = [function(context, bound) for bound in sorted(set(self._decimal_bounds(x)))]
        if context.flags[decimal.Inexact]:
            # A result of 0 is always exact, so it is not widened.
            inexact = [result for result in results if result != 0]
            for result in inexact:
                results += [context.next_minus(result), context.next_plus(result)]
        return self.number(*map(Fraction, results))


def format_result(x: Interval, places: int) -> str:
    """Format a number, rounded half up to `places`. One that would round to 0 keeps that many significant digits."""
    texts = {_format_value(bound, places) for bound in x.bounds}
    if len(texts) == 1:
        return texts.pop()
    if x.may_be_zero and not any(_round_half_up(bound, MAX_PLACES) for bound in x.bounds):
        raise UndecidedError(f"The result is 0 to {MAX_PLACES} decimal places, but may not be exactly 0.")
    raise UndecidedError("The result's digits cannot be found reliably. Simplify the expression.")


def _format_value(value: Fraction, places: int) -> str:
    units = _round_half_up(value, places)
    if units == 0:
        digits = max(places, 1)
        rounded = _to_decimal(value, digits, decimal.ROUND_HALF_UP)
        return format(rounded.normalize(decimal.Context(prec=digits)), "g")
    text = format(Decimal(f"{units}e-{places}"), "f")
    if places:
        text = text.rstrip("0").rstrip(".")
    return text


def _round_half_up(value: Fraction, places: int) -> int:
    """Return the value in units of its last decimal place. A half goes away from zero, as with money."""
    units = math.floor(abs(value) * Fraction(10) ** places + Fraction(1, 2))
    if value < 0:
        return -units
    return units


def _to_decimal(value: Fraction, digits: int, rounding: str) -> Decimal:
    return decimal.Context(prec=digits, rounding=rounding).divide(value.numerator, value.denominator)


def _bit_length(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _require_integer(x: Interval, least: int, most: int, role: str) -> int:
    if x.exact is None or x.exact.denominator != 1 or not least <= x.exact <= most:
        raise CalculationError(f"{role} must be a whole number from {least} to {most}.")
    return int(x.exact)


def _check_log_argument(x: Interval) -> Interval:
    if x.low <= 0:
        raise UndecidedError("A logarithm needs a positive number. Check the sign.")
    return x


def _exact_root(value: Fraction, degree: int) -> Fraction | None:
    if degree > 100:  # Such a root is seldom exact, and slow to try.
        return None
    root = Fraction(_integer_root(value.numerator, degree), _integer_root(value.denominator, degree))
    if root**degree != value:
        return None
    return root


def _integer_root(n: int, degree: int) -> int:
    """Return the root of a positive integer, rounded down. It uses Newton's method, starting from above."""
    root = 1 << math.ceil(n.bit_length() / degree)
    while True:
        closer = ((degree - 1) * root + n // root ** (degree - 1)) // degree
        if closer >= root:
            return root
        root = closer
