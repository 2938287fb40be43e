"""`treadle webhooks`, and what `treadle doctor` and a project's file make of webhooks."""

import base64
import hmac
import json
from pathlib import Path

import pytest

from treadle.cli.commands import doctor
from treadle.cli.project import file, support
from treadle.errors import ConfigurationError


def test_the_secrets_and_the_doctor(treadle, sql, monkeypatch):
    monkeypatch.setattr(doctor, "CHECKS", {})
    Path(".env").write_text("TREADLE_WEBHOOK_URL=https://ops.example/hidden\nTREADLE_WEBHOOK_HOSTS=backend.example")
    assert "set TREADLE_WEBHOOK_SECRET" in " ".join(treadle("doctor", code=1).out.split())

    secret = treadle("webhooks", "secret").out.strip()
    monkeypatch.setenv("TREADLE_WEBHOOK_SECRET", secret)
    key = hmac.digest(base64.b64decode(secret[6:]), b"treadle run webhook backend.example", "sha256")
    assert treadle("webhooks", "secret", "https://backend.example/x").out == f"whsec_{base64.b64encode(key).decode()}\n"
    assert "not listed" in treadle("webhooks", "secret", "https://other.example", code=1).err
    assert "Events go to ops.example. Runs may name backend.example" in treadle("doctor").out

    sql(
        "INSERT INTO treadle.webhook_deliveries (event, user_id, thread_id, host, data, next_attempt_at)"
        " VALUES ('run.failed', 'ana', 't', 'ops.example', '{}', now() - interval '1 hour')"
    )
    assert "not reaching ops.example. No worker has tried" in treadle("doctor", code=1).out


def test_a_project_that_disables_webhooks_does_not_start_with_hosts(monkeypatch):
    path = Path("langgraph.json")
    path.write_text(json.dumps({"graphs": {"a": "a.py:a"}, "dependencies": ["."], "http": {"disable_webhooks": True}}))
    assert support.check(file.read(path)) == []

    monkeypatch.setenv("TREADLE_WEBHOOK_HOSTS", "backend.example")
    with pytest.raises(ConfigurationError, match="disable_webhooks"):
        support.check(file.read(path))
