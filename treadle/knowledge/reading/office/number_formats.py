"""Displaying a cell's number as its format code says, such as `#,##0.00` or `yyyy"年"m"月"`."""

import calendar
import operator
import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import cache

# The codes that a file names by number alone. Excel shows 14 and 22 in the order of its user's country, which the file
# does not tell, so they are written year first. Those from 27 to 36 and from 50 are as in Chinese Excel.
BUILT_IN = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    14: "yyyy-mm-dd",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    22: "yyyy-mm-dd h:mm",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
    31: "yyyy年m月d日",
    30: "m-d-yy",
    32: "h时mm分",
    33: "h时mm分ss秒",
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
    **dict.fromkeys((27, 36, 50, 52, 57), "yyyy年m月"),
    **dict.fromkeys((28, 29, 51, 53, 54, 58), "m月d日"),
    **dict.fromkeys((34, 55), "上午/下午h时mm分"),
    **dict.fromkeys((35, 56), "上午/下午h时mm分ss秒"),
}

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|上午/下午|e[+-]|y+|m+|d+|h+|s+|a{3,4}|.', re.I | re.S
)
_DATE_PART = re.compile(r"y+|m+|d+|h+|s+|a{3,4}|\[(?:h+|m+|s+)\]", re.I)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+\.?\d*)\]")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
_FRACTION = re.compile(r"(?P<whole>[#0,]+ +)?[?#0]+/(?:(?P<fixed>[1-9]\d*)|(?P<free>[?#0]+))")
_HALF_DAYS = {"am/pm": ("AM", "PM"), "a/p": ("A", "P"), "上午/下午": ("上午", "下午")}
_MARK_OF_LOSS = re.compile(r"[-(−△▲▼↓]|[^\W\d_]")
_DIGITS = ("0", "#", "?")
_LAST_MOMENT = Decimal("2958465.99999")  # This is the end of the year 9999.
_DAYS_TO_1904 = 1462
_WIDE = Context(prec=400, rounding=ROUND_HALF_UP)


def display(value: float, code: str, *, counts_from_1904: bool = False) -> str:
    number = Decimal(f"{value:.15g}")  # Excel keeps 15 digits.
    if not number.is_finite():
        return str(value)
    tokens, sign = _choose_section(number, code)
    if any(map(_DATE_PART.fullmatch, tokens)):
        # A script may write a unit without its quotes, as in `0.00 USD`, whose letters are no date.
        if _has_digit_places(tokens) and "yy" not in code.lower():
            return _general(number)
        has_day = any(token[0] in "yYdD" for token in tokens)
        last_moment = _LAST_MOMENT
        if counts_from_1904:
            last_moment -= _DAYS_TO_1904
        if abs(number) > last_moment or (number < 0 and has_day):
            return _general(number)
        return sign + _date(abs(number), tokens, counts_from_1904).strip()
    text = _number(abs(number), tokens).strip()
    return sign + text if re.search("[1-9]", text) else text


def display_text(text: str, code: str) -> str:
    """Return a cell's text as its format code shows it, as in `"No. "@`."""
    sections = _sections(code)
    if len(sections) < 4 and "@" not in sections[-1]:
        return text
    return "".join(text if token.lower() in ("@", "general") else _literal(token) for token in sections[-1])


def _has_digit_places(tokens: list[str]) -> bool:
    """Whether a code has places for digits, other than for parts of a second."""
    bare = "".join(token for token in tokens if not token.startswith(('"', "\\", "[", "_", "*")))
    return any(digit in re.sub(r"(?i)(?:s|^)\.0+", "", bare) for digit in _DIGITS)


@cache
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code.replace("G/通用格式", "General") or "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections[:4]


def _choose_section(number: Decimal, code: str) -> tuple[list[str], str]:
    """Return the part of the code that is for this number, and the sign to put before it."""
    sections = _sections(code)[:3]
    sign = "-" if number < 0 else ""
    if _CONDITION.search(code):
        for tokens in sections:
            condition = _CONDITION.search("".join(tokens))
            if not condition or _COMPARISONS.get(condition[1], operator.ne)(number, Decimal(condition[2])):
                return tokens, "" if {"-", "\\-", "(", "\\("} & set(tokens) else sign
        return ["General"], sign
    sections = [tokens for at, tokens in enumerate(sections) if at == 0 or "@" not in tokens]
    if number < 0 and len(sections) > 1:
        # Text has no colour, so a number that only red shows to be negative gets its sign back.
        positive, negative = (set("".join(map(_literal, tokens))) for tokens in sections[:2])
        is_marked = not sections[1] or any(map(_MARK_OF_LOSS.match, negative - positive))
        return sections[1], "" if is_marked else sign
    if number == 0 and len(sections) > 2:
        return sections[2], ""
    return sections[0], sign


def _literal(token: str) -> str:
    if token.lower() == "general":
        return ""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token.startswith(("[", "_", "*")):
        return ""
    return token.strip('"') if token.startswith('"') else token.removeprefix("\\")


def _general(number: Decimal) -> str:
    if -9 <= number.adjusted() < 0:
        return f"{number.normalize():f}"
    return f"{float(number):.15g}".upper()


def _round(number: Decimal, places: int) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), context=_WIDE)


