"""Small files, made for the tests."""

import zlib
from io import BytesIO

import docx

_FONTS = (
    b"/Font << /Latin << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"
    b" /Song << /Type /Font /Subtype /Type0 /BaseFont /STSong-Light /Encoding /UniGB-UCS2-H /DescendantFonts"
    b" [<< /Type /Font /Subtype /CIDFontType0 /BaseFont /STSong-Light"
    b" /FontDescriptor << /Type /FontDescriptor /FontName /STSong-Light /Flags 6 >>"
    b" /CIDSystemInfo << /Registry (Adobe) /Ordering (GB1) /Supplement 2 >> >>] >> >>"
)


def pdf(*pages):
    """A page is its text, or a deflated content stream."""
    objects, kids = [b"<< /Type /Catalog /Pages 2 0 R >>", b""], []
    for page in pages:
        stream = page if isinstance(page, bytes) else zlib.compress(_drawn(page))
        objects.append(b"<< /Filter /FlateDecode /Length %d >>\nstream\n%s\nendstream" % (len(stream), stream))
        objects.append(
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents %d 0 R /Resources << %s >> >>"
            % (len(objects), _FONTS)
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
