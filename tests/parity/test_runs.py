"""Runs of graphs that Treadle did not build. What is expected here is what the differential test found."""

import json

import psycopg
import pytest
from langgraph_sdk.errors import UnprocessableEntityError

from tests.parity.driving import GO, Thread
from treadle.errors import DatabaseError
from treadle.runs.attempt import RunAttempt

REFUSED = {"refused": 422}


def data(events, name):
    return [event["data"] for event in events if event["event"] == name]


@pytest.fixture
def take_over(monkeypatch):
    """Have the next run fail just before it is marked as finished, so that another job takes it over."""
    stream = RunAttempt._stream

    async def cut_short(attempt):
        await stream(attempt)
        monkeypatch.setattr(RunAttempt, "_stream", stream)
        raise DatabaseError("The connection broke.")

    return lambda: monkeypatch.setattr(RunAttempt, "_stream", cut_short)


def test_input_and_output_may_be_of_any_type(client):
    assert Thread(client, "scalar").wait(0) == "Got 0"
    assert data(Thread(client, "scalar").stream("text"), "values") == ["Got 'text'"]
    assert Thread(client, "line").wait({}) == {"trail": ["a", "b", "c"]}
    assert Thread(client, "line").wait("text") == REFUSED


def test_a_run_shows_only_the_output_schema(client):
    thread = Thread(client, "typed")
    events = thread.stream({"name": "Ann"}, context={"greeting": "Hi"})

    assert data(events, "values") == [{"text": "Hi, Ann of nobody."}]
    assert data(events, "updates") == [{"greet": {"text": "Hi, Ann of nobody."}}]
    assert thread.wait({"name": "Bo"}, config={"configurable": {"greeting": "Yo"}}) == {"text": "Yo, Bo of nobody."}
    assert thread.state()["values"]["scratch"] == 1


def test_the_context_and_configurable_mirror_each_other_but_for_reserved_keys(client):
    config = {"configurable": {"source": "web", "graph_id": "other"}}
    seen = json.loads(Thread(client, "settings").wait(GO, context={"tone": "dry"}, config=config)["note"])

    assert (seen["tone"], seen["source"], seen["graph_id"]) == ("dry", "web", "settings")
    assert seen["context"] == {"tone": "dry", "source": "web"}


def test_a_run_stops_at_its_breakpoints(client):
    thread = Thread(client, "line")

    assert thread.wait(GO, interrupt_before=["b"])["trail"] == ["in", "a"]
    assert thread.get()["status"] == "interrupted"
    assert thread.wait(command={"resume": True}, interrupt_after="*")["trail"] == ["in", "a", "b"]
    assert thread.wait()["trail"] == ["in", "a", "b", "c"]
    assert thread.get()["status"] == "idle"
    assert thread.wait(command={"resume": True}) == thread.wait(GO, interrupt_before=["nowhere"]) == REFUSED


@pytest.mark.parametrize(
    ("graph", "options"),
    [
        ("line", {"interrupt_before": ["b"]}),
        ("line", {"interrupt_after": "*"}),
        ("stopping", {}),
        ("stopping_inside", {}),
    ],
)
def test_a_run_that_is_taken_over_stays_at_its_breakpoint(client, take_over, graph, options):
    thread = Thread(client, graph)
    take_over()
    events = thread.stream(GO, ["custom"], stream_subgraphs=True, **options)

    assert [each["attempt"] for each in data(events, "metadata")] == [1, 2]
    assert [event["data"] for event in events if event["event"].startswith("custom")] == [{"at": "a"}]
    assert thread.get()["status"] == "interrupted"


def test_a_command_that_is_taken_over_counts_once(client, take_over):
    thread = Thread(client, "asking")
    thread.wait(GO)
    take_over()
    result = thread.wait(command={"resume": "Ann", "update": {"trail": ["once"]}})
    take_over()
    thread.wait(command={"update": {"trail": ["again"]}})

    assert [each["value"] for each in result["__interrupt__"]] == [{"ask": "age"}]
    assert thread.wait(command={"resume": 30})["trail"] == ["in", "a", "once", "again", "Ann is 30", "c"]


