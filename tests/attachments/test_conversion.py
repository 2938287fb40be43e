"""What is made of a file, and the blocks that carry one."""

from io import BytesIO

import pytest
from PIL import Image

from tests.knowledge.files import pdf
from tests.pictures import saved, square
from treadle.attachments import blocks, conversion, images
from treadle.errors import UnreadableFileError
from treadle.store.attachments import AttachmentInfo


@pytest.mark.parametrize(
    ("data", "media_type", "pixel"),
    [
        (square((0, 0, 0, 0), mode="RGBA"), "image/png", (255, 255, 255)),
        (square(0x8000, mode="I;16"), "image/png", (128, 128, 128)),
        (square("black", "GIF"), "image/gif", (0, 0, 0)),
        (square("white", "WEBP"), "image/webp", (255, 255, 255)),
        (square((0, 0, 0, 255), "JPEG", "CMYK"), "image/jpeg", (0, 0, 0)),
    ],
    ids=["transparent", "16 bits", "GIF", "WebP", "CMYK"],
)
def test_an_image_keeps_its_look(data, media_type, pixel):
    found_type, copies = images.scale(data)

    assert (found_type, Image.open(BytesIO(copies["scaled"])).getpixel((1, 1))) == (media_type, pixel)


@pytest.mark.parametrize(
    ("suffix", "make", "reason"),
    [
        (".png", lambda: saved(Image.new("1", (20_000, 20_000)), "PNG"), "size"),
        (".png", lambda: b"<svg onload='pwned()'/>", "damaged"),
        (".jpg", lambda: square(kind="JPEG")[:-200], "damaged"),
        (".csv", lambda: square(kind="PNG"), "encoding"),
        (".txt", lambda: b" \n", "empty"),
        (".pdf", lambda: pdf(""), "scan"),
    ],
)
def test_a_refusal_has_its_reason(suffix, make, reason):
    with pytest.raises(UnreadableFileError) as refusal:
        conversion.convert(suffix, make())

    assert refusal.value.reason == reason


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "image", "mime_type": "image/png", "base64": "AAAA"},
        {"type": "image", "url": "data:image/png;base64,AAAA"},
        {"type": "image_url", "image_url": "data:image/png;base64,AAAA"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        {"type": "file", "file": {"file_data": "data:image/png;base64,AAAA"}},
    ],
)
def test_a_block_keeps_its_clients_form_with_a_thumbnail_in_it(block):
    inline = blocks.find_inline(block)
    replaced = blocks.without_file(block, inline, AttachmentInfo("id", "image/png", 3, b"\xff\xff\xff"))

    assert (inline.media_type, inline.encoded, blocks.id_of(replaced)) == ("image/png", "AAAA", "id")
    del replaced["attachment"]
    assert str(replaced) == str(block).replace("png", "jpeg").replace("AAAA", "////")
