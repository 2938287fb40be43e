"""The calculator tool, which reads an expression as people type it. Nothing is run as code."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress

from langchain_core.tools import ToolException, tool

from treadle.tools.arithmetic import MAX_PLACES, Arithmetic, CalculationError, Number, UndecidedError, show

_MAX_LENGTH = 1000
_MAX_DEPTH = 50

# Not NFKC, which would turn 2² into 22, and 1½ into 11/2.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("×✕✖⋅∗÷∕−–[]【】", "*****//--()()")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_GROUPED = r"[1-9][0-9]{0,2}(?:,[0-9]{3})+(?![0-9])"
_TOKEN = re.compile(
    rf"""(?P<number>(?:(?:{_GROUPED}|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?)
    | (?P<superscript>⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)
    | (?P<percent>%(?=\s*(?:$|[)*/^,+x]|-\s))|(?<=\S)%(?=\s+-))  # No operand follows, so no remainder.
    | (?P<unclear>(?<=\S)%(?=-))
    | (?P<other>x(?![a-z])|[a-z_][a-z_0-9]*|\*\*|//|\S)""",
    re.VERBOSE,
)
_SYNTAX = (
    "Use numbers, + - * / // % ^ ( ), pi, e, and "
    "sqrt, abs, round, floor, ceil, min, max, exp, ln, log10, log(x, base), factorial."
)


@tool(parse_docstring=True)
def calculate(expression: str, precision: int = 10) -> str:
    """Calculate a math expression. Use it for any arithmetic.

    Args:
        expression: For example "15 * 8" or "sqrt(2) + 3^2".
        precision: Decimal places to round to.
    """
    if not 0 <= precision <= MAX_PLACES:
        raise ToolException(f"precision is the number of decimal places, from 0 to {MAX_PLACES}.")
    if len(expression) > _MAX_LENGTH:
        raise ToolException(f"The expression is over {_MAX_LENGTH} characters long. Calculate it in parts.")
    try:
        with suppress(UndecidedError):
            return show(_Reader(expression, Arithmetic(digits=70)).read(), precision)
        return show(_Reader(expression, Arithmetic(digits=300)).read(), precision)
    except CalculationError as error:
        raise ToolException(str(error)) from None


def _tokens(expression: str) -> list[tuple[str, str]]:
    """Each token's kind and text, then an empty one for the end."""
    text = expression.translate(_PLAIN).lower().replace("π", " pi ")
    text = text.rstrip().removesuffix("?").rstrip().removesuffix("=")
    # The maximum of one number makes no sense, so the commas of max(100,200) separate arguments.
    text = re.sub(rf"(?:min|max)\({_GROUPED}\)", lambda call: call[0].replace(",", ", "), text)
    tokens = [(match.lastgroup or "", match[0]) for match in _TOKEN.finditer(text)]
    return [*tokens, ("end", "")]


class _Reader:
    """Recursive descent that calculates as it reads. The methods go from loosest binding to tightest."""

    def __init__(self, expression: str, arithmetic: Arithmetic) -> None:
        self._tokens = _tokens(expression)
        self._position = 0
        self._depth = 0
        self._in_list = False
        self._math = math = arithmetic
        self._products = {
            "*": math.multiply,
            "x": math.multiply,
            "/": math.divide,
            "//": math.quotient,
            "%": math.remainder,
        }
        self._constants = {"pi": math.pi, "e": math.e}
        unary = (math.sqrt, math.abs, math.floor, math.ceil, math.exp, math.ln, math.log10, math.factorial)
        self._unary = {function.__name__: function for function in unary}
        self._listed: dict[str, Callable[..., Number]] = {
            "round": math.round,
            "min": math.min,
            "max": math.max,
            "log": math.log,
            "pow": math.power,
        }

    def read(self) -> Number:
        value = self._sum()
        if self._take_kind("end") is None:
            raise self._unexpected()
        return value

    def _sum(self) -> Number:
        start = self._position
        value = self._product()
        # In 1 + 5% and 10% + 5%, it is clear what the percentage is of.
        clear = value.exact == 1 or self._is_percentage(start)
        while sign := self._take("+", "-"):
            start = self._position
            term = self._product()
            if self._is_percentage(start) and not clear:
                raise CalculationError("Adding a percentage is ambiguous. Write 200 * (1 + 10%) or 200 + 0.1.")
            clear = clear and self._is_percentage(start)
            value = self._math.add(value, term if sign == "+" else -term)
        return value

    def _product(self) -> Number:
        value = self._signed()
        while operator := self._take(*self._products):
            value = self._products[operator](value, self._signed())
        return value

    def _signed(self) -> Number:
        # Every recursion passes through here.
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise CalculationError("The expression is nested too deeply. Calculate it in parts.")
        match self._take("+", "-", "√"):
            case "+":
                value = self._signed()
            case "-":
                value = -self._signed()
            case "√":
                value = self._math.sqrt(self._signed())
            case _:
                value = self._power()
        self._depth -= 1
        return value

    def _power(self) -> Number:
        value = self._atom()
        if exponent := self._take_kind("superscript"):
            value = self._math.power(value, self._math.literal(exponent.translate(_SUPERSCRIPTS)))
        elif self._take_kind("percent"):
            value = self._math.divide(value, self._math.number(100))
        elif self._take("!"):
            value = self._math.factorial(value)
        return self._math.power(value, self._signed()) if self._take("^", "**") else value

    def _atom(self) -> Number:
        if text := self._take_kind("number"):
            if "," in text and self._in_list:
                raise CalculationError(
                    f"{text} is ambiguous here. Drop thousands separators, and put a space between arguments."
                )
            return self._math.literal(text.replace(",", ""))
        if name := self._take(*self._constants):
            return self._constants[name]()
        if name := self._take(*self._unary):
            return self._unary[name](*self._bracketed(listed=False))
        if name := self._take(*self._listed):
            arguments = self._bracketed(listed=True)
            try:
                inspect.signature(self._listed[name]).bind(*arguments)
            except TypeError:
                raise CalculationError(f"{name} has the wrong number of arguments. {_SYNTAX}") from None
            return self._listed[name](*arguments)
        return self._bracketed(listed=False)[0]

    def _bracketed(self, *, listed: bool) -> list[Number]:
        if not self._take("("):
            raise self._unexpected()
        outer, self._in_list = self._in_list, listed
        values = [self._sum()]
        while listed and self._take(","):
            values.append(self._sum())
        if not self._take(")"):
            raise self._unexpected()
        self._in_list = outer
        return values

    def _is_percentage(self, start: int) -> bool:
        return [kind for kind, _ in self._tokens[start : self._position]] == ["number", "percent"]

    def _take(self, *texts: str) -> str | None:
        _, text = self._tokens[self._position]
        return self._take_kind("other") if text in texts else None

    def _take_kind(self, wanted: str) -> str | None:
        kind, text = self._tokens[self._position]
        if kind != wanted:
            return None
        self._position += 1
        return text

    def _unexpected(self) -> CalculationError:
        kind, text = self._tokens[self._position]
        if kind == "end":
            return CalculationError("The expression is incomplete. Check for a missing number or bracket.")
        if kind == "unclear":
            return CalculationError("% is ambiguous here. Write (50%) for a percentage, 7 % (-3) for a remainder.")
        if text == ",":
            return CalculationError("A comma is ambiguous here. Write decimals with a point, as in 1.5.")
        if kind == "number" or text in ("(", "√", *self._constants, *self._unary, *self._listed):
            return CalculationError(f"An operator or a bracket is missing before {text!r}. Multiply with *.")
        return CalculationError(f"{text[:20]!r} is not understood here. {_SYNTAX}")
