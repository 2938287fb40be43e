"""Against aiosmtpd on loopback, with a certificate from an authority made for the tests."""

import asyncio
import concurrent.futures
import email
import email.policy
import os
import signal
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import trustme
from aiosmtpd.smtp import SMTP, AuthResult
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.tools import ToolException

from tests.helpers import eventually, results
from tests.processes import Forked
from tests.standin import calls, script
from tests.tools.calling import approved, outcome, result_of
from treadle import Edit, loops, tool
from treadle.tools import mail, send_email
from treadle.tools.mail import compose

LETTER = {"to": ["li@example.com"], "subject": "订单 42 已发货", "body": "您好，\n.\n已从杭州发出。"}
RESUME = """
from treadle import Agent, Limits
thread = Agent(limits=Limits(lease_seconds=0.5)).thread("t", user="ana", permissions={"email:send"})
thread.resume({call.id: True for call in thread.run(input()).pending})
"""

# aiosmtpd sets its own deprecated attribute at each login.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data:DeprecationWarning")


def parse(raw):
    return email.message_from_bytes(raw, policy=email.policy.default)


class Mailbox:
    def __init__(self):
        self.received, self.logins, self.sessions = [], [], []
        self.answer = lambda server: "250 Queued"

    def authenticate(self, server, session, envelope, mechanism, login):
        self.logins.append(login.password)
        if login.password == b"hunter2":
            return AuthResult(success=True)
        return AuthResult(success=False, handled=False, message=f"535 {login.password.decode()} is wrong")

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 No such user"
        if address.startswith("busy"):
            return "450 Mailbox busy"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        assert server.transport.get_extra_info("ssl_object") and session.authenticated
        self.received.append(envelope)
        answer = self.answer(server) or asyncio.Future()
        return answer if isinstance(answer, str) else await answer


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def serve(authority, monkeypatch):
    servers, mailbox = [], Mailbox()

    async def listen(security, context):
        def session():
            starttls = context if security == "starttls" else None
            options = {"authenticator": mailbox.authenticate, "auth_require_tls": False, "tls_context": starttls}
            mailbox.sessions.append(SMTP(mailbox, hostname="mail", **options))
            return mailbox.sessions[-1]

        implicit = context if security == "tls" else None
        servers.append(await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0, ssl=implicit))
        return servers[-1].sockets[0].getsockname()[1]

    def start(security="starttls", name="127.0.0.1"):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(context)
        authority.cert_pem.write_to_path("ca.pem")
        values = {"HOST": "127.0.0.1", "PORT": loops.call(listen(security, context)), "CA_FILE": "ca.pem"}
        values |= {"FROM": "商店 <shop@example.com>", "USER": "shop", "PASSWORD": "hunter2"}
        for key, value in (values | {"SECURITY": security or "starttls"}).items():
            monkeypatch.setenv(f"TREADLE_SMTP_{key}", str(value))
        return mailbox

    async def stop():
        for server in servers:
            server.close()
        for session in mailbox.sessions:
            if session.transport:
                session.transport.abort()

    yield start
    loops.call(stop())


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_what_was_approved_is_sent_once_over_tls(serve, thread_with, security):
    mailbox, thread = serve(security), thread_with(send_email)

    [call] = thread.call("send_email", LETTER | {"cc": "王五 <wang@例子.中国>； li@example.com"}).pending
    assert call.description == (
        "Send an email from 商店 <shop@example.com> to li@example.com, with a copy to wang@xn--fsqu00a.xn--fiqs8s, "
        f"li@example.com.\nSubject: {LETTER['subject']}\n\n{LETTER['body']}"
    )
    assert mailbox.sessions == []
    result = result_of(thread.resume({call.id: True}))

    [envelope] = mailbox.received
    message = parse(envelope.content)
    assert envelope.content.isascii()
    assert envelope.rcpt_tos == result.artifact["accepted"] == ["li@example.com", "wang@xn--fsqu00a.xn--fiqs8s"]
    assert (message["From"], message["Subject"]) == ("商店 <shop@example.com>", LETTER["subject"])
    assert message.get_content().splitlines() == LETTER["body"].splitlines()
    assert message["Message-ID"] == result.artifact["message_id"]


@settings(database=None, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(["订单已发货", "order", "42", "🎉", "é", "：", "x" * 40]), min_size=1, max_size=30))
def test_a_folded_subject_reads_back_the_same(words):
    subject = " ".join(words)

    raw = compose(sender="a@example.com", to=["b@example.com"], cc=[], subject=subject, body="", message_id="<1@a>")

    assert parse(raw)["Subject"] == subject
    assert b"\n" not in raw.replace(b"\r\n", b"")