def test_a_command_updates_and_sends(client):
    thread = Thread(client, "fan_out")
    thread.wait({"numbers": [1]})
    command = {"update": [["squares", [5]], ["unknown", 1]], "goto": {"node": "square", "input": {"number": 3}}}

    assert thread.wait(command=command) == {"numbers": [1], "squares": [1, 5, 9], "total": 15}


@pytest.mark.parametrize(
    "command",
    [{"goto": "nowhere"}, {"goto": "__start__"}, {"update": {"__resume__": 1}}, {"update": {"branch:to:c": None}}],
)
def test_a_command_reaches_only_nodes_and_fields(client, command):
    assert Thread(client, "line").wait(command=command) == REFUSED


def test_what_a_reducer_refuses_leaves_the_thread_usable(client):
    thread = Thread(client, "line")
    thread.wait(GO)

    assert "'trail'" in thread.wait(command={"update": {"trail": 5}})["__error__"]["message"]
    assert thread.update({"trail": 5}, as_node="a") == REFUSED
    assert thread.wait({"trail": 5}).keys() & {"__error__", "refused"}
    assert thread.state()["values"]["trail"] == ["in", "a", "b", "c"]
    assert thread.wait(GO)["trail"] == ["in", "a", "b", "c"] * 2


def test_parallel_questions_are_answered_by_id(client):
    thread = Thread(client, "parallel")
    ids = {each["value"]: each["id"] for each in thread.wait(GO)["__interrupt__"]}

    assert thread.wait(command={"resume": "which?"}) == REFUSED
    result = thread.wait(command={"resume": {ids["left"]: "L", ids["right"]: False}})
    assert result["trail"] == ["in", "left: L", "plain", "right: False", "join"]


def test_the_inner_stream_modes_hide_the_callers_fields_and_an_exceptions_text(client):
    events = Thread(client, "failing").stream(GO, ["tasks", "checkpoints", "debug", "events"])

    assert [task["name"] for task in data(events, "tasks")] == ["a", "a", "fragile", "fragile"]
    assert [each["next"] for each in data(events, "checkpoints")] == [["__start__"], ["a"], ["fragile"]]
    assert {each["type"] for each in data(events, "debug")} == {"checkpoint", "task", "task_result"}
    assert [(each["name"], len(each["parent_ids"])) for each in data(events, "events")[:2]] == [
        ("failing", 0),
        ("a", 1),
    ]
    assert events[-1]["event"] == "error"
    assert "broken" not in json.dumps(events)
    assert "langgraph_auth_user" not in json.dumps(data(events, "checkpoints"))


def test_a_batch_is_accepted_whole_or_not_at_all_and_once(client):
    batch = [{"assistant_id": "line", "input": {"trail": [name]}, "on_completion": "keep"} for name in "xy"]
    with pytest.raises(UnprocessableEntityError):
        client.runs.create_batch([*batch, {"assistant_id": "line", "input": "text"}])
    assert client.threads.count() == 0

    runs, again = (client.runs.create_batch(batch, headers={"Idempotency-Key": "once"}) for _ in range(2))

    assert [run["run_id"] for run in runs] == [run["run_id"] for run in again]
    assert [client.runs.join(run["thread_id"], run["run_id"])["trail"][0] for run in runs] == ["x", "y"]


def test_a_webhook_is_refused_by_name_until_its_host_is_listed(client, served):
    response = served.post("/runs", json={"input": GO, "webhook": "/hook"})

    assert (response.status_code, "webhook is not supported" in response.json()["detail"]) == (422, True)


def test_a_runs_context_is_forgotten_when_it_ends(client, served):
    thread = Thread(client, "typed")
    thread.wait({"name": "Ann"}, context={"greeting": "Hi"})

    with psycopg.connect(served.database) as connection:
        rows = connection.execute("SELECT graph_options FROM treadle.runs WHERE thread_id = %s", [thread.id])
        assert rows.fetchall() == [(None,)]
