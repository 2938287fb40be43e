"""Hand a message to the SMTP server.

A ToolException records an effect as failed, and frees the model to try again. So it is raised only
before the message is sent, or when the server answers it with a refusal. `smtplib.sendmail` is not
used, since its errors do not say which side of that line they come from.
"""

import smtplib
import ssl
from contextlib import ExitStack, suppress

from langchain_core.tools import ToolException

from treadle.tools.services import MailSettings

SECONDS = 20.0


def deliver(settings: MailSettings, sender: str, recipients: list[str], message: bytes) -> dict[str, str]:
    """Return the recipients that the server refused, each with its reason. The others have been accepted."""
    with ExitStack() as stack:
        try:
            server = _connect(settings, sender.rpartition("@")[2])
            stack.callback(_leave, server)
            _secure(server, settings)
            refused = _address(server, sender, recipients)
        except (OSError, ValueError) as error:  # smtplib's and ssl's errors are among these
            raise _not_sent(_explain(error)) from None
        try:
            code, reply = server.data(message)
        except smtplib.SMTPDataError as error:  # raised for the DATA command, ahead of the message
            raise _not_sent(f"the mail server would not take a message (SMTP {error.smtp_code})") from None
        if 400 <= code < 600:
            raise _not_sent(f"the mail server refused the message ({_said(code, reply)})")
        if code != 250:
            raise smtplib.SMTPResponseException(code, reply)
        return refused


def _connect(settings: MailSettings, domain: str) -> smtplib.SMTP:
    # Given no name to greet with, smtplib looks this machine's up, with no timeout.
    if settings.implicit_tls:
        return smtplib.SMTP_SSL(settings.smtp_host, settings.port, domain, timeout=SECONDS, context=_tls(settings))
    return smtplib.SMTP(settings.smtp_host, settings.port, domain, timeout=SECONDS)


def _tls(settings: MailSettings) -> ssl.SSLContext:
    """smtplib's own context verifies nothing."""
    return ssl.create_default_context(cafile=settings.smtp_ca_file)


def _secure(server: smtplib.SMTP, settings: MailSettings) -> None:
    if not settings.implicit_tls:
        server.starttls(context=_tls(settings))  # raises if it is not on offer
    server.ehlo_or_helo_if_needed()
    if settings.smtp_user and settings.smtp_password:
        server.login(settings.smtp_user.get_secret_value(), settings.smtp_password.get_secret_value())


def _address(server: smtplib.SMTP, sender: str, recipients: list[str]) -> dict[str, str]:
    code, reply = server.mail(sender)
    if code != 250:
        raise _not_sent(f"the mail server refused the sender ({_said(code, reply)}), which is for the operator to mend")
    refused = {}
    for recipient in recipients:
        code, reply = server.rcpt(recipient)
        if code == 421:
            raise _not_sent(f"the mail server is closing ({_said(code, reply)}). Try again later")
        if code not in (250, 251):
            refused[recipient] = _said(code, reply)
    if len(refused) == len(recipients):
        raise _not_sent(f"the mail server refused every recipient: {list_refusals(refused)}")
    return refused


def _leave(server: smtplib.SMTP) -> None:
    """A failed goodbye changes nothing about the message."""
    with suppress(OSError):
        server.quit()
    server.close()


def _explain(error: Exception) -> str:
    """Without the server's words, which may repeat a password back."""
    match error:
        case ssl.SSLCertVerificationError():
            cause = f"the mail server's certificate is not trusted ({error.verify_message})"
            return f"{cause}. The operator has to check TREADLE_SMTP_HOST and TREADLE_SMTP_CA_FILE"
        case ssl.SSLError():
            return "TLS could not be set up. The operator has to check TREADLE_SMTP_SECURITY and TREADLE_SMTP_CA_FILE"
        case smtplib.SMTPNotSupportedError():
            return f"the mail server lacks what is needed, which is for the operator to mend: {str(error).rstrip('.')}"
        case smtplib.SMTPAuthenticationError(smtp_code=code) if code >= 500:
            return "the login was refused. The operator has to check TREADLE_SMTP_USER and TREADLE_SMTP_PASSWORD"
        case smtplib.SMTPResponseException(smtp_code=code):
            return f"the mail server turned the connection down (SMTP {code}). Try again later"
    return f"the connection to the mail server failed ({type(error).__name__}). Try again later"


def list_refusals(refused: dict[str, str]) -> str:
    return "; ".join(f"{recipient} ({reason})" for recipient, reason in refused.items())


def _said(code: int, reply: bytes) -> str:
    return f"{code} {' '.join(reply.decode(errors='replace').split())[:200]}"


def _not_sent(why: str) -> ToolException:
    return ToolException(f"Nothing was sent: {why}.")
