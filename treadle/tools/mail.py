"""The email tool, which validates a message, asks for approval, and hands the message to an SMTP server.

What a person approves is exactly what the recipient reads, so a header may hold only plain text.
"""

import re
import smtplib
import ssl
import time
from contextlib import ExitStack, suppress
from email.header import Header
from email.mime.text import MIMEText
from email.policy import compat32
from email.utils import formataddr, formatdate
from typing import Annotated, Any, Literal

from email_validator import validate_email
from langchain_core.tools import ToolException
from langgraph.prebuilt import ToolRuntime
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, FilePath, field_validator

from treadle.calls.decorator import tool
from treadle.calls.runtime import idempotency_key
from treadle.state.context import Context
from treadle.tools.services import Credential, ToolSettings

HANDOVER_SECONDS = 40.0
"""The time for all that comes before the message's end. It is under the default `tool_seconds`, so that a slow server
gives "nothing was sent", and not an unknown outcome."""
ANSWER_SECONDS = 600.0
"""How long a server may take to answer the message's end (RFC 5321, 4.5.3.2.6). The call times out before that, as
unknown, but its thread waits on, and the ledger takes the late answer."""
_QUIT_SECONDS = 2.0

_IMPLICIT_TLS_PORT = 465
_STARTTLS_PORT = 587

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# A mail program would decode this into text that the approver never saw, line breaks included.
_ENCODED_WORD = re.compile(r"=\?[^?]*\?[bq]\?", re.IGNORECASE)
# email-validator can split these too, but refuses a Chinese name that is not in quotes.
_NAME_AND_ADDRESS = re.compile(r"([^<>@]*)<([^<>]*)>")


class MailSettings(ToolSettings):
    """The SMTP server, the login, and the sender's address."""

    smtp_host: str = Field(default="", pattern=r"^([\w.-]*|[0-9a-fA-F:]+)$")
    smtp_port: int | None = Field(default=None, ge=1, le=65535)
    smtp_security: Literal["starttls", "tls"] | None = None
    smtp_from: str = ""
    smtp_user: Credential | None = None
    smtp_password: Credential | None = None
    smtp_ca_file: FilePath | None = None

    @field_validator("smtp_from")
    @classmethod
    def _check_sender(cls, sender: str) -> str:
        if sender:
            _parse_mailbox(sender)
        return sender

    @property
    def implicit_tls(self) -> bool:
        """Whether the connection uses TLS from its start, rather than STARTTLS."""
        if self.smtp_security:
            return self.smtp_security == "tls"
        return self.smtp_port == _IMPLICIT_TLS_PORT

    @property
    def port(self) -> int:
        """The configured port, or else the usual one for the kind of TLS."""
        if self.smtp_port:
            return self.smtp_port
        if self.implicit_tls:
            return _IMPLICIT_TLS_PORT
        return _STARTTLS_PORT

    def missing(self) -> str | None:
        needed: dict[str, object] = {"HOST": self.smtp_host, "FROM": self.smtp_from}
        if self.smtp_user or self.smtp_password:
            needed |= {"USER": self.smtp_user, "PASSWORD": self.smtp_password}
        unset = [f"TREADLE_SMTP_{name}" for name, value in needed.items() if not value]
        if not unset:
            return None
        return f"set {' and '.join(unset)}"


def _check_header(text: str) -> str:
    if _CONTROL.search(text):
        raise ValueError("a header cannot hold a line break or another control character")
    if _ENCODED_WORD.search(text):
        raise ValueError("write it as plain text, with no =?...?= encoding")
    return text.strip()


def _parse_mailbox(written: str) -> tuple[str, str]:
    """Return the name and the ASCII address in `张三 <zhang@example.com>`, or in an address alone."""
    name = ""
    address = _check_header(written)
    match = _NAME_AND_ADDRESS.fullmatch(address)
    if match:
        name, address = match.groups()
    found = validate_email(address, check_deliverability=False)
    if found.ascii_email is None:
        raise ValueError("the part of an address before its @ has to be ASCII")
    return name.strip(' "'), found.ascii_email


def _parse_address(written: str) -> str:
    _, address = _parse_mailbox(written)
    return address


def _split_addresses(given: object) -> object:
    """Turn a string of addresses into a list, since models often send one string where a list is asked for."""
    if given is None:
        return []
    if isinstance(given, str):
        return [part for part in re.split("[,;，；、]", _check_header(given)) if part.strip()]
    return given


Address = Annotated[str, AfterValidator(_parse_address)]
Addresses = Annotated[list[Address], Field(max_length=20), BeforeValidator(_split_addresses)]
Subject = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_check_header)]


# The arguments of `send_email`. A docstring would become part of the tool's JSON Schema.
# Any other argument, such as `bcc` or `attachments`, is refused: if it were dropped, it would be reported as sent.
class Email(BaseModel, extra="forbid"):
    to: Annotated[Addresses, Field(min_length=1)]
    subject: Subject
    body: str = Field(min_length=1, max_length=50_000, description="Plain text.")
    cc: Addresses = []


