"""Each format is read as a person reads it. The readers are called in this process, which costs far less."""

import json
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.knowledge import cases
from tests.knowledge.files import at, deck, drawn, text_box, word_of, workbook
from treadle.attachments import conversion
from treadle.errors import UnreadableFileError
from treadle.knowledge import limits
from treadle.knowledge.reading.formats import BY_SUFFIX, format_of
from treadle.knowledge.reading.office.number_formats import display, display_text
from treadle.knowledge.reading.passages import Passage
from treadle.knowledge.reading.reader import read
from treadle.knowledge.reading.unread import Unread

ROWS = [["City", "Fee"], *([f"Town number {number}", f"{number}.50"] for number in range(150))]


def parse(name, data):
    return format_of(name).parse(data.encode() if isinstance(data, str) else data)


@pytest.mark.parametrize("name", cases.CASES)
def test_a_case_reads_as_it_looks(name):
    make, text, unread = cases.CASES[name]

    reading = parse(name, make())

    assert [passage.text for passage in reading.passages] == [text]
    assert sorted(each.kind for each in reading.unread) == sorted(unread)


def long_pdf():
    pages = (ROWS[start : start + 51] for start in range(0, 151, 51))
    return drawn(
        *(
            "".join(at(50, 800 - 14 * n, a) + at(200, 800 - 14 * n, b) for n, (a, b) in enumerate(page))
            for page in pages
        )
    )


LONG_TABLES = {
    "a.csv": lambda: "\n".join(map(",".join, ROWS)),
    "a.md": lambda: "\n".join(map(" | ".join, [ROWS[0], ["---", "---"], *ROWS[1:]])),
    "a.html": lambda: "<table>" + "".join(f"<tr><td>{city}<td>{fee}" for city, fee in ROWS),
    "a.docx": lambda: word_of(cases.table(*ROWS)),
    "a.xlsx": lambda: workbook(ROWS),
    "a.pdf": long_pdf,
}


@pytest.mark.parametrize("name", LONG_TABLES)
def test_each_passage_of_a_long_table_has_its_header_and_whole_rows(name):
    texts = [passage.text for passage in parse(name, LONG_TABLES[name]()).passages]

    assert len(texts) > 3
    assert all(text.startswith("City | Fee\n") and len(text) <= 1000 for text in texts)
    rows = [line for text in texts for line in text.splitlines() if line.startswith("Town")]
    assert rows == [" | ".join(row) for row in ROWS[1:]]


def test_a_row_too_long_for_a_passage_names_its_columns_and_repeats_its_first_cell():
    header, *passages = parse("a.csv", f"Item,Terms,Fee\nLamp,{'No returns. ' * 200},12").passages

    assert header.text == "Item | Terms | Fee\nItem: Lamp"
    assert all(passage.text.startswith("Item: Lamp\n") and len(passage.text) <= 1000 for passage in passages)
    assert passages[-1].text.endswith("\nFee: 12")


@pytest.mark.parametrize(
    ("name", "start", "item"),
    [
        ("a.md", "Never returned:\n\n1. Food\n", "   - Kind {}\n"),
        ("a.html", "Never returned:<ol><li>Food<ul>", "<li>Kind {}"),
    ],
)
def test_each_passage_of_a_long_list_says_what_its_items_are_under(name, start, item):
    texts = [passage.text for passage in parse(name, start + "".join(map(item.format, range(200)))).passages]

    assert len(texts) > 2
    assert all(text.replace("\n\n", "\n").startswith("Never returned:\n1. Food\n") for text in texts)
    assert sum(text.count("- Kind") for text in texts) == 200


def test_sheets_are_cited_by_their_rows_and_slides_by_their_numbers():
    def titled(slide, _):
        slide.shapes.title.text, slide.placeholders[1].text = "Returns", "7 days"

    first, second, *_ = parse("a.xlsx", workbook([["Fees for 2026"], [], *ROWS])).passages
    last_row = 3 + first.text.count("Town")

    assert first.heading == f"Fees, rows 1-{last_row}"
    assert second.heading.startswith(f"Fees, rows {last_row + 1}-")
    assert second.text.startswith(f"Fees for 2026\nCity | Fee\nTown number {last_row - 3} |")
    assert parse("a.csv", "\n\nCity,Fee\nRome,4").passages == [Passage("City | Fee\nRome | 4", heading="rows 3-4")]
    assert parse("a.pptx", deck(titled, layout=1)).passages == [Passage("- 7 days", heading="slide 1, Returns")]