def test_a_bad_call_is_refused_before_anyone_is_asked(serve, thread_with):
    mailbox, thread = serve(), thread_with(send_email)
    for change, said in [
        ({"subject": "Hi\r\nBcc: eve@example.com"}, "line break"),
        ({"subject": "Hi\n"}, "line break"),
        ({"subject": "Hi\u2028there"}, "line break"),
        ({"subject": "=?utf-8?q?Hi=0D=0ABcc:_eve@example.com?="}, "plain text"),
        ({"to": ["li@example.com\nBcc: eve@example.com"]}, "line break"),
        ({"cc": "li@example.com,\n"}, "line break"),
        ({"to": ["li"]}, "@-sign"),
        ({"to": ["李@example.com"]}, "ASCII"),
        ({"to": []}, "at least 1"),
        ({"bcc": ["eve@example.com"]}, "bcc"),
    ]:
        turn = thread.call("send_email", LETTER | change)

        assert (len(turn.pending), said in turn.text) == (0, True), turn.text
    assert mailbox.sessions == []


def test_no_permission_a_rejection_or_a_bad_edit_sends_nothing(serve, thread_with):
    mailbox, thread = serve(), thread_with(send_email)

    assert "permission" in thread_with(send_email, permissions=()).call("send_email", LETTER).text
    [call] = thread.call("send_email", LETTER).pending
    with pytest.raises(ValueError, match="line break"):
        thread.resume({call.id: Edit(LETTER | {"subject": "a\nb"})})
    assert outcome(result_of(thread.resume({call.id: False}))) == "rejected"
    assert mailbox.sessions == []


def test_without_settings_no_one_is_asked(thread_with):
    turn = thread_with(send_email).call("send_email", LETTER)

    assert not turn.pending
    assert "set TREADLE_SMTP_HOST and TREADLE_SMTP_FROM" in turn.text


@pytest.mark.parametrize(
    ("server_options", "unset", "said"),
    [
        ({"security": None}, None, "STARTTLS extension not supported"),
        ({"name": "other.example.com"}, None, "certificate is not trusted"),
        ({}, "TREADLE_SMTP_CA_FILE", "certificate is not trusted"),
        ({"security": "tls"}, "TREADLE_SMTP_CA_FILE", "certificate is not trusted"),
    ],
)
def test_nothing_is_said_without_verified_tls(serve, thread_with, monkeypatch, server_options, unset, said):
    mailbox = serve(**server_options)
    if unset:
        monkeypatch.delenv(unset)

    result = approved(thread_with(send_email), "send_email", LETTER)

    assert result.text.startswith("Nothing was sent") and said in result.text
    assert mailbox.logins == mailbox.received == []


def test_a_wrong_password_is_not_repeated(serve, thread_with, monkeypatch, caplog):
    serve()
    monkeypatch.setenv("TREADLE_SMTP_PASSWORD", "swordfish")

    result = approved(thread_with(send_email), "send_email", LETTER)

    assert result.text.startswith("Nothing was sent: the login was refused")
    assert "swordfish" not in result.text + caplog.text


def test_refused_recipients_are_named(serve, thread_with):
    mailbox, thread = serve(), thread_with(send_email)

    none = approved(thread, "send_email", LETTER | {"to": ["nobody@example.com"]})
    some = approved(thread, "send_email", LETTER | {"cc": ["nobody@example.com"]})

    assert (outcome(none), outcome(some), len(mailbox.received)) == ("error", "success", 1)
    assert "every recipient: nobody@example.com (550 No such user)" in none.text
    assert some.text.startswith("Sent to li@example.com. Not sent to nobody@example.com (550 No such user).")
    assert some.artifact["refused"] == {"nobody@example.com": "550 No such user"}


def test_a_recipient_who_is_refused_for_now_is_told_apart(serve, thread_with):
    mailbox = serve()
    refused = ["nobody@example.com", "busy@example.com"]

    none = approved(thread_with(send_email), "send_email", LETTER | {"to": refused})
    some = approved(thread_with(send_email), "send_email", LETTER | {"cc": refused})

    assert (outcome(none), outcome(some), len(mailbox.received)) == ("error", "success", 1)
    assert all("temporary for busy@example.com: try again later" in result.text for result in (none, some))


def replace_command(monkeypatch, command, reply):
    """Have the server give this reply to a command. With "cut" it hangs up, and with None it is silent."""

    async def answer(server, argument):
        if reply == "cut":
            server.transport.abort()
        elif reply:
            await server.push(reply)

    monkeypatch.setattr(SMTP, f"smtp_{command}", answer)