def _preview(args: dict[str, Any], _: Context) -> str:
    sender = MailSettings.for_call().smtp_from
    recipients = ", ".join(args["to"])
    if args.get("cc"):
        recipients += f", with a copy to {', '.join(args['cc'])}"
    return f"Send an email from {sender} to {recipients}.\nSubject: {args['subject']}\n\n{args['body']}"


@tool(
    args_schema=Email,
    response_format="content_and_artifact",
    permission="email:send",
    approval=True,
    preview=_preview,
    effect=True,
)
def send_email(
    to: list[str], subject: str, body: str, runtime: ToolRuntime[Context], cc: list[str] | None = None
) -> tuple[str, dict[str, Any]]:
    """Send an email when the user asks for one. Never guess an address."""
    settings = MailSettings.for_call()
    sender = _parse_address(settings.smtp_from)
    cc = cc or []
    # The key is also the reference of an unknown outcome, so the mail server's log can settle one.
    message_id = f"<{idempotency_key(runtime)}@{_domain_of(sender)}>"
    message = compose(sender=settings.smtp_from, to=to, cc=cc, subject=subject, body=body, message_id=message_id)
    recipients = list(dict.fromkeys([*to, *cc]))

    refused = _deliver(settings, sender, recipients, message)

    accepted = [recipient for recipient in recipients if recipient not in refused]
    content = f"Sent to {', '.join(accepted)}."
    if refused:
        content += f" Not sent to {_format_refusals(refused)}. Tell the user, and do not send it to the others again."
    return content, {"message_id": message_id, "accepted": accepted, "refused": refused}


def compose(*, sender: str, to: list[str], cc: list[str], subject: str, body: str, message_id: str) -> bytes:
    """Return the bytes of a message, in the seven-bit encoding that every server accepts."""
    # EmailMessage is not used, since on some versions of Python it loses spaces when it folds a Chinese subject.
    message = MIMEText(re.sub(r"\r\n?|\n", "\r\n", body), "plain", "utf-8")
    message["From"] = formataddr(_parse_mailbox(sender))
    message["To"] = ", ".join(to)
    if cc:
        message["Cc"] = ", ".join(cc)
    message["Subject"] = Header(subject, header_name="Subject").encode()
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = message_id
    return message.as_bytes(policy=compat32.clone(linesep="\r\n"))


def _deliver(settings: MailSettings, sender: str, recipients: list[str], message: bytes) -> dict[str, str]:
    """Send a message, and return the recipients that the server refused, each with its reason.

    A ToolException records the effect as failed, and lets the model try again. So it is raised only before the
    message is sent, or when the server answers the message with a refusal. `smtplib.sendmail` is not used,
    since its errors do not say whether the message had been sent.
    """
    deadline = time.monotonic() + HANDOVER_SECONDS
    with ExitStack() as stack:
        try:
            server = _connect(settings, _domain_of(sender))
            stack.callback(_disconnect, server)
            _start_tls_and_log_in(server, settings, deadline)
            refused = _send_envelope(server, sender, recipients, deadline)
            _send_text(server, message, deadline)
        except (OSError, ValueError) as error:  # These include the errors of smtplib and ssl.
            raise _not_sent(_describe_error(error)) from None

        # A server takes no message without this line. From here on, only its answer can tell what happened.
        _wait_until(server, time.monotonic() + ANSWER_SECONDS)
        code, reply = server.docmd(".")
        if 400 <= code < 600:
            raise _not_sent(_describe_refusal("the message", code, reply))
        if code != 250:
            raise smtplib.SMTPResponseException(code, reply)
        return refused


def _wait_until(server: smtplib.SMTP, deadline: float) -> None:
    """Give the next step only the time that is left."""
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        raise TimeoutError
    if server.sock:
        server.sock.settimeout(seconds)


def _domain_of(address: str) -> str:
    return address.rpartition("@")[2]


def _connect(settings: MailSettings, domain: str) -> smtplib.SMTP:
    # The domain is the name for the greeting. Without one, smtplib looks up this machine's name, with no timeout.
    if settings.implicit_tls:
        return smtplib.SMTP_SSL(
            settings.smtp_host, settings.port, domain, timeout=HANDOVER_SECONDS, context=_tls_context(settings)
        )
    return smtplib.SMTP(settings.smtp_host, settings.port, domain, timeout=HANDOVER_SECONDS)


def _tls_context(settings: MailSettings) -> ssl.SSLContext:
    """Return a context that verifies the server's certificate, which smtplib's default does not."""
    return ssl.create_default_context(cafile=settings.smtp_ca_file)


