"""Keeping keys and passwords out of messages and logs."""

import os
import re

_SECRET_NAME = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)\S+@")
_PLACEHOLDER = "://USER:PASSWORD@"  # in the message that shows how to write a URL


def without_secrets(text: str) -> str:
    """For an error's message, which other people's code may have worded."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(secret := value.strip()) >= 8:
            text = re.sub(rf"{re.escape(secret)}(?![a-zA-Z])", "***", text)
    return _URL_PASSWORD.sub(lambda found: found[0] if found[0] == _PLACEHOLDER else f"{found[1]}***@", text)