def test_a_row_of_units_is_repeated_with_the_header():
    passages = parse("a.csv", "\n".join(map(",".join, [ROWS[0], ["", "yuan"], *ROWS[1:]]))).passages

    assert passages[-1].text.startswith("City | Fee\n | yuan\nTown")


def test_a_second_table_on_a_sheet_has_its_own_header():
    passages = parse("a.xlsx", workbook([["Plan", "Seats"], ["Basic", 5], [], *ROWS])).passages

    assert passages[-1].text.startswith("City | Fee\n")


@pytest.mark.parametrize(
    ("above", "repeated"),
    [
        ("Plan,Fee\nBasic,5元\n\nCity,Days", "City | Days"),
        ("Plan,Fee\nBasic,5\nBefore tax\n\nCity,Days", "City | Days"),
        ("Plan,Fee\nBasic,5\n\nSales\nCity,2025,2026", "Sales\nCity | 2025 | 2026"),
        ("Plan,Fee,Tax\nBasic,5,1\n\nPlus,2000,2020", "Plan | Fee | Tax"),
        ("客户：甲,日期：3月1日\n城市,2026年", "客户：甲 | 日期：3月1日\n城市 | 2026年"),
        ("City,Fee\nMembers\nRome,4\nGuests", "City | Fee\nGuests"),
    ],
)
def test_a_later_passage_repeats_what_its_own_rows_are_under(above, repeated):
    passages = parse("a.csv", "\n".join([above, *map(",".join, ROWS[1:])])).passages

    assert passages[-1].text.startswith(f"{repeated}\nTown")


def test_a_pdf_keeps_its_heading_on_the_next_page():
    data = drawn(at(50, 800, "Returns", size=18) + at(50, 770, cases.LEFT[0]), at(50, 800, cases.LEFT[1]))

    assert parse("a.pdf", data).passages == [
        Passage(f"Returns\n\n{cases.LEFT[0]}", 1, "Returns"),
        Passage(cases.LEFT[1], 2, "Returns"),
    ]


def test_a_csv_whose_columns_are_in_doubt_says_where():
    assert parse("a.csv", "Item,Fee\nLamp,5\nDesk,1,200\nPen,2").unread == [Unread("ragged", 1, ["row 3"])]
    with pytest.raises(UnreadableFileError, match="row 2 is never closed"):
        parse("a.csv", 'Item,Fee\n"Lamp,5\nDesk,7')


DISPLAYED = [
    (2.675, "0.00", "2.68"),
    (-1234.5, "#,##0.00_);[Red](#,##0.00)", "(1,234.50)"),
    (-5, "0;[Red]0", "-5"),
    (-5, "[$€-407]0.00", "-€5.00"),
    (0, '_(* #,##0_);_(* (#,##0);_(* "-"_);_(@_)', "-"),
    (1_250_000, '0.0,,"M"', "1.3M"),
    (123_456, '0\\.0,"万"', "12.3万"),
    (13_800_138_000, "000-0000-0000", "138-0013-8000"),
    (13_800_138_000, "General", "13800138000"),
    (12_345, "0.00E+00", "1.23E+04"),
    (1.5, "# ?/?", "1 1/2"),
    (50, '[>=100]0" boxes";0" pieces"', "50 pieces"),
    (46_082.75, "dd/mm/yyyy hh:mm", "01/03/2026 18:00"),
    (46_082.75, "[$-409]mmm d, yy h:mm AM/PM;@", "Mar 1, 26 6:00 PM"),
    (46_082, "m月d日 aaaa", "3月1日 星期日"),
    (2_958_465, "yyyy-mm-dd", "9999-12-31"),
    (-3, "yyyy-mm-dd", "-3"),
    (0.001, "mm:ss.0", "01:26.4"),
    (-5, '0"元";[Red]0"元"', "-5元"),
    (-5, '0" CR";0" DR"', "5 DR"),
    (1234.5, "#,##0.00 USD", "1234.5"),
    (46_082, "yyyy-mm-dd 00:00", "2026-03-01 00:00"),
    (46_082, "[$-404]e年m月", "2026年3月"),
    (0.000035, "General", "0.000035"),
    (1234.5, "G/通用格式", "1234.5"),
]


