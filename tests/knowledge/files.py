"""Small files, made for the tests."""

import zlib
from io import BytesIO
from zipfile import ZipFile

import docx
import openpyxl
import pptx
import xlsxwriter
from PIL import Image
from pptx.util import Inches

_FONTS = (
    b"/Font << /Latin << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"
    b" /Symbol << /Type /Font /Subtype /TrueType /BaseFont /ABCDEF+SymbolMT >>"
    b" /Song << /Type /Font /Subtype /Type0 /BaseFont /STSong-Light /Encoding /UniGB-UCS2-H /DescendantFonts"
    b" [<< /Type /Font /Subtype /CIDFontType0 /BaseFont /STSong-Light"
    b" /FontDescriptor << /Type /FontDescriptor /FontName /STSong-Light /Flags 6 >>"
    b" /CIDSystemInfo << /Registry (Adobe) /Ordering (GB1) /Supplement 2 >> >>] >> >>"
)


def pdf(*pages, field=None):
    """A page is its text, or a deflated content stream. `field` is the entries of a form's field."""
    objects, kids, annotations = [b"<< /Type /Catalog /Pages 2 0 R >>", b""], [], b""
    if field:
        objects[0] = b"<< /Type /Catalog /Pages 2 0 R /AcroForm << /Fields [3 0 R] >> >>"
        objects.append(b"<< /Type /Annot /Subtype /Widget /F 4 %s >>" % field.encode())
        annotations = b"/Annots [3 0 R]"
    for page in pages:
        stream = page if isinstance(page, bytes) else zlib.compress(_drawn(page))
        objects.append(b"<< /Filter /FlateDecode /Length %d >>\nstream\n%s\nendstream" % (len(stream), stream))
        objects.append(
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents %d 0 R /Resources << %s >> %s >>"
            % (len(objects), _FONTS, annotations)
        )
        kids.append(b"%d 0 R" % len(objects))
    objects[1] = b"<< /Type /Pages /Count %d /Kids [%s] >>" % (len(kids), b" ".join(kids))
    body, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    return body + table + b"trailer << /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF" % (len(objects) + 1, len(body))


def _drawn(text):
    font, encoding = ("Latin", "ascii") if text.isascii() else ("Song", "utf-16-be")
    lines = " ".join(f"<{line.encode(encoding).hex()}> Tj T*" for line in text.splitlines())
    return f"BT /{font} 12 Tf 14 TL 50 800 Td {lines} ET".encode()


def word():
    document = docx.Document()
    document.add_heading("售后", 1)
    document.add_heading("Fees", 2)
    document.add_paragraph("运费").add_run("由买家承担。").bold = True
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ["Express", "12 yuan"], strict=True):
        cell.text = text
    document.save(saved := BytesIO())
    return saved.getvalue()


def at(x, y, text, size=12):
    return f"BT /Latin {size} Tf {x} {y} Td ({text}) Tj ET "


def drawn(*pages, field=None):
    return pdf(*(zlib.compress(page.encode()) for page in pages), field=field)


_OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:v="urn:schemas-microsoft-com:vml"'
    ' xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    ' xmlns:wps="http://schemas.microsoft.com/office/word/2010/wordprocessingShape"'
    f' xmlns:m="{_OFFICE}/math" xmlns:r="{_OFFICE}/relationships"'
)


def word_of(body, **parts):
    """A Word file with this XML as its body, and as its other parts, such as `footnotes`."""

    def links(targets):
        each = (
            f'<Relationship Id="{kind}" Type="{_OFFICE}/relationships/{kind}" Target="{target}"/>'
            for kind, target in targets.items()
        )
        return f'<Relationships xmlns="{_PACKAGE}/relationships">{"".join(each)}</Relationships>'

    margins = "".join(
        f'<w:{kind}Reference w:type="default" r:id="{kind}"/>' for kind in {"header", "footer"} & {*parts}
    )
    types = '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    with ZipFile(saved := BytesIO(), "w") as archive:
        for kind, xml in {"document": f"<w:body>{body}<w:sectPr>{margins}</w:sectPr></w:body>", **parts}.items():
            root = {"header": "hdr", "footer": "ftr"}.get(kind, kind)
            archive.writestr(f"word/{kind}.xml", f"<w:{root} {_NAMESPACES}>{xml}</w:{root}>")
            media = "application/vnd.openxmlformats-officedocument.wordprocessingml." + kind.replace(
                "document", "document.main"
            )
            types += f'<Override PartName="/word/{kind}.xml" ContentType="{media}+xml"/>'
        archive.writestr("[Content_Types].xml", f'<Types xmlns="{_PACKAGE}/content-types">{types}</Types>')
        archive.writestr("_rels/.rels", links({"officeDocument": "word/document.xml"}))
        archive.writestr("word/_rels/document.xml.rels", links({kind: f"{kind}.xml" for kind in parts}))
    return saved.getvalue()


def workbook(rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    book.active.title = "Fees"
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(saved := BytesIO())
    return saved.getvalue()


def scripted_workbook(rows):
    """A workbook as XlsxWriter, and so pandas, saves it."""
    with xlsxwriter.Workbook(saved := BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet("Fees")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return saved.getvalue()


def deck(fill, layout=6):
    """A presentation whose first slide `fill` is given, with the list of slides. Layout 6 is blank."""
    presentation = pptx.Presentation()
    fill(presentation.slides.add_slide(presentation.slide_layouts[layout]), presentation.slides)
    presentation.save(saved := BytesIO())
    return saved.getvalue()


def text_box(parent, text, top=0):
    frame = parent.shapes.add_textbox(0, Inches(top), Inches(4), Inches(1)).text_frame
    frame.text = text
    return frame


def picture():
    Image.new("RGB", (4, 4)).save(saved := BytesIO(), "PNG")
    return saved
