import sys
import zlib
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from tests.knowledge.files import pdf, picture, word
from treadle.errors import InvalidInputError
from treadle.knowledge import limits
from treadle.knowledge.reading.formats import format_of
from treadle.knowledge.reading.passages import Passage
from treadle.knowledge.reading.reader import read

GUIDE = """---
title: Guide
---
# 售后

## Returns
七天内可退货。
```sh
# not a heading
```

Empty
-----
# Shipping
Two days.
"""


def parse(name, data):
    """`read`, without the cost of a process."""
    return format_of(name).parse(data).passages


@pytest.mark.parametrize(
    "data",
    [GUIDE.encode(), GUIDE.encode("utf-8-sig"), *(GUIDE.replace("\n", end).encode() for end in ("\r\n", "\r"))],
    ids=["plain", "bom", "crlf", "cr"],
)
def test_markdown_is_divided_at_its_headings(data):
    assert read("GUIDE.MD", data) == [
        Passage("title: Guide"),
        Passage("七天内可退货。\n\n```sh\n# not a heading\n```", heading="售后 > Returns"),
        Passage("Empty", heading="售后 > Empty"),
        Passage("Two days.", heading="Shipping"),
    ]


@pytest.mark.parametrize("sentence", ["第{}条规定了退货的期限。", "Rule {} sets the time for a return. "])
def test_long_text_is_cut_between_sentences_and_none_is_lost(sentence):
    sentences = [sentence.format(number) for number in range(2000)]

    texts = [passage.text for passage in read("a.txt", "".join(sentences).encode())]

    assert all(len(text) <= 1000 and text[-1] in "。." for text in texts)
    assert all(any(sentence.strip() in text for text in texts) for sentence in sentences)


def test_one_endless_line_is_split():
    assert "".join(passage.text for passage in parse("a.txt", b"a" * 300_000)).count("a") >= 300_000


def test_pasted_spaces_and_colour_codes_are_tidied():
    assert read("a.txt", "\x1b[32mIn\xa0full.\x1b[0m\x1a".encode()) == [Passage("In full.")]


def test_html_gives_what_a_reader_sees():
    page = """<title>Help</title><style>p {}</style><nav>Home <script>x()</script></nav>
        <h2>Fees &amp; <i>taxes</i></h2><p>No <b>hid</b>den
        fees.<p hidden>Draft</p><ul><li>One<li>Two</ul>
        <table><tr><th>City<th>Days<tr><td>北京<td>2</table><pre>a\n  b</pre>"""

    assert read("a.HTM", page.encode()) == [
        Passage("No hidden fees.\n\n- One\n- Two\n\nCity | Days\n北京 | 2\n\na\n  b", heading="Help > Fees & taxes")
    ]


@pytest.mark.parametrize(
    "data",
    [
        '<meta charset="gb2312"><p>退货'.encode("gbk"),
        "<p>退货".encode("utf-16"),
        "<p>退货".encode("utf-8-sig"),
        ("<div>" * 3000 + "退货").encode(),
    ],
    ids=["declared", "utf-16", "bom", "deep"],
)
def test_html_as_it_is_saved(data):
    assert parse("a.html", data) == [Passage("退货")]


def test_a_pdf_keeps_its_page_numbers():
    assert read("a.PDF", pdf("Our guaran-\ntee holds.", "", "七天内可退货")) == [
        Passage("Our guarantee holds.", page=1),
        Passage("七天内可退货", page=3),
    ]


def test_word_keeps_its_headings_and_tables():
    assert read("a.docx", word()) == [Passage("运费由买家承担。\n\nExpress | 12 yuan", heading="售后 > Fees")]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("picture.txt", picture().getvalue(), "not text"),
        ("blank.txt", b" \r\n", "no text"),
        ("scan.pdf", pdf("", ""), "PDF has no text.*OCR"),
        ("cut.pdf", pdf("Returns")[:40], "damaged"),
        ("renamed.docx", b"\xd0\xcf\x11\xe0", "old .doc"),
        ("empty-zip.docx", b"PK\x05\x06" + bytes(18), "not a .docx"),
        ("old.doc", b"Returns", r"Save it as one of.*\.docx"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_refusal_names_the_cause(name, data, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(name, data)


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("FILE_BYTES", "larger than"), ("DOCUMENT_CHARS", "2 characters"), ("DOCUMENT_PASSAGES", "2 passages")],
)
def test_size_is_limited(monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 2)

    with pytest.raises(InvalidInputError, match=cause):
        read("a.txt", b"word " * 1000)


def test_a_zip_bomb_is_refused_unopened(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10**6)
    with ZipFile(saved := BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(2 * 10**6))

    with pytest.raises(InvalidInputError, match="unpacks to more than 1 MB"):
        parse("a.docx", saved.getvalue())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
def test_a_pdf_bomb_ends_only_its_reader(monkeypatch):
    monkeypatch.setattr(limits, "READER_BYTES", 150_000_000)
    assert read("fine.pdf", pdf("Returns")) == [Passage("Returns", page=1)]

    with pytest.raises(InvalidInputError, match="more than 150 MB of memory"):
        read("bomb.pdf", pdf(zlib.compress(b"0 0 1 1 re f " * 2_000_000, 1)))


def test_a_slow_reader_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "READER_SECONDS", 0)

    with pytest.raises(InvalidInputError, match="took more than"):
        read("a.pdf", pdf("Returns"))