def test_numbers_and_dates_are_as_displayed():
    assert [(value, code, display(value, code)) for value, code, _ in DISPLAYED] == DISPLAYED
    assert display(0, "yyyy-mm-dd", counts_from_1904=True) == "1904-01-01"
    assert [display_text("A1", code) for code in ('"No. "@', "0;0;0;", "0.00")] == ["No. A1", "", "A1"]


def test_far_cells_and_wide_spans_cost_nothing(monkeypatch):
    def far(sheet):
        sheet["XFD1048576"] = 7
        sheet.merged_cells.add("A1:XFC1")

    monkeypatch.setattr(limits, "TABLE_CELLS", 5000)
    wide = word_of(cases.table([cases.cell("a", '<w:gridSpan w:val="999999999"/>'), "b"]))

    assert parse("a.xlsx", workbook([["a"]], far)).passages == [Passage("a\n | 7", heading="Fees, rows 1-1048576")]
    assert parse("a.docx", wide).passages == parse("a.html", "<table><td colspan=999999999>a<td>b").passages
    with pytest.raises(UnreadableFileError, match="more than 5,000 cells"):
        parse("a.html", "<table><tr><td colspan=1000 rowspan=0>a<td>b" + "<tr>" * 9)


def test_deep_nesting_ends_only_its_reader():
    with pytest.raises(UnreadableFileError, match="cannot be read as Markdown"):
        read("a.md", b"<ul><li>" * 2000)


def test_an_attachment_tells_the_model_what_it_lacks():
    text = conversion.convert(conversion.suffix_of("a.xlsx"), cases.CASES["formula.xlsx"][0]())["text"]

    assert text.startswith("[Not read, so missing below: formulas with no stored value (1: Fees!B2).")
    assert text.endswith("# Fees\n\nFee | Tax\n5 | [no stored value]")
    assert BY_SUFFIX.keys() <= conversion.MEDIA_TYPES.keys()


READ_WITHOUT = """
import json, pathlib, sys
sys.modules.update(dict.fromkeys(json.loads(sys.argv[1]).keys() - sys.modules.keys()))
from treadle.knowledge.reading.formats import format_of
for path in pathlib.Path(sys.argv[2]).iterdir():
    print(path.suffix, format_of(path.name).parse(path.read_bytes()).passages[0].text)
"""


def test_a_plain_install_reads_every_format_that_the_page_offers(tmp_path):
    """Every package that a plain install would lack is made impossible to import."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    installed, waiting = {"treadle"}, list(map(Requirement, project["dependencies"]))
    while waiting:
        needed = waiting.pop()
        name = canonicalize_name(needed.name)
        if name not in installed and (not needed.marker or needed.marker.evaluate({"extra": ""})):
            installed.add(name)
            waiting += map(Requirement, requires(name) or [])
    absent = {
        module: names
        for module, names in packages_distributions().items()
        if installed.isdisjoint(map(canonicalize_name, names))
    }
    made = {
        ".pdf": drawn(at(50, 800, "Tea")),
        ".docx": word_of(cases.para("Tea")),
        ".xlsx": workbook([["Tea"]]),
        ".pptx": deck(lambda slide, _: text_box(slide, "Tea")),
    }
    for suffix in BY_SUFFIX:
        (tmp_path / f"a{suffix}").write_bytes(made.get(suffix, b"Tea"))

    printed = subprocess.check_output([sys.executable, "-c", READ_WITHOUT, json.dumps(absent), tmp_path], text=True)

    assert {"openpyxl", "docx", "pptx"} <= absent.keys()
    assert sorted(printed.splitlines()) == sorted(f"{suffix} Tea" for suffix in BY_SUFFIX)
    assert project["optional-dependencies"]["documents"] == []


@pytest.mark.parametrize("rows", [1, 20, 200])
@pytest.mark.parametrize(
    ("header", "encoding"),
    [("Fee (£)", "cp1252"), ("Fee (¥)", "cp1252"), ("Café", "cp1252"), ("订单金额", "gbk"), ("訂單金額", "big5")],
)
def test_a_short_header_above_ascii_rows_is_read_rightly_or_reported(header, encoding, rows):
    source = f"Id,{header}\n" + "".join(f"A-{number:04},{number * 7}.50\n" for number in range(rows))
    reading = format_of("fees.csv").parse(source.encode(encoding))

    is_right = header in reading.passages[0].text
    is_reported = [each.kind for each in reading.unread] == ["encoding"]
    assert is_right or (is_reported and encoding == "gbk")
