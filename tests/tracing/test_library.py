"""Traces of the library's turns, as a collector gets them."""

import json
import socket

from tests.tracing.programs import SECRET, USER

CHAT = "chat deepseek-flash succeeded"


def test_every_kind_of_turn_is_traced_within_its_callers_span_and_without_its_content(program, receiver, standin):
    program(
        "every_kind_of_turn",
        OTEL_EXPORTER_OTLP_ENDPOINT=f"{receiver.url}/otel",
        OTEL_EXPORTER_OTLP_HEADERS='"Authorization=Basic cGs6c2s=,x-project=shop"',
        OTEL_BSP_SCHEDULE_DELAY=600_000,  # So each process must flush as it exits.
    )

    def under(name):
        [span] = receiver.named(name)
        return receiver.outline(span.id)

    assert under("tools") == [
        "invoke_agent support succeeded",
        f"  {CHAT}",
        "  execute_tool crash failed",
        "    doomed query",
        f"  {CHAT}",
        "  execute_tool ask_billing succeeded",
        "    invoke_agent billing succeeded",
        f"      {CHAT}",
        "      execute_tool look_up succeeded",
        "        query",
        f"      {CHAT}",
        f"  {CHAT}",
    ]
    assert {"  execute_tool missing", "  execute_tool look_up succeeded"} <= set(under("invented"))
    assert [line.strip() for line in under("approvals") if CHAT not in line] == [
        "invoke_agent support paused",
        "execute_tool cancel pending paused",
        "invoke_agent support succeeded",
        "execute_tool cancel rejected rejected",
        "invoke_agent support paused",
        "execute_tool cancel pending paused",
        "invoke_agent support succeeded",
        "execute_tool cancel approved succeeded",
    ]
    assert under("review") == ["invoke_agent support succeeded", "  execute_tool refund approved succeeded"]
    assert under("graph") == [
        "invoke_agent triage succeeded",
        "  execute_tool weigh succeeded",
        "    scales",
        "  execute_tool look_up succeeded",
        "    query",
        f"  {CHAT}",
    ]
    assert under("forked") == ["invoke_agent agent succeeded", f"  {CHAT}"]
    background = receiver.named("submit_run reports")[0]
    assert background.attributes["treadle.run.purpose"] == "background"
    assert receiver.outline(background.id) == [
        "attempt_run reports success",
        "  invoke_agent reports succeeded",
        "    execute_tool export_orders succeeded",
        "      export",
    ]

    asked, made = receiver.named("execute_tool refund")
    assert asked.attributes["treadle.approval"] == "pending"
    assert asked.attributes["treadle.call.key"] == made.attributes["treadle.call.key"]
    assert {span.name: span.attributes.get("error.type") for span in receiver.spans if span.has_failed} == {
        "execute_tool crash": "KeyError",
        "execute_tool": "missing",
        "doomed query": None,
    }
    assert receiver.named("execute_tool look_up")[0].attributes["gen_ai.agent.name"] == "billing"

    requests = [span.attributes for span in receiver.named("chat deepseek-flash")]
    billed = [request["usage"] for request in standin.requests]
    names = ("input_tokens", "output_tokens", "cache_read.input_tokens")
    assert [[each[f"gen_ai.usage.{name}"] for name in names] for each in requests] == [
        [each["prompt_tokens"], each["completion_tokens"], each["prompt_cache_hit_tokens"]] for each in billed
    ]
    assert any(each["prompt_cache_hit_tokens"] for each in billed)
    assert all(each["treadle.cost"] > 0 and each["treadle.currency"] == "USD" for each in requests)
    turn = receiver.named("invoke_agent support")[1].attributes
    assert turn["gen_ai.usage.input_tokens"] == sum(each["prompt_tokens"] for each in billed[1:6])
    assert requests[0].items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.provider.name", "deepseek"),
        ("gen_ai.request.model", "deepseek-flash"),
        ("gen_ai.conversation.id", "t"),
        ("user.hash", standin.requests[0]["body"]["user_id"]),
    }

    assert SECRET.encode() not in receiver.all_bytes
    assert USER.encode() not in receiver.all_bytes
    assert {span.service for span in receiver.spans} == {"treadle"}
    assert {(path, headers["Authorization"]) for path, headers, _ in receiver.requests} == {
        ("/otel/v1/traces", "Basic cGs6c2s=")
    }


def test_an_applications_own_provider_gets_the_spans_with_bounded_content_if_that_is_on(program, receiver, monkeypatch):
    monkeypatch.setenv("THEIR_ENDPOINT", f"{receiver.url}/theirs")
    log = program(
        "with_own_provider",
        OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url,
        OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="SPAN_ONLY",
    )

    assert {path for path, _, _ in receiver.requests} == {"/theirs"}
    assert "a faulty processor" in log
    [found], [crashed] = receiver.named("execute_tool look_up"), receiver.named("execute_tool crash")
    assert json.loads(found.attributes["gen_ai.tool.call.arguments"]) == {"order": "A1"}
    assert found.attributes["gen_ai.tool.call.result"] == "A1 is in 杭州"
    assert SECRET in crashed.error_text

    request = receiver.named("chat deepseek-flash")[-1].attributes
    assert json.loads(request["gen_ai.system_instructions"])[0]["content"].startswith("Be brief.")
    assert len(request["gen_ai.input.messages"]) <= 16_000
    messages = json.loads(request["gen_ai.input.messages"])
    assert {"role": "user", "parts": [{"type": "text", "content": "长" * 3999 + "…"}]} in messages
    made, answered = messages[-2]["parts"][-1], messages[-1]["parts"][0]
    assert (made["type"], made["name"], made["arguments"]) == ("tool_call", "look_up", {"order": "A1"})
    assert found.attributes["gen_ai.tool.call.id"] == made["id"]
    assert answered == {"type": "tool_call_response", "id": made["id"], "response": "A1 is in 杭州"}

    turn = receiver.named("invoke_agent agent")[-1].attributes
    assert [message["role"] for message in json.loads(turn["gen_ai.input.messages"])] == ["user"]
    [answer] = json.loads(turn["gen_ai.output.messages"])
    assert (answer["parts"][-1], answer["finish_reason"]) == ({"type": "text", "content": "It is there."}, "stop")


def test_a_collector_that_never_answers_holds_up_no_turn_and_no_exit(program):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        program(
            "turns_while_the_collector_is_silent",
            OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}/traces",
            OTEL_EXPORTER_OTLP_TIMEOUT=3600,  # Anything that waited for it would outlast the test.
            OTEL_BSP_SCHEDULE_DELAY=1,
            OTEL_BSP_MAX_QUEUE_SIZE=2,
            OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1,
        )

        connection, _ = silent.accept()
        with connection:
            assert connection.recv(100).startswith(b"POST /traces ")


def test_without_the_extra_turns_go_on_and_the_log_says_once_what_to_install(program, receiver):
    log = program("turn_without_the_extra", OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url)

    assert log.count("pip install 'treadle[otel]'") == 1


def test_a_provider_that_is_named_and_not_installed_fails_no_turn(program):
    assert program("turn_with_an_absent_provider").count("Tracing is off") == 1


def test_with_tracing_off_nothing_of_the_export_is_imported(program, receiver):
    assert program("turn_without_tracing", OTEL_EXPORTER_OTLP_ENDPOINT=receiver.url, OTEL_SDK_DISABLED="true") == ""
