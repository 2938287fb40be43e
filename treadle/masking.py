"""Keeping keys and passwords out of messages and logs."""

import os
import re

_SECRET_NAME = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)\S+@")
_PLACEHOLDER = "://USER:PASSWORD@"  # This is left as it is, since a message uses it to show how to write a URL.
_MIN_SECRET_CHARS = 8


def without_secrets(text: str) -> str:
    """Mask the environment's secrets, and any password in a URL.

    Use it on an error's message, which other people's code may have worded.
    """
    for name, value in os.environ.items():
        secret = value.strip()
        if _SECRET_NAME.search(name) and len(secret) >= _MIN_SECRET_CHARS:
            text = re.sub(rf"{re.escape(secret)}(?![a-zA-Z])", "***", text)
    return _URL_PASSWORD.sub(_mask_url_password, text)


def _mask_url_password(match: re.Match[str]) -> str:
    if match[0] == _PLACEHOLDER:
        return match[0]
    return f"{match[1]}***@"
