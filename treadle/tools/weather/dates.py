"""A day, as people write it in English or Chinese. What could mean two days is refused."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from dateutil import parser
from langchain_core.tools import ToolException

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_NEAR = {
    -3: "大前天",
    -2: "(the )?day before yesterday|前天",
    -1: "yesterday|last night|昨[天日晚]",
    0: "|today|now|tonight|今[天日晚早]|[现現]在",
    1: "tomorrow|明[天日晚早]",
    2: "(the )?day after tomorrow|[后後]天",
    3: "大[后後]天",
}
_PART_OF_DAY = re.compile(r"\s*((this )?(morning|afternoon|evening)|(?<=tomorrow )night|[早晚]上|[上中下]午)$")
_DIGITS = str.maketrans("〇零一二两三四五六七八九", "001223456789")
_WEEKS = {"上": -1, "这": 0, "這": 0, "本": 0, "下": 1, "下下": 2}
_YEARS = {"前年": -2, "去年": -1, "今年": 0, "明年": 1}


def read_day(written: str, today: date) -> date:
    text = _PART_OF_DAY.sub("", " ".join(unicodedata.normalize("NFKC", written).lower().split()))
    with suppress(ValueError, OverflowError):
        for reader in (_relative, _weekday, _calendar):
            if day := reader(_in_figures(text), today):
                return day
    raise ToolException(f"{written!r} is not one clear day. Write it as YYYY-MM-DD. Today is {today} there.")


def _in_figures(text: str) -> str:
    """二十五 becomes 25, and 二〇二六 2026."""
    return re.sub(r"(\d?)十(\d?)", lambda ten: f"{ten[1] or 1}{ten[2] or 0}", text.translate(_DIGITS))


def _relative(text: str, today: date) -> date | None:
    for days, words in _NEAR.items():
        if re.fullmatch(words, text):
            return today + timedelta(days)
    for sign, words in ((1, r"in (\d+) days?|(\d+) ?天[以之]?[后後]"), (-1, r"(\d+) days? ago|(\d+) ?天[以之]?前")):
        if found := re.fullmatch(words, text):
            return today + timedelta(sign * int(found[1] or found[2]))
    return None


def _weekday(text: str, today: date) -> date | None:
    if found := re.fullmatch(r"(?:(下下|[上这這本下])[个個]?)?(?:[周週]|星期|[礼禮]拜)([1-7日天])", text):
        ahead = (int(found[2]) if found[2].isdigit() else 7) - today.isoweekday()
        # 下周五 is the Friday of next week, where "next Friday" is the first one after today.
        return today + timedelta(ahead + 7 * _WEEKS[found[1]] if found[1] else ahead % 7)
    if found := re.fullmatch(r"(?:(this|on|next|last) )?([a-z]{3,9})\.?", text):
        for number, name in enumerate(WEEKDAYS):
            if name.lower().startswith(found[2]):
                ahead = (number - today.weekday()) % 7
                return today + timedelta({"next": ahead or 7, "last": ahead - 7}.get(found[1], ahead))
    return None


def _calendar(text: str, today: date) -> date | None:
    for word, years in _YEARS.items():
        text = text.replace(word, f"{today.year + years}年")
    if found := re.fullmatch(r"(\d{4}) ?[-/.年]? ?(\d\d?) ?[-/.月] ?(\d\d?) ?[日号號]?([t ]\d\d?:.*)?", text):
        return date(*map(int, found.group(1, 2, 3)))
    if found := re.fullmatch(r"(\d\d?) ?月 ?(\d\d?) ?[日号號]?", text):
        return _nearest(int(found[1]), int(found[2]), today)
    if re.fullmatch(r"\d{8}", text):
        return date.fromisoformat(text)
    if re.fullmatch(r"\d{6}|\d\d?(\W\d\d?){2}", text):
        return None  # 25/12/26 begins with the year in China, and ends with it elsewhere

    # dateutil guesses the order and fills in what is missing. So it reads twice, with other guesses each
    # time, and only what both readings agree on was written. Both years are leap years.
    one, other = (
        parser.parse(text, default=datetime.combine(default, time()), dayfirst=dayfirst, ignoretz=True).date()
        for default, dayfirst in ((date(2000, 1, 1), False), (date(2004, 3, 2), True))
    )
    if (one.month, one.day) != (other.month, other.day):
        return None
    return one if one == other else _nearest(one.month, one.day, today)


def _nearest(month: int, day: int, today: date) -> date | None:
    """Late in December, 1月2日 is next year's."""
    days = []
    for year in (today.year - 1, today.year, today.year + 1):
        with suppress(ValueError):
            days.append(date(year, month, day))
    return min(days, key=lambda each: abs(each - today), default=None)
