"""Parsing a day as people write it in English or Chinese. Text that could mean two different days is refused."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from dateutil import parser
from langchain_core.tools import ToolException

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_WORDS_BY_DAY_OFFSET = {
    -3: "大前天",
    -2: "(the )?day before yesterday|前天",
    -1: "yesterday|last night|昨[天日晚]",
    0: "|today|now|tonight|今[天日晚早]|[现現]在",  # Empty text means today too.
    1: "tomorrow|明[天日晚早]",
    2: "(the )?day after tomorrow|[后後]天",
    3: "大[后後]天",
}
_PART_OF_DAY = re.compile(r"\s*((this )?(morning|afternoon|evening)|(?<=tomorrow )night|[早晚]上|[上中下]午)$")
_DIGITS = str.maketrans("〇零一二两三四五六七八九", "001223456789")
_WEEK_OFFSETS = {"上": -1, "这": 0, "這": 0, "本": 0, "下": 1, "下下": 2}
_YEAR_OFFSETS = {"前年": -2, "去年": -1, "今年": 0, "明年": 1}


def parse_day(written: str, today: date) -> date:
    """Return the day that the text names, or raise a ToolException that asks for YYYY-MM-DD."""
    text = unicodedata.normalize("NFKC", written).lower()
    text = " ".join(text.split())
    text = _PART_OF_DAY.sub("", text)
    text = _to_arabic_numerals(text)
    with suppress(ValueError, OverflowError):
        for parse in (_parse_relative_day, _parse_chinese_weekday, _parse_english_weekday, _parse_calendar_date):
            day = parse(text, today)
            if day:
                return day
    raise ToolException(f"{written!r} is not one clear day. Write it as YYYY-MM-DD. Today is {today} there.")


def _to_arabic_numerals(text: str) -> str:
    """Replace Chinese numerals, so that 二十五 becomes 25 and 二〇二六 becomes 2026."""

    def replace_ten(match: re.Match[str]) -> str:
        tens = match[1] or "1"
        ones = match[2] or "0"
        return tens + ones

    return re.sub(r"(\d?)十(\d?)", replace_ten, text.translate(_DIGITS))


def _parse_relative_day(text: str, today: date) -> date | None:
    for offset, words in _WORDS_BY_DAY_OFFSET.items():
        if re.fullmatch(words, text):
            return today + timedelta(days=offset)
    later = re.fullmatch(r"in (\d+) days?|(\d+) ?天[以之]?[后後]", text)
    if later:
        return today + timedelta(days=int(later[1] or later[2]))
    earlier = re.fullmatch(r"(\d+) days? ago|(\d+) ?天[以之]?前", text)
    if earlier:
        return today - timedelta(days=int(earlier[1] or earlier[2]))
    return None


def _parse_chinese_weekday(text: str, today: date) -> date | None:
    match = re.fullmatch(r"(?:(下下|[上这這本下])[个個]?)?(?:[周週]|星期|[礼禮]拜)([1-7日天])", text)
    if not match:
        return None
    week, weekday = match.groups()
    if weekday in ("日", "天"):
        weekday = "7"
    days_ahead = int(weekday) - today.isoweekday()
    if week:
        # 下周五 is the Friday of next week, whereas "next Friday" is the first one after today.
        return today + timedelta(days=days_ahead, weeks=_WEEK_OFFSETS[week])
    return today + timedelta(days=days_ahead % 7)


def _parse_english_weekday(text: str, today: date) -> date | None:
    match = re.fullmatch(r"(?:(this|on|next|last) )?([a-z]{3,9})\.?", text)
    if not match:
        return None
    qualifier, abbreviation = match.groups()
    for number, name in enumerate(WEEKDAYS):
        if name.lower().startswith(abbreviation):
            days_ahead = (number - today.weekday()) % 7
            if qualifier == "next" and days_ahead == 0:
                days_ahead = 7
            elif qualifier == "last":
                days_ahead -= 7
            return today + timedelta(days=days_ahead)
    return None


def _parse_calendar_date(text: str, today: date) -> date | None:
    for word, offset in _YEAR_OFFSETS.items():
        text = text.replace(word, f"{today.year + offset}年")
    year_first = re.fullmatch(r"(\d{4}) ?[-/.年]? ?(\d\d?) ?[-/.月] ?(\d\d?) ?[日号號]?([t ]\d\d?:.*)?", text)
    if year_first:
        return date(int(year_first[1]), int(year_first[2]), int(year_first[3]))
    without_year = re.fullmatch(r"(\d\d?) ?月 ?(\d\d?) ?[日号號]?", text)
    if without_year:
        return _nearest_date(int(without_year[1]), int(without_year[2]), today)
    if re.fullmatch(r"\d{8}", text):
        return date.fromisoformat(text)
    if re.fullmatch(r"\d{6}|\d\d?(\W\d\d?){2}", text):
        return None  # 25/12/26 begins with the year in China, and ends with it elsewhere.
    return _parse_with_dateutil(text, today)


def _parse_with_dateutil(text: str, today: date) -> date | None:
    """Parse any other format, without accepting dateutil's guesses.

    dateutil guesses the order of the parts, and fills in those that are missing. So the text is parsed twice, with
    different guesses, and only what both results agree on was really written. Both default years are leap years.
    """
    first_default = datetime.combine(date(2000, 1, 1), time())
    second_default = datetime.combine(date(2004, 3, 2), time())
    first = parser.parse(text, default=first_default, dayfirst=False, ignoretz=True).date()
    second = parser.parse(text, default=second_default, dayfirst=True, ignoretz=True).date()
    if first == second:
        return first
    if first.month == second.month and first.day == second.day:
        return _nearest_date(first.month, first.day, today)
    return None


def _nearest_date(month: int, day: int, today: date) -> date | None:
    """Choose the year that puts the date closest to today. Late in December, 1月2日 is in the next year."""
    candidates = []
    for year in (today.year - 1, today.year, today.year + 1):
        with suppress(ValueError):
            candidates.append(date(year, month, day))
    return min(candidates, key=lambda candidate: abs(candidate - today), default=None)
