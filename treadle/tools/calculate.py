"""The calculator tool, which reads an expression as people type it. Nothing is run as code."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress

from langchain_core.tools import ToolException, tool

from treadle.tools.arithmetic import MAX_PLACES, Arithmetic, CalculationError, Interval, UndecidedError, format_result

_MAX_LENGTH = 1000
_MAX_DEPTH = 50

# Full-width forms and other symbols, mapped to ASCII. NFKC would also turn 2² into 22, and 1½ into 11/2.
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
            return _evaluate(expression, precision, working_digits=70)
        return _evaluate(expression, precision, working_digits=300)
    except CalculationError as error:
        raise ToolException(str(error)) from None


def _evaluate(expression: str, precision: int, *, working_digits: int) -> str:
    value = _Parser(expression, Arithmetic(working_digits)).evaluate()
    return format_result(value, precision)


def _tokenize(expression: str) -> list[tuple[str, str]]:
    """Return each token's kind and text, followed by a token of the kind "end"."""
    text = expression.translate(_PLAIN).lower().replace("π", " pi ")
    text = text.rstrip().removesuffix("?").rstrip().removesuffix("=")
    # The maximum of one number makes no sense, so the commas of max(100,200) separate arguments.
    text = re.sub(rf"(?:min|max)\({_GROUPED}\)", lambda call: call[0].replace(",", ", "), text)
    tokens = [(match.lastgroup or "", match[0]) for match in _TOKEN.finditer(text)]
    return [*tokens, ("end", "")]


class _Parser:
    """A recursive-descent parser that calculates as it goes. Its methods are in order of rising precedence."""

    def __init__(self, expression: str, arithmetic: Arithmetic) -> None:
        self._tokens = _tokenize(expression)
        self._position = 0
        self._depth = 0
        self._in_argument_list = False
        self._math = arithmetic
        self._product_operators = {
            "*": arithmetic.multiply,
            "x": arithmetic.multiply,
            "/": arithmetic.divide,
            "//": arithmetic.quotient,
            "%": arithmetic.remainder,
        }
        self._constants = {"pi": arithmetic.pi, "e": arithmetic.e}
        self._unary_functions = {
            "sqrt": arithmetic.sqrt,
            "abs": arithmetic.abs,
            "floor": arithmetic.floor,
            "ceil": arithmetic.ceil,
            "exp": arithmetic.exp,
            "ln": arithmetic.ln,
            "log10": arithmetic.log10,
            "factorial": arithmetic.factorial,
        }
        self._list_functions: dict[str, Callable[..., Interval]] = {
            "round": arithmetic.round,
            "min": arithmetic.min,
            "max": arithmetic.max,
            "log": arithmetic.log,
            "pow": arithmetic.power,
        }

    def evaluate(self) -> Interval:
        """Return the value of the whole expression."""
        value = self._sum()
        if self._take_kind("end") is None:
            raise self._unexpected()
        return value

    def _sum(self) -> Interval:
        start = self._position
        value = self._product()
        # Adding a percentage is ambiguous, except to 1 or to other percentages, as in 1 + 5% and 10% + 5%.
        percentage_allowed = value.exact == 1 or self._is_percentage(start)
        while True:
            sign = self._take("+", "-")
            if sign is None:
                return value
            start = self._position
            term = self._product()
            if not self._is_percentage(start):
                percentage_allowed = False
            elif not percentage_allowed:
                raise CalculationError("Adding a percentage is ambiguous. Write 200 * (1 + 10%) or 200 + 0.1.")
            if sign == "-":
                term = -term
            value = self._math.add(value, term)

    def _product(self) -> Interval:
        value = self._signed()
        while True:
            operator = self._take(*self._product_operators)
            if operator is None:
                return value
            value = self._product_operators[operator](value, self._signed())

    def _signed(self) -> Interval:
        # Every recursion passes through this method, so the depth is counted here.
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

    def _power(self) -> Interval:
        value = self._atom()
        superscript = self._take_kind("superscript")
        if superscript:
            exponent = self._math.literal(superscript.translate(_SUPERSCRIPTS))
            value = self._math.power(value, exponent)
        elif self._take_kind("percent"):
            value = self._math.divide(value, self._math.number(100))
        elif self._take("!"):
            value = self._math.factorial(value)
        if self._take("^", "**"):
            return self._math.power(value, self._signed())
        return value

    def _atom(self) -> Interval:
        number = self._take_kind("number")
        if number:
            if "," in number and self._in_argument_list:
                raise CalculationError(
                    f"{number} is ambiguous here. Drop thousands separators, and put a space between arguments."
                )
            return self._math.literal(number.replace(",", ""))

        name = self._take(*self._constants, *self._unary_functions, *self._list_functions)
        if name is None:
            [value] = self._bracketed(is_list=False)
            return value
        if name in self._constants:
            return self._constants[name]()
        if name in self._unary_functions:
            [argument] = self._bracketed(is_list=False)
            return self._unary_functions[name](argument)
        return self._call_list_function(name)

    def _call_list_function(self, name: str) -> Interval:
        function = self._list_functions[name]
        arguments = self._bracketed(is_list=True)
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError:
            raise CalculationError(f"{name} has the wrong number of arguments. {_SYNTAX}") from None
        return function(*arguments)

    def _bracketed(self, *, is_list: bool) -> list[Interval]:
        """Parse one expression in brackets or, with `is_list`, several that are separated by commas."""
        if not self._take("("):
            raise self._unexpected()
        was_in_list = self._in_argument_list
        self._in_argument_list = is_list
        values = [self._sum()]
        while is_list and self._take(","):
            values.append(self._sum())
        if not self._take(")"):
            raise self._unexpected()
        self._in_argument_list = was_in_list
        return values

    def _is_percentage(self, start: int) -> bool:
        """Return whether the tokens from `start` up to the current one are just a number and a percent sign."""
        kinds = [kind for kind, _ in self._tokens[start : self._position]]
        return kinds == ["number", "percent"]

    def _take(self, *texts: str) -> str | None:
        """Consume and return the next token, if it is one of these operators or names."""
        _, text = self._tokens[self._position]
        if text not in texts:
            return None
        return self._take_kind("other")

    def _take_kind(self, wanted: str) -> str | None:
        """Consume and return the next token, if it is of this kind."""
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
        if kind == "number" or text in ("(", "√", *self._constants, *self._unary_functions, *self._list_functions):
            return CalculationError(f"An operator or a bracket is missing before {text!r}. Multiply with *.")
        return CalculationError(f"{text[:20]!r} is not understood here. {_SYNTAX}")