@pytest.mark.parametrize("command", ["EHLO", "STARTTLS", "AUTH", "MAIL", "RCPT", "DATA"])
@pytest.mark.parametrize("reply", ["421 Closing", "451 Not now", "cut"])
def test_a_passing_failure_before_the_message_is_no_mistake_of_the_operators(serve, monkeypatch, command, reply):
    replace_command(monkeypatch, command, reply)
    mailbox = serve()

    with pytest.raises(ToolException, match=r"^Nothing was sent.*ry again later\.$") as raised:
        mail._deliver(mail.MailSettings(), "shop@example.com", ["li@example.com"], b"Subject: Hi\r\n")

    assert ("operator" in str(raised.value), mailbox.received) == (False, [])


@pytest.mark.parametrize("command", ["STARTTLS", "MAIL"])
def test_a_lasting_refusal_is_for_the_operator(serve, thread_with, monkeypatch, command):
    replace_command(monkeypatch, command, "554 Never")
    serve()

    text = approved(thread_with(send_email), "send_email", LETTER).text

    assert ("for the operator to fix" in text, "again" in text) == (True, False)


def test_silence_before_the_message_is_a_failure_and_not_unknown(serve, thread_with, monkeypatch):
    replace_command(monkeypatch, "DATA", None)
    monkeypatch.setattr(mail, "HANDOVER_SECONDS", 1)
    serve()

    result = approved(thread_with(send_email), "send_email", LETTER)

    assert (outcome(result), result.text.startswith("Nothing was sent")) == ("error", True)


def test_silence_at_the_goodbye_does_not_hide_a_success(serve, thread_with, monkeypatch):
    replace_command(monkeypatch, "QUIT", None)
    monkeypatch.setattr(mail, "_QUIT_SECONDS", 0.1)
    serve()

    assert outcome(approved(thread_with(send_email), "send_email", LETTER)) == "success"


@pytest.mark.parametrize(("reply", "recorded"), [("250 Queued", "succeeded"), ("451 Try later", "failed")])
def test_an_answer_that_comes_after_the_timeout_settles_the_ledger(serve, make_agent, sql, reply, recorded):
    mailbox, answer = serve(), concurrent.futures.Future()
    mailbox.answer = lambda server: asyncio.wrap_future(answer)
    thread = make_agent(tool(send_email, timeout=0.5)).thread(user="ana", permissions={"email:send"})

    assert outcome(approved(thread, "send_email", LETTER)) == "unknown"
    answer.set_result(reply)

    eventually(lambda: sql("SELECT outcome FROM treadle.audit") == [{"outcome": recorded}])
    assert len(mailbox.received) == 1


def accept_and_hang_up(server):
    server.loop.call_soon(server.transport.close)
    return "250 Queued"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda server: "554 Spam", "error"),
        (lambda server: "451 Try later", "error"),
        (lambda server: "Pardon?", "unknown"),
        (lambda server: server.transport.abort(), "unknown"),
        (lambda server: None, "unknown"),
        (accept_and_hang_up, "success"),
    ],
    ids=["refusal", "deferral", "nonsense", "cut", "silence", "no goodbye"],
)
def test_only_the_servers_word_settles_a_message(serve, thread_with, monkeypatch, answer, expected):
    monkeypatch.setattr(mail, "ANSWER_SECONDS", 0.5 if expected == "unknown" else 60)
    serve().answer = answer

    result = approved(thread_with(send_email), "send_email", LETTER)

    assert outcome(result) == expected
    assert result.text.startswith("Nothing was sent") == (expected == "error")


def test_a_process_killed_after_sending_never_sends_again(serve, make_agent, sql):
    mailbox = serve()
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTHONUTF8": "1"}
    with Forked([sys.executable, "-c", RESUME], env=environment, stdin=subprocess.PIPE) as process:
        mailbox.answer = lambda server: process.kill() or "250 Queued"
        process.communicate(script(calls(("send_email", LETTER)), "finished").encode())
    assert process.returncode == -signal.SIGKILL

    thread = make_agent().thread("t", user="ana", permissions={"email:send"})
    assert thread.resume().text == "finished"

    [envelope], [result], [entry] = mailbox.received, results(thread.messages()), sql("SELECT * FROM treadle.audit")
    assert outcome(result) == entry["outcome"] == "unknown"
    assert str(entry["key"]) in result.text
    assert parse(envelope.content)["Message-ID"] == f"<{entry['key']}@example.com>"
