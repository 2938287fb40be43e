"""Scaling an image. Only a child process imports this."""

import math
from io import BytesIO

from PIL import Image, ImageOps

from treadle.attachments import limits
from treadle.errors import UnreadableFileError

_FORMATS = ("JPEG", "PNG", "GIF", "WEBP")


def scale(data: bytes) -> tuple[str, dict[str, bytes]]:
    """Return an image's true media type, and its `scaled` copy and `thumbnail`. An animation gives its first frame."""
    Image.MAX_IMAGE_PIXELS = None  # The limit below is on what is decoded, which for a JPEG is much less.
    try:
        with Image.open(BytesIO(data), formats=_FORMATS) as original:
            media_type = f"image/{original.format}".lower().replace("mpo", "jpeg")
            original.draft("RGB", _scaled_size(original))
            if original.width * original.height > limits.IMAGE_PIXELS:
                message = f"It has more than {limits.IMAGE_PIXELS // 10**6} megapixels. Scale it down."
                raise UnreadableFileError(message, "size")
            upright = ImageOps.exif_transpose(original)
            picture = _on_white(upright, _scaled_size(upright))
    except OSError:
        raise UnreadableFileError("It is damaged, or is not a JPEG, PNG, GIF or WebP image.") from None

    scaled = _as_jpeg(picture, quality=85)
    picture.thumbnail((limits.THUMBNAIL_SIDE, limits.THUMBNAIL_SIDE))
    return media_type, {"scaled": scaled, "thumbnail": _as_jpeg(picture, quality=60)}


def _scaled_size(image: Image.Image) -> tuple[int, int]:
    """Return the size of the scaled copy. The main limit is on the area, so that a long screenshot stays legible."""
    by_area = math.sqrt(limits.SCALED_PIXELS / (image.width * image.height))
    factor = min(1, by_area, limits.SCALED_SIDE / max(image.size))
    return max(1, int(image.width * factor)), max(1, int(image.height * factor))


def _on_white(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Paint the pixels on a new image, which so has none of the old one's metadata, such as where it was taken."""
    if image.mode == "I;16":
        image = image.point(lambda level: level / 256)  # Converting would clip the levels, and not scale them.
    resized = image.convert("RGBA").resize(size, Image.Resampling.LANCZOS)
    picture = Image.new("RGB", size, "white")
    picture.paste(resized, mask=resized)
    return picture


def _as_jpeg(picture: Image.Image, quality: int) -> bytes:
    file = BytesIO()
    picture.save(file, "JPEG", quality=quality, optimize=True)
    return file.getvalue()
