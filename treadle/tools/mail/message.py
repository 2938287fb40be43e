"""What may go into an email, and its bytes. What a person approves is what the recipient reads."""

import re
from email.header import Header
from email.mime.text import MIMEText
from email.policy import compat32
from email.utils import formataddr, formatdate
from typing import Annotated

from email_validator import validate_email
from pydantic import AfterValidator, BeforeValidator, Field

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# A mail program would decode this into text that the approver never saw, line breaks included.
_ENCODED_WORD = re.compile(r"=\?[^?]*\?[bq]\?", re.IGNORECASE)
# email-validator can split these too, but refuses a Chinese name that is not in quotes.
_NAMED = re.compile(r"([^<>@]*)<([^<>]*)>")


def _one_line(text: str) -> str:
    if _CONTROL.search(text):
        raise ValueError("a header cannot hold a line break or another control character")
    if _ENCODED_WORD.search(text):
        raise ValueError("write it as plain text, with no =?...?= encoding")
    return text.strip()


def mailbox(written: str) -> tuple[str, str]:
    """The name and the ASCII address in `张三 <zhang@example.com>`, or in an address alone."""
    named = _NAMED.fullmatch(text := _one_line(written))
    name, address = named.groups() if named else ("", text)
    found = validate_email(address, check_deliverability=False)
    if found.ascii_email is None:
        raise ValueError("the part of an address before its @ has to be ASCII")
    return name.strip(' "'), found.ascii_email


def _listed(given: object) -> object:
    """Models often send one string where a list is asked for."""
    if isinstance(given, str):
        return [part for part in re.split("[,;，；、]", _one_line(given)) if part.strip()]
    return [] if given is None else given


Address = Annotated[str, AfterValidator(lambda written: mailbox(written)[1])]
Addresses = Annotated[list[Address], Field(max_length=20), BeforeValidator(_listed)]
Subject = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_one_line)]


def compose(*, sender: str, to: list[str], cc: list[str], subject: str, body: str, message_id: str) -> bytes:
    """Seven-bit throughout, which every server takes."""
    # Not EmailMessage: on some versions of Python, it loses spaces when it folds a Chinese subject.
    message = MIMEText(re.sub(r"\r\n?|\n", "\r\n", body), "plain", "utf-8")
    message["From"] = formataddr(mailbox(sender))
    message["To"] = ", ".join(to)
    if cc:
        message["Cc"] = ", ".join(cc)
    message["Subject"] = Header(subject, header_name="Subject").encode()
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = message_id
    return message.as_bytes(policy=compat32.clone(linesep="\r\n"))
