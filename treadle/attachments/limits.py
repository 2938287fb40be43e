"""The limits on attachments. docs/attachments.md states each of them."""

FILE_BYTES = 20_000_000
MESSAGE_FILES = 10
"""What the web chat lets one message have, so that the model sees every image of it."""
REQUEST_FILES = 100
USER_BYTES = 1_000_000_000
NAME_CHARS = 255

INLINE_BYTES = 28_000_000
"""What a request's inline files may add to its body: the largest file, as base64."""
TURN_SECONDS = 60
"""After this long, no more of such a body's files are read."""

IMAGE_PIXELS = 50_000_000
SCALED_PIXELS = 2_400_000
SCALED_SIDE = 4096
THUMBNAIL_SIDE = 192

MODEL_FILES = 100
"""How many of a thread's newest files a model is shown."""
MODEL_IMAGES = 10
"""How many of those may be shown as images."""
