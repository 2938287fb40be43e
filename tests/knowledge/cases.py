"""Documents that are easy to misread, each with the text that a person reads in it.

A case is a function that makes the file, the text, and the kinds of content that must be reported as unread.
"""

from datetime import datetime, timedelta

from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font, PatternFill
from pptx.chart.data import CategoryChartData
from pptx.dml.color import RGBColor
from pptx.enum.chart import XL_CHART_TYPE

from tests.knowledge.files import at, deck, drawn, picture, scripted_workbook, text_box, word_of, workbook

CASES = {}


def case(name, make, text, *unread):
    CASES[name] = (make, text, list(unread))


# Word


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def para(*runs, style=""):
    content = "".join(piece if piece.startswith("<") else run(piece) for piece in runs)
    return f"<w:p><w:pPr>{style}</w:pPr>{content}</w:p>"


def cell(content, style=""):
    return f"<w:tc><w:tcPr>{style}</w:tcPr>{content if content.startswith('<') else para(content)}</w:tc>"


def table(*rows):
    cells = ["".join(text if text.startswith(("<w:tc>", "<w:trPr>")) else cell(text) for text in row) for row in rows]
    grid = '<w:gridCol w:w="2000"/>' * len(rows[0])
    return f"<w:tbl><w:tblGrid>{grid}</w:tblGrid>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def item(text, level):
    return para(text, style=f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="1"/></w:numPr>')


def word(name, body, text, *unread, **parts):
    case(f"{name}.docx", lambda: word_of(body, **parts), text, *unread)


RAISED = '<w:vertAlign w:val="superscript"/>'
WHITE = '<w:color w:val="FFFFFF"/>'
NUMBERING = """<w:abstractNum w:abstractNumId="0">
    <w:lvl w:ilvl="0"><w:start w:val="11"/><w:numFmt w:val="chineseCounting"/><w:lvlText w:val="第%1条"/></w:lvl>
    <w:lvl w:ilvl="1"><w:start w:val="1"/><w:numFmt w:val="lowerLetter"/><w:lvlText w:val="(%2)"/></w:lvl>
    </w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>"""
BOX = f"<w:txbxContent>{para('14 days')}</w:txbxContent>"

word("struck", para("Within ", run("30", "<w:strike/>"), "14 days", run("!", "<w:dstrike/>")), "Within 14 days")
word(
    "tracked",
    para("Pay 3", "<w:del><w:r><w:delText>0</w:delText></w:r></w:del>", f"<w:ins>{run('5')}</w:ins>")
    + table(["Fee", "5"], ["<w:trPr><w:del/></w:trPr>", "Old", "9"]),
    "Pay 35\n\nFee | 5",
)
word("cover", para('<w:r><w:drawing><w:anchor behindDoc="1"/></w:drawing></w:r>', run("Fees", WHITE)), "Fees")
word("split-number", para("1", run("00", "<w:b/>"), " yuan"), "100 yuan")
word("raised", para("10", run("5", RAISED), " and 500", run("1", RAISED)), "10^5 and 500^1")
word("lowered", para("101", run("2", '<w:vertAlign w:val="subscript"/>')), "101_2")
word(
    "footnote",
    para("Pay 500", '<w:r><w:footnoteReference w:id="2"/></w:r>', " now"),
    "Pay 500 [Note: Before tax] now",
    footnotes=f'<w:footnote w:id="2">{para("Before tax")}</w:footnote>',
)
word(
    "comment",
    para("Pay 500", '<w:r><w:commentReference w:id="0"/></w:r>'),
    "Pay 500",
    comments=f'<w:comment w:id="0">{para("Make it 900")}</w:comment>',
)
word("hidden", para("Pay 5", run(" or 3", "<w:vanish/>")), "Pay 5")
word(
    "hidden-by-style",
    para("Pay 5", run(" or 3", '<w:rStyle w:val="B"/>')),
    "Pay 5",
    styles='<w:style w:type="character" w:styleId="A"><w:name w:val="A"/><w:rPr><w:vanish/></w:rPr></w:style>'
    '<w:style w:type="character" w:styleId="B"><w:name w:val="B"/><w:basedOn w:val="A"/></w:style>',
)
word(
    "white-and-tiny",
    para("Pay 5", run(" or 3", WHITE), run(" or 2", '<w:sz w:val="2"/>'))
    + para(run("On blue", WHITE), style='<w:shd w:val="clear" w:fill="000080"/>'),
    "Pay 5\n\nOn blue",
)
word(
    "merged",
    table(
        ["Zone", "City", "Fee"],
        [cell("North", '<w:vMerge w:val="restart"/>'), "Beijing", "10"],
        [cell("", "<w:vMerge/>"), "Tianjin", "12"],
        ["South", cell("Free", '<w:gridSpan w:val="2"/>')],
    ),
    "Zone | City | Fee\nNorth | Beijing | 10\nNorth | Tianjin | 12\nSouth | Free | Free",
)
word(
    "nested",
    table(["Plan", "Fee"], ["A", cell(table(["1", "20"], ["2", "30"]) + para())], ["B", para("4") + para("5")]),
    "Plan | Fee\nA | 1 \\| 20; 2 \\| 30\nB | 4; 5",
)
word(
    "numbered",
    item("退货", 0) + item("7 天", 1) + item("14 天", 1) + item("换货", 0) + item("30 天", 1),
    "第十一条 退货\n  (a) 7 天\n  (b) 14 天\n第十二条 换货\n  (a) 30 天",
    numbering=NUMBERING,
)
word(
    "equation",
    para(
        "Fee: ",
        "<m:oMath><m:f><m:num><m:r><m:t>a+1</m:t></m:r></m:num><m:den><m:sSup><m:e><m:r><m:t>2</m:t></m:r></m:e>"
        "<m:sup><m:r><m:t>3</m:t></m:r></m:sup></m:sSup></m:den></m:f></m:oMath>",
    ),
    "Fee: (a+1)/(2^3)",
)
word(
    "text-box",
    para(
        "Room 30",
        f'<w:r><mc:AlternateContent><mc:Choice Requires="wps"><w:drawing>{BOX}</w:drawing></mc:Choice><mc:Fallback>'
        f"<w:pict><v:shape><v:textbox>{BOX}</v:textbox></v:shape></w:pict></mc:Fallback></mc:AlternateContent></w:r>",
    ),
    "Room 30\n\n14 days",
)
word(
    "header-and-footer",
    para("Pay 5"),
    "Valid in 2026\n\nPay 5",
    header=para("Valid in 2026"),
    footer=para("Page ", f'<w:fldSimple w:instr="PAGE">{run("1")}</w:fldSimple>'),
)
word("breaks", para("30", '<w:r><w:br w:type="page"/></w:r>', "14", "<w:r><w:tab/></w:r>", "7"), "30\n14\t7")
word("field", para("Total ", f'<w:fldSimple w:instr="=SUM(ABOVE)">{run("42")}</w:fldSimple>'), "Total 42")
word("object", para("See", "<w:r><w:object><v:shape/></w:object></w:r>"), "See", "object")


word("symbol-font", para("5 ", run("m", '<w:rFonts w:ascii="Symbol"/>'), "g"), "5 μg")
word(
    "lifted",
    para(run("Pay 500", '<w:position w:val="6"/>')) + para("10", run("5", '<w:position w:val="3pt"/>')),
    "Pay 500\n\n10^5",
)
word("white-space", para("no", run(" ", '<w:color w:val="FFFFFF"/>'), "table"), "no table")
word("drawn-field", para("1", r"<w:r><w:instrText>EQ \f(1,2)</w:instrText></w:r>", " cups"), "1\ufffd cups", "object")
word(
    "own-note-mark",
    para("500", '<w:r><w:footnoteReference w:customMarkFollows="1" w:id="2"/><w:t>1</w:t></w:r>'),
    "500 [Note: Net]",
    footnotes=f'<w:footnote w:id="2">{para("Net")}</w:footnote>',
)

# HTML and Markdown


def text(name, source, expected, *unread, encoding="utf-8"):
    case(name, lambda: source.encode(encoding), expected, *unread)


text("struck.html", "<s>30</s>14 days<del>!</del><i style='text-decoration: line-through'>9</i>", "14 days")
text("raised.html", "10<sup>5</sup>, 500<sup><a href=#n>1</a></sup>, H<sub>2</sub>O", "10^5, 500[1], H2O")
text(
    "hidden.html",
    "<style>.old, #x {display: none} @media print {p {display: none}}</style><p>Pay 5<b style='DISPLAY : none'>1</b>"
    "<b class=old>2</b><b style='visibility:hidden'>3</b><b style='font-size:0'>4</b><b style='opacity:0'>6</b>"
    "<!--7-->",
    "Pay 5",
)
text(
    "shown-again.html",
    "<style>p {display: none} p.on {display: block}</style><p>3<p class=on>5"
    "<div style=font-size:0><b style=font-size:9pt>6",
    "5\n\n6",
)
text("white.html", "<p style='color:#fff'>3<p style='background:navy'><b style='color:white'>5</b>", "5")
text("spans.html", "<span>30</span><span>14</span>, <b>1</b>00<div>7</div>8<button>9</button>", "30 14, 100\n7\n8 9")
text(
    "merged.html",
    "<table><tr><th>Zone<th>City<th>Fee<tr><td rowspan=2>North<td>Beijing<td>10<tr><td>Tianjin<td>12</table>",
    "Zone | City | Fee\nNorth | Beijing | 10\nNorth | Tianjin | 12",
)
text(
    "nested.html",
    "<table><tr><th>Plan<th>Fee<tr><td>A<td><table><tr><td>1<td>20</table><tr><td>B<td>4<br>5</table>",
    "Plan | Fee\nA | 1 \\| 20\nB | 4; 5",
)
text(
    "numbered.html",
    "<ol start=3><li>7 days<ul><li>Unused</ul><li value=9><p>14 days</ol>",
    "3. 7 days\n  - Unused\n9. 14 days",
)
text("equation.html", "<math><mfrac><mn>1</mn><msup><mn>2</mn><mn>3</mn></msup></mfrac></math>", "1/(2^3)")
text("form.html", "Fee <input value=5><select><option>1<option selected>2</select>", "Fee 5 2")
text("pictures.html", "Fees<img src=a.png><img src=b.png alt=''><embed src=c>", "Fees", "image", "object")
text("undeclared.html", "<p>商品可在七天内退货。", "商品可在七天内退货。", encoding="gbk")
text("struck.md", "~~30~~14 days<!-- or 9 -->, 10<sup>5</sup>, `~~a~~`", "14 days, 10^5, `~~a~~`")
text(
    "prices.html",
    "<span>1</span>,<span>299</span><span>.00</span>, $19.<small>99</small>, 1<span style=color:red>5</span> days",
    "1,299.00, $19.99, 15 days",
)
text(
    "laid-out.html",
    "<div style=display:flex><b>10</b><b>20</b></div><b>30</b><b style=margin-left:1em>40</b>",
    "10 20\n30 40",
)
text(
    "preformatted.html",
    "<pre>a  <del>30</del>14<b hidden>9</b><b style=color:transparent>8</b> 10<sup>5</sup><br>6</pre>",
    "a  14 10^5\n6",
)
text("loose-list.html", "<ul>From 5<li>a</ul><ol style=list-style:none><li>4.1 b</ol>", "From 5\n\n- a\n- 4.1 b")
text("spaced-table.md", "<table>\n<tr><th>A<th>B\n\n<tr><td>5</td><td>6</td>\n\n</table>\n\nEnd", "A | B\n5 | 6\n\nEnd")
text(
    "hidden.md",
    "[//]: # (1)\n\n<div hidden>\n\n2\n\n</div>\n\nPay<b hidden>3</b><span style=color:red> 5 </span>yuan",
    "Pay 5 yuan",
)
text("ranges.md", "3~~5天，7~~10天 ~~1~2~~", "3~~5天，7~~10天")
text("gbk.txt", "商品可在七天内退货。", "商品可在七天内退货。", encoding="gbk")
text("coloured.txt", "\x1b[32mok\x1b[0m " * 3, "ok ok ok")
text("utf-16.txt", "Returns take 7 days.", "Returns take 7 days.", encoding="utf-16")

# CSV

FEES = "City | Fee\n北京 | 1,50\n上海 | 007"
text("clean.csv", 'City,Fee\n北京,"1,50"\n上海,007\n', FEES)
text("semicolons.csv", "City;Fee\r\n北京;1,50\r\n\r\n;\r\n上海;007\r\n", FEES, encoding="utf-8-sig")
text("hinted.csv", 'sep=;\nCity;Fee\n北京;1,50\n上海;="007"', FEES)
text("fenced.csv", "```csv\nCity;Fee\n北京;1,50\n上海;007\n```\n", FEES)
text("titled.csv", "Fees, 2026\n\nCity\tFee\n北京\t1,50\n上海\t007", f"Fees, 2026\n{FEES}", encoding="utf-16")


# PDF


def page(name, content, expected, *unread, **options):
    case(f"{name}.pdf", lambda: drawn(content, **options), expected, *unread)


LEFT = ["Goods may be returned within", "thirty days of their delivery if", "they have never been used."]
RIGHT = ["Refunds are paid to the same", "card within fourteen days of", "the arrival of the goods."]
IMAGE = "q 500 0 0 700 40 40 cm BI /W 1 /H 1 /BPC 8 /CS /G ID a EI Q "

page("symbol-font", "BT /Latin 12 Tf 50 800 Td (5 ) Tj /Symbol 12 Tf (m) Tj /Latin 12 Tf (g) Tj ET", "5 μg")
page("code", at(50, 800, "Order AB-") + at(50, 786, "1234 or AB-") + at(50, 772, "CD"), "Order AB-1234 or AB-CD")
page(
    "columns",
    "".join(at(50, 800 - 14 * n, LEFT[n]) + at(300, 800 - 14 * n, RIGHT[n]) for n in range(3)),
    "\n".join(LEFT) + "\n\n" + "\n".join(RIGHT),
)
page(
    "table",
    at(50, 800, "City") + at(150, 800, "Days") + at(250, 800, "Fee") + at(50, 786, "Rome") + at(250, 786, "12"),
    "City | Days | Fee\nRome |  | 12",
)
page(
    "merged",
    "40 755 200 60 re 140 755 m 140 815 l 40 795 m 240 795 l 140 775 m 240 775 l S "
    + (at(50, 800, "Zone") + at(150, 800, "Fee") + at(50, 780, "North") + at(150, 780, "10") + at(150, 760, "12")),
    "Zone | Fee\nNorth | 10\nNorth | 12",
)
page("struck", at(50, 800, "3014 days") + "50 804 m 63.3 804 l S", "14 days")
page("raised", at(50, 800, "10") + at(63.4, 805, "5", size=8), "10^5")
page(
    "hidden",
    at(50, 800, "Pay 5") + f"q 1 g {at(50, 780, 'white')} Q q 3 Tr {at(50, 760, 'unpainted')} Q "
    f"{at(50, 740, 'tiny', size=0.5)} {at(900, 720, 'outside')} 40 690 200 30 re f 1 g {at(50, 700, 'On black')}",
    "Pay 5\n\nOn black",
)
page("watermark", at(50, 800, "Pay 5") + f"q .7 .7 -.7 .7 200 200 cm {at(0, 0, 'DRAFT', size=60)} Q", "Pay 5")
page(
    "sideways",
    "0 1 -1 0 595 0 cm " + at(50, 500, "City") + at(150, 500, "Fee") + at(50, 486, "Rome") + at(150, 486, "12"),
    "City | Fee\nRome | 12",
)
page(
    "choice",
    at(50, 800, "Order"),
    "Order\n\nspeed: Express",
    field="/FT /Ch /Ff 131072 /T (speed) /Opt [[(1) (Slow)] [(2) (Express)]] /V (2) /Rect [50 700 200 714]",
)
page(
    "ticked",
    at(70, 800, "Insured"),
    "☒ Insured",
    field="/FT /Btn /T (insured) /V /Yes /AS /Yes /AP << /N << /Yes << >> >> >> /Rect [50 798 62 810]",
)
page("recognised", f"{IMAGE} 3 Tr {at(50, 700, LEFT[0])} {at(50, 686, LEFT[1])}", "\n".join(LEFT[:2]))
page("stamped-scan", IMAGE + at(50, 20, "Page 1"), "Page 1", "scan")
page(
    "form",
    at(50, 800, "Amount:") + at(50, 786, "Signed"),
    "Amount: 1200\nSigned",
    field="/FT /Tx /T (amount) /V (1200) /Rect [100 797 200 811]",
)


# Excel


def sheet(name, rows, expected, *unread, change=lambda sheet: None):
    case(f"{name}.xlsx", lambda: workbook(rows, change), expected, *unread)


def display(sheet):
    for shown, code in zip(sheet[1], ['yyyy"年"m"月"d"日"', '"¥"#,##0.00', "0.0%", "00000", "[h]:mm"], strict=False):
        shown.number_format = code


def hide(sheet):
    sheet.row_dimensions[2].hidden = True
    sheet.column_dimensions.group("B", "C", hidden=True)
    other = sheet.parent.create_sheet("Costs")
    other["A1"], other.sheet_state = "Secret", "hidden"


def disregard(sheet):
    sheet["A2"].font = Font(strike=True)
    sheet["B2"].comment = Comment("Make it 900", "")
    sheet["A3"].font = sheet["B3"].font = Font(color="FFFFFF")
    sheet["B3"].fill = PatternFill("solid", fgColor="000080")


def add_chart(sheet):
    chart = BarChart()
    chart.add_data(Reference(sheet, 2, 1, 2, 2))
    sheet.add_chart(chart)


sheet(
    "displayed",
    [[datetime(2026, 3, 1), 1234.5, 0.125, 42, timedelta(hours=30), 0.1 + 0.2, True]],  # noqa: DTZ001
    "2026年3月1日 | ¥1,234.50 | 12.5% | 00042 | 30:00 | 0.3 | TRUE",
    change=display,
)
sheet(
    "hidden",
    [["City", "Cost", "Tax", "Fee"], ["Old", 1, 1, 2], ["Rome", 3, 3, 4]],
    "City | Fee\nRome | 4",
    "hidden",
    change=hide,
)
sheet(
    "merged",
    [["Zone", "Fee"], ["North", 10], [None, 12]],
    "Zone | Fee\nNorth | 10\nNorth | 12",
    change=lambda sheet: sheet.merge_cells("A2:A3"),
)
sheet(
    "disregarded",
    [["Old", "New"], [30, CellRichText(TextBlock(InlineFont(strike=True), "30"), "14 days")], [1, 2]],
    "Old | New\n | 14 days\n | 2",
    change=disregard,
)
sheet("formula", [["Fee", "Tax"], [5, "=A2*2"]], "Fee | Tax\n5 | [no stored value]", "formula")
sheet("chart", [["City", "Fee"], ["Rome", 4]], "City | Fee\nRome | 4", "chart", change=add_chart)


case(
    "scripted.xlsx",
    lambda: scripted_workbook([["Fee", "Tax"], [5, "=A2*0.2"], [0, 0]]),
    "Fee | Tax\n5 | [no stored value]\n0 | 0",
    "formula",
)

# PowerPoint


def slide(name, fill, expected, *unread):
    case(f"{name}.pptx", lambda: deck(fill), expected, *unread)


def styled(slide, _):
    paragraph = text_box(slide, "").paragraphs[0]
    for words, style in [
        ("30", {"strike": "sngStrike"}),
        ("14 days, 10", {}),
        ("5", {"baseline": "30000"}),
        (" 9", {}),
    ]:
        added = paragraph.add_run()
        added.text = words
        added._r.get_or_add_rPr().attrib.update(style)
    added.font.color.rgb = RGBColor(255, 255, 255)


def scattered(slide, _):
    text_box(slide, "14", top=3)
    text_box(slide.shapes.add_group_shape(), "30", top=1)
    text_box(slide, "Off the slide", top=-5)


def withheld(slide, slides):
    text_box(slide, "Pay 5")
    slide.notes_slide.notes_text_frame.text = "Settle for 3"
    other = slides.add_slide(slide.slide_layout)
    text_box(other, "Draft")
    other.element.set("show", "0")


def merged(slide, _):
    grid = slide.shapes.add_table(3, 2, 0, 0, 4_000_000, 2_000_000).table
    for place, words in zip(grid.iter_cells(), ["Zone", "Fee", "North", "10", "", "12"], strict=True):
        place.text = words
    grid.cell(1, 0).merge(grid.cell(2, 0))


def numbered(slide, _):
    for paragraph in text_box(slide, "7 days\n14 days").paragraphs:
        style = paragraph._p.get_or_add_pPr()
        style.append(style.makeelement(style.tag.replace("pPr", "buAutoNum"), type="arabicPeriod", startAt="3"))


def illustrated(slide, _):
    text_box(slide, "Sales")
    slide.shapes.add_picture(picture(), 0, 0, 2_000_000)
    figures = CategoryChartData()
    figures.categories = ["May"]
    figures.add_series("Sold", [3])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 2_000_000, 2_000_000, figures)


slide("styled", styled, "14 days, 10^5")
slide("scattered", scattered, "30\n\n14")
slide("withheld", withheld, "Pay 5", "hidden", "notes")
slide("merged", merged, "Zone | Fee\nNorth | 10\nNorth | 12")
slide("numbered", numbered, "3. 7 days\n4. 14 days")
slide("illustrated", illustrated, "Sales", "chart", "image")
