"""A run's trace, across the queue and a takeover; and what the service and the doctor say of tracing."""

import os
import sys
from contextlib import closing
from unittest.mock import patch

import pytest
from starlette.testclient import TestClient

from tests.helpers import eventually
from tests.server.harness import Site, until_held, user
from tests.standin import calls, script
from treadle import create_app
from treadle.errors import ConfigurationError
from treadle.tracing import provider

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
CALLERS_SPAN = "b7ad6b7169203331"
CHAT = "chat deepseek-flash succeeded"


def test_a_run_is_one_whole_trace_though_its_worker_is_killed(database, standin, tmp_path, receiver):
    (tmp_path / ".env").write_text(
        f"OTEL_EXPORTER_OTLP_ENDPOINT={receiver.url}\nOTEL_SERVICE_NAME=shop\nOTEL_BSP_SCHEDULE_DELAY=20\n"
    )
    gate = tmp_path / "gate"
    message = user(script(calls(("email", {"to": "bo"})), calls(("hold", {"until": str(gate)})), "finished"))
    joined = {"traceparent": f"00-{TRACE_ID}-{CALLERS_SPAN}-01", "tracestate": "shop=1"}
    unsampled = {"traceparent": f"00-{TRACE_ID}-{CALLERS_SPAN}-00"}

    with Site(database, standin, tmp_path) as site:
        first = site.start(lease_seconds=1)
        client = site.client(first, site.key("ana"))
        client.runs.wait(None, "agent", input=user("Unsampled"), headers=unsampled)
        run_ids = []
        for headers in (joined, {"traceparent": "00-nonsense"}):
            options = {"stream_mode": "custom", "on_disconnect": "continue", "headers": headers}
            with closing(client.runs.stream(None, "agent", input=message, **options)) as stream:
                run_ids.append(until_held(stream)[0].data["run_id"])
        eventually(lambda: len(receiver.named("chat deepseek-flash")) == 4)
        first.popen.kill()
        first.popen.wait()
        gate.touch()
        second = site.start(command="worker", lease_seconds=1)
        eventually(lambda: len(receiver.named("attempt_run agent")) == 4)
        logged = {line["run_id"]: line["trace_id"] for line in second.log() if line["message"] == "run success"}

    with_caller, without = receiver.named("submit_run agent")
    assert (with_caller.trace_id, with_caller.parent_id, without.parent_id) == (TRACE_ID, CALLERS_SPAN, "")
    for run_id, root in zip(run_ids, (with_caller, without), strict=True):
        assert receiver.outline(root.id) == [
            "attempt_run agent lost",
            "  invoke_agent agent lost",
            f"    {CHAT}",
            "    execute_tool email succeeded",
            f"    {CHAT}",
            "attempt_run agent success",
            "  invoke_agent agent succeeded",
            "    execute_tool hold succeeded",
            f"    {CHAT}",
        ]
        of_trace = [span for span in receiver.spans if span.trace_id == root.trace_id]
        assert [span.attributes["treadle.run.id"] for span in of_trace] == [run_id] * 10
        assert logged[run_id] == root.trace_id
    assert len(receiver.spans) == 20
    assert {span.trace_state for span in receiver.spans if span.trace_id == TRACE_ID} == {"shop=1"}
    assert {span.service for span in receiver.spans} == {"shop"}


def test_a_browser_may_send_the_trace_headers_whatever_cors_lists(make_agent):
    cors = {"allow_origins": ["https://shop.example"], "allow_headers": ["x-api-key"]}
    asking = {
        "Origin": "https://shop.example",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-api-key,traceparent,tracestate",
    }

    with TestClient(create_app(make_agent(), worker=False, cors=cors)) as client:
        assert client.options("/runs/wait", headers=asking).status_code == 200


def test_the_doctors_check_sends_a_span_or_names_the_remedy(receiver):
    with patch.dict(os.environ, OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url):
        assert "without the text of messages" in provider.check()
        assert [span.name for span in receiver.spans] == ["treadle doctor"]

        receiver.status = 401
        with pytest.raises(ConfigurationError, match="OTEL_EXPORTER_OTLP_HEADERS"):
            provider.check()
        with (
            patch.dict(sys.modules, {"opentelemetry.exporter.otlp.proto.http": None}),
            pytest.raises(ConfigurationError, match=r"pip install 'treadle\[otel\]'"),
        ):
            provider.check()
        os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"] = "http/json"
        with pytest.raises(ConfigurationError, match="must be http/protobuf or grpc"):
            provider.check()
