import math
import operator
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.tools import ToolException

from treadle.tools.calculate import calculate

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("15 * 8", "120"),
        ("0.1 + 0.2", "0.3"),
        ("1 / 3 * 3", "1"),
        ("2.50 * 40", "100"),
        ("-0.0", "0"),
        ("2 + 3 * 4 - 6 / 2", "11"),
        ("-2^2", "-4"),
        ("2^3^2", "512"),
        ("2 ** -2", "0.25"),
        ("7 // 2", "3"),
        ("7 % 3", "1"),
        ("7%3", "1"),
        ("7 % -3", "-2"),
        ("2^200 + 1", str(2**200 + 1)),
        ("(-1)^(10^30 + 1)", "-1"),
        # As people type it.
        ("（１２＋3）×7", "105"),
        ("１．５ ÷ 3 − 1 ＝ ？", "-0.5"),
        ("15x8=", "120"),
        ("[1 + 2] * 3", "9"),
        ("007 + 08", "15"),
        ("1,234,567.5 + 1", "1234568.5"),
        ("1.5E3 + .5", "1500.5"),
        ("2²", "4"),
        ("2¹⁰ + 10⁻³", "1024.001"),
        ("√16 + 5!", "124"),
        ("50%", "0.5"),
        ("200*15%+1", "31"),
        ("50% - 3", "-2.5"),
        ("200 * (1 + 10%)", "220"),
        ("10% + 5%", "0.15"),
        # Functions.
        ("sqrt(2)", "1.4142135624"),
        ("sqrt(2)^2", "2"),
        ("sqrt(1,000,000) + sqrt(0)", "1000"),
        ("27^(2/3) - 9", "0"),
        ("abs(-3) + floor(-1.5) + ceil(1.2)", "3"),
        ("round(2.5) + round(1.005, 2) + round(1250, -2)", "1304.01"),
        ("min(3, 1,2) + max(100,200)", "201"),
        ("2 * π", "6.2831853072"),
        ("ln(e) + log10(1000) + log(8, 2) + exp(0) + pow(2, 3)", "16"),
        ("factorial(25)", str(math.factorial(25))),
        ("(1 + 1/10^9)^(10^9)", "2.7182818271"),
        # Where floats, or any fixed number of digits, go wrong.
        ("10^100 + 0.5 - 10^100", "0.5"),
        ("sqrt(10^120 + 1) - 10^60", "5e-61"),
        ("floor(sqrt(2) * 10^100)", str(math.isqrt(2 * 10**200))),
        ("1 / 3e20", "3.333333333e-21"),
    ],
)
def test_results(expression, result):
    assert calculate.invoke({"expression": expression}) == result


@pytest.mark.parametrize(
    ("expression", "precision", "result"),
    [
        ("100 / 3", 4, "33.3333"),
        ("2.675", 2, "2.68"),
        ("-2.5", 0, "-3"),
        ("99.999", 2, "100"),
        ("100", 0, "100"),
        ("sqrt(6.25)", 0, "3"),
        ("-1 / 3000", 2, "-0.00033"),
        ("pi", 50, "3.14159265358979323846264338327950288419716939937511"),
    ],
)
def test_precision_is_decimal_places_rounded_half_up(expression, precision, result):
    assert calculate.func(expression, precision) == result


@pytest.mark.parametrize("precision", [-1, 51, 10**9])
def test_precision_is_bounded(precision):
    with pytest.raises(ToolException, match="from 0 to 50"):
        calculate.func("1 / 3", precision)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("1/0", "Division by zero"),
        ("5 % 0", "Division by zero"),
        ("0^-1", "Division by zero"),
        ("1 / (sqrt(2)^2 - 2)", "Division by zero"),
        ("9**9**9**9", "too large"),
        ("1e999999999", "too large"),
        ("0.1^(10^9)", "too small"),
        ("99999999!", "from 0 to 1000"),
        ("round(1, 10^9)", "from -50 to 50"),
        pytest.param("(" * 400 + "1" + ")" * 400, "nested too deeply", id="brackets"),
        pytest.param("-" * 900 + "1", "nested too deeply", id="signs"),
        pytest.param("1+" * 100_000 + "1", "characters long", id="long"),
        ("__import__('os').getcwd()", "not understood"),
        ("(1).real", "not understood"),
        ("sin(1)", "Use numbers"),
        ("1½", "not understood"),
        ("5!!", "not understood"),
        ("", "incomplete"),
        ("(1 + 2", "incomplete"),
        ("1,5", "comma is ambiguous"),
        ("0,500", "comma is ambiguous"),
        ("1,2345", "comma is ambiguous"),
        ("max(1,500, 2)", "1,500 is ambiguous"),
        ("200 + 10%", "percentage is ambiguous"),
        ("7%-3", "% is ambiguous"),
        ("6 / 2(1 + 2)", "operator or a bracket is missing"),
        ("1 000", "operator or a bracket is missing"),
        ("log(100)", "number of arguments"),
        ("sqrt(-1)", "positive number"),
        ("ln(0)", "positive number"),
        ("pi * 10^1000", "cannot be found reliably"),
        ("sqrt(10^2000 + 1) - 10^1000", "cannot be found reliably"),
        ("sqrt(2)^2 - 2", "may not be exactly 0"),
    ],
)
def test_errors_name_the_cause(expression, cause):
    with pytest.raises(ToolException, match=cause):
        calculate.func(expression)


OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
}


def combine(left, symbol, right):
    if symbol in "/%" and right[1] == 0:
        return left
    return f"({left[0]}) {symbol} ({right[0]})", OPERATORS[symbol](left[1], right[1])


expressions = st.recursive(
    st.decimals(-(10**12), 10**12, places=4).map(lambda number: (str(number), Fraction(number))),
    lambda parts: st.builds(combine, parts, st.sampled_from(list(OPERATORS)), parts),
    max_leaves=8,
)


@seeded
@given(expressions, st.integers(0, 50))
def test_agrees_with_fractions(case, precision):
    expression, value = case
    wide = Context(prec=1000, rounding=ROUND_HALF_UP)
    rounded = wide.quantize(wide.divide(value.numerator, value.denominator), Decimal(f"1e-{precision}"))
    tiny = Context(prec=max(precision, 1), rounding=ROUND_HALF_UP).divide(value.numerator, value.denominator)
    assert Decimal(calculate.func(expression, precision)) == (rounded or tiny)


@seeded
@given(st.lists(st.sampled_from([*"0129.,e+-*/^%()!²√ ", "pi", "ln(", "exp(", "max(", "round("]), max_size=12))
def test_any_input_gets_a_number_or_a_tool_error(pieces):
    try:
        result = calculate.func("".join(pieces))
    except ToolException as error:
        assert str(error).endswith(".")
    else:
        assert Decimal(result).is_finite()