def _number(number: Decimal, tokens: list[str]) -> str:
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    number *= 100 ** tokens.count("%")
    if not places:
        return "".join(_general(number) if token.lower() in ("general", "@") else _literal(token) for token in tokens)
    plain = "".join(map(_literal, tokens))
    if "/" in tokens and (fraction := _FRACTION.search(plain)):
        return plain.replace(fraction[0], _fraction(number, fraction))
    for at, token in enumerate(tokens):
        if token.lower() in ("e+", "e-"):
            return _scientific(number, tokens[:at], tokens[at + 1 :])

    point = tokens.index(".") if "." in tokens else len(tokens)
    is_grouped = False
    for at, token in enumerate(tokens):
        if token == "," and at > places[0]:
            if any(at < place < point for place in places):
                is_grouped = True
            else:
                number /= 1000
    before, after = ([token for token in part if token != ","] for part in (tokens[:point], tokens[point + 1 :]))
    whole, _, decimals = f"{_round(number, sum(token in _DIGITS for token in after)):f}".partition(".")
    text = _whole_part(whole, before, is_grouped)
    if point < len(tokens):
        text += "." + _decimal_part(decimals, after)
    return text


def _whole_part(digits: str, tokens: list[str], is_grouped: bool) -> str:
    """Fill the places from the right. The first takes the digits that are left over."""
    digits = digits.lstrip("0").zfill(tokens.count("0"))
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    pieces = ["" if token in _DIGITS else _literal(token) for token in tokens]
    if not places:
        return "".join(pieces) + digits
    if is_grouped:
        digits = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", digits)
    else:
        for at in reversed(places[1:]):
            digits, pieces[at] = digits[:-1], digits[-1:]
    pieces[places[0]] = digits
    return "".join(pieces)


def _decimal_part(digits: str, tokens: list[str]) -> str:
    remaining = iter(digits.rstrip("0"))
    return "".join(next(remaining, token.strip("#?")) if token in _DIGITS else _literal(token) for token in tokens)


def _scientific(number: Decimal, mantissa: list[str], exponent: list[str]) -> str:
    whole, _, decimals = "".join(token for token in mantissa if token in (*_DIGITS, ".")).partition(".")
    step = max(1, len(whole))
    power = number.adjusted() // step * step if number else 0
    if _round(number.scaleb(-power), len(decimals)) >= 10**step:
        power += step
    sign = "-" if power < 0 else "+"
    return f"{_number(number.scaleb(-power), mantissa)}E{sign}{_number(Decimal(abs(power)), exponent)}"


def _fraction(number: Decimal, form: re.Match[str]) -> str:
    if form["fixed"]:
        denominator = int(form["fixed"])
        numerator = int(_round(number * denominator, 0))
    else:
        numerator, denominator = Fraction(number).limit_denominator(10 ** len(form["free"]) - 1).as_integer_ratio()
    if not form["whole"]:
        return f"{numerator}/{denominator}"
    whole, numerator = divmod(numerator, denominator)
    if not numerator:
        return str(whole)
    return f"{whole or ''} {numerator}/{denominator}".strip()


def _date(days: Decimal, tokens: list[str], counts_from_1904: bool) -> str:
    lower = [token.lower() for token in tokens]
    seconds = _round(days * 86400, tokens.count("0"))
    moment = _day_zero(days, counts_from_1904) + timedelta(seconds=int(seconds))
    hour = moment.hour
    if _HALF_DAYS.keys() & set(lower):
        hour = hour % 12 or 12
    names = _texts_by_token(moment)
    numbers = {"y": moment.year, "m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    elapsed = {"h": int(seconds) // 3600, "m": int(seconds) // 60, "s": int(seconds)}
    decimals = iter(f"{seconds:f}".partition(".")[2])
    letters = {at: token.strip("[")[0] for at, token in enumerate(lower) if _DATE_PART.fullmatch(token)}

    pieces = []
    for at, token in enumerate(lower):
        if token in names:
            pieces.append(names[token])
        elif at not in letters:
            pieces.append(next(decimals) if token == "0" else _literal(tokens[at]))
        elif token.startswith("["):
            pieces.append(str(elapsed[letters[at]]).zfill(len(token) - 2))
        else:
            value = moment.minute if _is_minutes(at, letters) else numbers[letters[at]]
            pieces.append(str(value).zfill(min(2, len(token))))
    return "".join(pieces)


def _day_zero(days: Decimal, counts_from_1904: bool) -> datetime:
    """Return the day from which so many days are counted."""
    if counts_from_1904:
        return datetime.fromisoformat("1904-01-01")
    if days < 60:  # Excel counts a 29 February 1900, which there never was.
        return datetime.fromisoformat("1899-12-31")
    return datetime.fromisoformat("1899-12-30")


def _texts_by_token(moment: datetime) -> dict[str, str]:
    """Return the text of each token whose meaning does not depend on the rest of its code."""
    month = calendar.month_name[moment.month]
    weekday = calendar.day_name[moment.weekday()]
    chinese_day = "一二三四五六日"[moment.weekday()]
    texts = {"mmm": month[:3], "mmmm": month, "mmmmm": month[0], "ddd": weekday[:3], "dddd": weekday}
    texts |= {"e": str(moment.year), "e-": f"{moment.year}-", "g": ""}  # An era's year is written as the common one.
    texts |= {"aaa": chinese_day, "aaaa": f"星期{chinese_day}"}
    texts |= dict.fromkeys(("y", "yy"), f"{moment:%y}")
    for token, (morning, afternoon) in _HALF_DAYS.items():
        texts[token] = morning if moment.hour < 12 else afternoon
    return texts


def _is_minutes(at: int, letters: dict[int, str]) -> bool:
    """An m is minutes after hours or before seconds, and otherwise the month."""
    before = [letter for other, letter in letters.items() if other < at]
    after = [letter for other, letter in letters.items() if other > at]
    return letters[at] == "m" and (before[-1:] == ["h"] or after[:1] == ["s"])