def _start_tls_and_log_in(server: smtplib.SMTP, settings: MailSettings, deadline: float) -> None:
    _greet(server, deadline)
    if not settings.implicit_tls:
        _wait_until(server, deadline)
        server.starttls(context=_tls_context(settings))  # This raises if the server does not offer STARTTLS.
        _greet(server, deadline)
    if settings.smtp_user and settings.smtp_password:
        _wait_until(server, deadline)
        server.login(settings.smtp_user.get_secret_value(), settings.smtp_password.get_secret_value())


def _greet(server: smtplib.SMTP, deadline: float) -> None:
    """Send EHLO. smtplib would answer a temporary refusal with HELO, and then find no STARTTLS or login on offer."""
    _wait_until(server, deadline)
    code, reply = server.ehlo()
    if code >= 500:
        code, reply = server.helo()
    if code != 250:
        raise smtplib.SMTPHeloError(code, reply)


def _send_envelope(server: smtplib.SMTP, sender: str, recipients: list[str], deadline: float) -> dict[str, str]:
    """Name the sender and the recipients, and return the recipients that the server refused."""
    _wait_until(server, deadline)
    code, reply = server.mail(sender)
    if _is_temporary(code):
        raise _not_sent(_describe_refusal("the sender", code, reply))
    if code != 250:
        raise _not_sent(f"{_describe_refusal('the sender', code, reply)}, which is for the operator to fix")
    refused = {}
    for recipient in recipients:
        _wait_until(server, deadline)
        code, reply = server.rcpt(recipient)
        if code == 421:
            raise _not_sent(f"the mail server is closing ({_format_reply(code, reply)}). Try again later")
        if code not in (250, 251):
            refused[recipient] = _format_reply(code, reply)
    if len(refused) == len(recipients):
        raise _not_sent(f"the mail server refused every recipient: {_format_refusals(refused)}")
    return refused


def _send_text(server: smtplib.SMTP, message: bytes, deadline: float) -> None:
    """Send DATA and the message, without the line that ends it. `SMTP.data` would not say on which side it failed."""
    _wait_until(server, deadline)
    code, reply = server.docmd("DATA")
    if code != 354:
        raise _not_sent(_describe_refusal("the message", code, reply))
    lines = re.sub(rb"(?m)^\.", b"..", message).removesuffix(b"\r\n")
    try:
        _wait_until(server, deadline)
        server.send(lines + b"\r\n")
    except OSError:
        server.close()  # A QUIT would be read as part of the message.
        raise


def _disconnect(server: smtplib.SMTP) -> None:
    """Close the connection. An error or a delay in QUIT is ignored, since it does not change the message's outcome."""
    with suppress(OSError):
        _wait_until(server, time.monotonic() + _QUIT_SECONDS)
        server.quit()
    server.close()


def _is_temporary(code: int) -> bool:
    return 400 <= code < 500


def _describe_refusal(what: str, code: int, reply: bytes) -> str:
    refusal = f"the mail server refused {what} ({_format_reply(code, reply)})"
    if _is_temporary(code):
        return f"{refusal}. That is temporary: try again later"
    return refusal


def _describe_error(error: Exception) -> str:
    """Describe a failure to connect or log in. The server's own words are left out, as they may quote a password."""
    match error:
        case ssl.SSLCertVerificationError():
            cause = f"the mail server's certificate is not trusted ({error.verify_message})"
            return f"{cause}. The operator has to check TREADLE_SMTP_HOST and TREADLE_SMTP_CA_FILE"
        case ssl.SSLError():
            return "TLS could not be set up. The operator has to check TREADLE_SMTP_SECURITY and TREADLE_SMTP_CA_FILE"
        case smtplib.SMTPNotSupportedError():
            return f"the mail server lacks what is needed, which is for the operator to fix: {str(error).rstrip('.')}"
        case smtplib.SMTPAuthenticationError(smtp_code=code) if code >= 500:
            return "the login was refused. The operator has to check TREADLE_SMTP_USER and TREADLE_SMTP_PASSWORD"
        case smtplib.SMTPResponseException(smtp_code=code) if _is_temporary(code):
            return f"the mail server turned the connection down (SMTP {code}). That is temporary: try again later"
        case smtplib.SMTPResponseException(smtp_code=code):
            return f"the mail server turned the connection down (SMTP {code}), which is for the operator to fix"
    return f"the connection to the mail server failed ({type(error).__name__}). Try again later"


def _format_refusals(refused: dict[str, str]) -> str:
    text = "; ".join(f"{recipient} ({reason})" for recipient, reason in refused.items())
    deferred = [recipient for recipient, reason in refused.items() if reason.startswith("4")]
    if deferred:
        text += f". That is temporary for {', '.join(deferred)}: try again later"
    return text


def _format_reply(code: int, reply: bytes) -> str:
    text = " ".join(reply.decode(errors="replace").split())
    return f"{code} {text[:200]}"


def _not_sent(why: str) -> ToolException:
    return ToolException(f"Nothing was sent: {why}.")
