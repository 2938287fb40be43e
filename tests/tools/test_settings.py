import socket
from pathlib import Path

import pytest

from treadle import Agent, Context
from treadle.cli.commands.doctor import CHECKS
from treadle.errors import ConfigurationError
from treadle.tools import builtin_tools, tools_off
from treadle.tools.mail import MailSettings

MAIL = "TREADLE_SMTP_HOST=127.0.0.1\nTREADLE_SMTP_FROM=商店 <shop@example.com>\n"


def write(dotenv):
    Path(".env").write_text(dotenv, "utf-8")


@pytest.mark.parametrize(
    ("dotenv", "offered"),
    [
        ("", set()),
        ("DEEPSEEK_API_KEY=k", set()),
        ("TREADLE_DEEPSEEK_SEARCH=true", set()),
        ("TREADLE_DEEPSEEK_SEARCH=true\nDEEPSEEK_API_KEY=k", {"search_web"}),
        ("TREADLE_SEARXNG_URL=http://127.0.0.1:8888", {"search_web"}),
        ("TREADLE_SMTP_HOST=127.0.0.1", set()),
        (MAIL, {"send_email"}),
        (f"{MAIL}TREADLE_SMTP_USER=shop", set()),
    ],
)
def test_a_tool_is_offered_once_it_has_its_settings(dotenv, offered):
    write(dotenv)

    names = {each.name for each in builtin_tools()}

    assert names & {"get_weather", "search_web", "send_email"} == {"get_weather", *offered}
    assert tools_off().keys() == {"search_web", "send_email"} - offered


def test_building_an_agent_connects_to_nothing(services, monkeypatch):
    write(f"{MAIL}TREADLE_SEARXNG_URL={services.url}")
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address))

    tools = Agent().tools(Context("ana", permissions={"email:send"}))

    assert {"search_web", "send_email"} <= {each.name for each in tools}
    assert attempts == []


@pytest.mark.parametrize(
    "line",
    [
        "TREADLE_SEARXNG_URL=me:hunter2@127.0.0.1",
        "TREADLE_SEARXNG_URL=http://127.0.0.1/?token=hunter2",
        "TREADLE_SMTP_HOST=smtp://me:hunter2@127.0.0.1",
        "TREADLE_SMTP_HOST=127.0.0.1:587",
        "TREADLE_SMTP_PORT=70000",
        "TREADLE_SMTP_SECURITY=none",
        "TREADLE_SMTP_FROM=shop",
        "TREADLE_SMTP_PASSWORD=hunter2密",
        "TREADLE_SMTP_CA_FILE=missing.pem",
    ],
)
def test_a_wrong_setting_is_named_without_its_value(line):
    write(line)

    for build in (Agent, CHECKS["settings"]):
        with pytest.raises(ConfigurationError, match=line.partition("=")[0]) as raised:
            build()
        assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("given", "port", "implicit"),
    [({}, 587, False), ({"smtp_port": 465}, 465, True), ({"smtp_security": "tls"}, 465, True)],
)
def test_the_port_and_the_kind_of_tls_follow_each_other(given, port, implicit):
    settings = MailSettings(**given)

    assert (settings.port, settings.implicit_tls) == (port, implicit)


def test_the_doctor_says_what_is_off_and_does_not_fail():
    write(f"{MAIL}TREADLE_SMTP_USER=shop")

    finding = CHECKS["settings"]()

    assert "search_web is off: set TREADLE_SEARXNG_URL" in finding
    assert "send_email is off: set TREADLE_SMTP_PASSWORD" in finding
    assert "get_weather" not in finding


@pytest.mark.parametrize("name", ["POOL_SIZE", "TOOL_SECONDS", "CONCURRENCY", "JWT_SECRET", "SMTP_PORT"])
def test_the_doctor_reads_every_kind_of_setting(name):
    write(f"{MAIL}TREADLE_{name}=wrong")

    with pytest.raises(ConfigurationError, match=f"TREADLE_{name}"):
        CHECKS["settings"]()
