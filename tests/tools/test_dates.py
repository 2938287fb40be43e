from datetime import date

import pytest
from langchain_core.tools import ToolException

from treadle.tools.dates import parse_day

FRIDAY = date(2026, 12, 25)
SPELLINGS = {
    "2026-12-25": ["", " Today ", "今天", "今晚", "this afternoon", "现在", "Friday", "周五", "this Fri"],
    "2026-12-26": ["tomorrow", "tomorrow night", "明天下午", "Saturday", "12/26", "26.12.2026", "12月26号"],
    "2026-12-27": ["后天", "the day after tomorrow", "星期天", "本周日", "in 2 days", "两天后", "十二月二十七日"],
    "2026-12-24": ["yesterday", "昨天", "last night", "last Thursday", "这周四", "1 day ago"],
    "2026-12-15": ["十天前", "上周二", "上个星期二"],
    "2026-12-28": ["大后天", "周一", "下周一", "next Monday"],
    "2027-01-01": ["next Friday", "下周五", "1月1日", "Jan 1", "1st of January", "明年1月1日"],
    "2025-03-04": [
        *["2025-03-04", "2025/3/4", "2025.3.4", "20250304", "2025-03-04T08:00:00Z", "２０２５－０３－０４"],
        *["2025年3月4日", "2025 年 3 月 4 日", "二〇二五年三月四日", "去年3月4号", "March 4th, 2025", "4 Mar 2025"],
    ],
    "2000-02-29": ["Feb 29, 2000"],
}


@pytest.mark.parametrize("day", SPELLINGS)
def test_a_day_is_read_as_people_write_it(day):
    read = {written: parse_day(written, FRIDAY).isoformat() for written in SPELLINGS[day]}

    assert read == dict.fromkeys(SPELLINGS[day], day)


@pytest.mark.parametrize(
    "written",
    ["3/4/2025", "25/12/26", "2026-02-30", "March", "2025-03", "25", "next week", "周末", "in 99999999999 days"],
)
def test_what_is_not_one_day_is_refused_with_the_remedy(written):
    with pytest.raises(ToolException, match=r"Write it as YYYY-MM-DD\. Today is 2026-12-25"):
        parse_day(written, FRIDAY)
