"""The email tool: a permission, an approval and an effect."""

from typing import Annotated, Any

from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, Field

from treadle.state.context import Context
from treadle.tools.mail.message import Addresses, Subject, compose, mailbox
from treadle.tools.mail.smtp import deliver, list_refusals
from treadle.tools.policy import tool
from treadle.tools.runtime import idempotency_key
from treadle.tools.services import MailSettings


class Email(BaseModel, extra="forbid"):
    # An argument such as `bcc` or `attachments` is refused: dropped, it would be reported as sent.
    to: Annotated[Addresses, Field(min_length=1)]
    subject: Subject
    body: str = Field(min_length=1, max_length=50_000, description="Plain text.")
    cc: Addresses = []


def _preview(args: dict[str, Any], _: Context) -> str:
    sender = MailSettings.for_call().smtp_from
    copies = f", with a copy to {', '.join(args['cc'])}" if args.get("cc") else ""
    return (
        f"Send an email from {sender} to {', '.join(args['to'])}{copies}.\nSubject: {args['subject']}\n\n{args['body']}"
    )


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
    _, sender = mailbox(settings.smtp_from)
    # The key is also the reference of an unknown outcome, so the mail server's log can settle one.
    message_id = f"<{idempotency_key(runtime)}@{sender.rpartition('@')[2]}>"
    message = compose(sender=settings.smtp_from, to=to, cc=cc or [], subject=subject, body=body, message_id=message_id)
    recipients = list(dict.fromkeys([*to, *(cc or [])]))

    refused = deliver(settings, sender, recipients, message)

    accepted = [recipient for recipient in recipients if recipient not in refused]
    content = f"Sent to {', '.join(accepted)}."
    if refused:
        content += f" Not sent to {list_refusals(refused)}. Tell the user, and do not send it to the others again."
    return content, {"message_id": message_id, "accepted": accepted, "refused": refused}
