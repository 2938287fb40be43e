"""Images as users bring them."""

import random
from functools import cache
from io import BytesIO

from PIL import ExifTags, Image

CAMERA = "Camera-of-ana"


@cache
def phone_photo():
    """Over 10 MB, held upright and so stored on its side, with where it was taken."""
    noise = Image.frombytes("RGB", (4000, 3000), random.Random(1).randbytes(36_000_000))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Make] = CAMERA
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N", ExifTags.GPS.GPSLatitude: (30.0, 15.0, 0.0)}
    return saved(noise, "JPEG", quality=90, exif=exif, comment=CAMERA)


def square(colour="red", kind="PNG", mode="RGB"):
    return saved(Image.new(mode, (64, 48), colour), kind)


def saved(image, kind, **options):
    file = BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()
