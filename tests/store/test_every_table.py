"""Export and erase cover every table of the real schema.

A new table fails these tests until it is in one of the lists below. If it holds anything of a user, `use_everything`
must also fill it, and store/users.py must export and erase it.
"""

import json

import pytest
from langchain_core.tools import ToolException
from langgraph.graph import START, MessagesState, StateGraph
from starlette.testclient import TestClient

from tests.helpers import eventually
from tests.standin import calls, script
from tests.store.tables import markers_in, read_tables, tables_with
from treadle import Agent, Context, Later, create_app, loops, tool
from treadle.errors import NotFoundError
from treadle.settings import ServiceSettings
from treadle.store import keys, users, webhooks

USER = "zelda-quill"
STAFF = Context("sam-porter", permissions={"refunds:approve", "threads:staff"})

# The section of the export that has each table's rows.
EXPORTED = {
    "api_keys": "keys",
    "approvals": "approvals",
    "assistant_versions": "assistants",
    "assistants": "assistants",
    "attachments": "unsent_attachments",
    "call_history": "audit",
    "checkpoint_blobs": "threads",
    "checkpoint_values": "threads",
    "checkpoint_writes": "threads",
    "checkpoints": "threads",
    "handoffs": "handoffs",
    "knowledge_documents": "documents",
    "knowledge_passages": "documents",
    "ledger": "audit",
    "memories": "memories",
    "model_usage": "model_usage",
    "nested_calls": "nested_calls",
    "ratings": "threads",
    "operations": "operations",
    "runs": "runs",
    "sagas": "sagas",
    "schedules": "schedules",
    "sessions": "sessions",
    "staff_actions": "audit",
    "store": "store",
    "thread_attachments": "threads",
    "thread_updates": "thread_updates",
    "threads": "threads",
    "usage": "usage",
    "webhook_deliveries": "webhooks",
}
# These are erased, and are not exported, since they are made from what is.
DERIVED = {
    "knowledge_blocks": "It is the search index of the documents.",
    "knowledge_segments": "It is the search index of the documents.",
    "procrastinate_jobs": "A job only names a run, a delivery or a user who has texts to embed.",
    "run_events": "It repeats what a run wrote to its thread, for a reader who reconnects.",
}
# Only a server with pgvector can fill these, so tests/meaning/test_knowledge.py exports and erases them.
VECTORS = {"embedding_entries", "embedding_vectors"}
NOTHING_OF_A_USER = {
    "checkpoint_migrations": "It lists the steps of LangGraph's schema.",
    "embedding_spaces": "It describes the embedding models.",
    "erasures": "It has a digest of an erased user's id for a day, so that nothing of theirs is written again.",
    "first_agent": "It names an agent.",
    "imports": "It has only digests, which keep an import from bringing back what was erased.",
    "migrations": "It lists the steps of Treadle's schema.",
    "procrastinate_events": "It has a job's changes of status, and goes with that job.",
    "procrastinate_periodic_defers": "Treadle does not use it.",
    "procrastinate_workers": "It has the workers' heartbeats.",
    "pseudonym_key": "It has one random key.",
    "store_migrations": "It lists the steps of LangGraph's schema.",
    "webhook_receiver": "It has the operator's host.",
    "worker_agents": "It names each worker's agents.",
}


def mark(name):
    return f"MARK-{name}-END"


@tool(effect=True, approver="refunds:approve", preview=lambda args, context: mark("preview"))
def waive(fee: str) -> str:
    """Waive a fee."""
    return mark("result")


@tool(effect=True, undo=lambda effect: None)
def keep_room(room: str):
    """Reserve a room."""
    return Later(mark("waiting")) if "later" in room else room


@tool(undo_on_failure=True)
def keep_and_fail() -> str:
    """Reserve a room, and give up."""
    keep_room.invoke({"room": mark("nested")})
    raise ToolException(mark("failure"))


def use_everything(agent, http):
    def post(path, method="POST", **body):
        return http.request(method, path, json=body).raise_for_status().json()

    def say(thread_id, content, agent="agent", route="runs/wait", **more):
        message = {"role": "user", "content": content}
        return post(f"/threads/{thread_id}/{route}", assistant_id=agent, input={"messages": [message]}, **more)

    def upload(text):
        return http.post("/attachments?name=a.txt", content=mark(text)).raise_for_status().json()

    chat, flow = f"{USER}-chat", f"{USER}-flow"
    post("/threads", thread_id=chat, title=mark("title"), metadata={"topic": mark("metadata")})
    post("/threads", thread_id=flow)
    post("/session", key=http.headers["x-api-key"])
    post("/assistants", graph_id="agent", name=mark("assistant"))
    post("/memories", text=mark("memory"))
    http.put("/documents?name=a.txt", content=mark("document")).raise_for_status()
    http.put("/store/items", json={"namespace": ["notes"], "key": "a", "value": {"a": mark("item")}}).raise_for_status()
    upload("unsent")

    made = [("waive", {"fee": mark("fee")}), ("keep_room", {"room": mark("later")}), ("keep_and_fail", {})]
    content = [{"type": "text", "text": script(calls(*made), mark("answer"))}, upload("file")]
    answer = say(chat, content, metadata={"why": mark("run")})["messages"][-1]
    post(f"/threads/{chat}/feedback", message_id=answer["id"], score=-1, comment=mark("comment"))
    say(flow, mark("large") * 100, agent="flow")
    say(flow, mark("delayed"), agent="flow", route="runs", after_seconds=3600)
    post(f"/threads/{flow}/runs/crons", assistant_id="flow", schedule="0 0 1 1 *", input={"messages": [mark("cron")]})

    staff = agent.staff(STAFF)
    staff.take_over(chat)
    staff.reply(chat, mark("reply"))
    agent.decide(agent.approvals(context=STAFF)[0].id, False, context=STAFF)


def test_every_table_is_listed_once_and_every_one_with_a_user_id_is_erased_by_it(sql):
    listed = [*EXPORTED, *DERIVED, *VECTORS, *NOTHING_OF_A_USER]
    with_user_id = sql(
        "SELECT table_name FROM information_schema.columns JOIN information_schema.tables USING (table_name)"
        " WHERE column_name = 'user_id' AND table_type = 'BASE TABLE'"
    )

    assert sorted(listed) == sorted(read_tables(sql))
    assert {row["table_name"] for row in with_user_id} == {"threads", *users.TABLES}
    assert not set(users.TABLES) & set(NOTHING_OF_A_USER)


def test_all_that_a_user_has_stored_is_exported_and_then_erased(make_agent, sql):
    agent = make_agent(waive, keep_room, keep_and_fail)
    database = agent.host.database
    graph = StateGraph(MessagesState).add_node("listen", lambda _: {}).add_edge(START, "listen").compile()
    loops.call(webhooks.renew_receiver(database, "hooks.invalid"))  # No worker here has a URL, so its events wait.
    key = loops.call(keys.create(database, Context(USER, permissions={"knowledge:write"})))
    with Agent.from_graph(graph, name="flow") as flow:
        app = create_app([agent, flow], settings=ServiceSettings(drain_seconds=0.1))
        with TestClient(app, headers={"x-api-key": key}) as http:
            use_everything(agent, http)
            eventually(lambda: not sql("SELECT FROM treadle.runs WHERE job_id IS NOT NULL"))
        with TestClient(create_app([agent, flow], worker=False), headers={"x-api-key": key}) as http:
            body = {"assistant_id": "flow", "input": {"messages": [mark("queued")]}}
            http.post(f"/threads/{USER}-flow/runs", json=body).raise_for_status()

    stored = read_tables(sql)
    exported = loops.call(users.export(database, USER))
    assert [table for table in (*EXPORTED, *DERIVED) if not stored[table]] == []
    assert [table for table, section in EXPORTED.items() if not exported[section]] == []
    assert markers_in(json.dumps(exported)) == markers_in(" ".join(stored.values()))
    assert not (tables_with(sql, USER) | tables_with(sql, "MARK-")) & set(NOTHING_OF_A_USER)

    # A member of staff has no threads of their own, and gets nothing of the customer's.
    of_staff = loops.call(users.export(database, STAFF.user_id))
    assert [act["action"] for act in of_staff["acts_for_others"]] == ["staff:takeover", "staff:reply", "rejected"]
    assert (USER in json.dumps(of_staff), markers_in(json.dumps(of_staff))) == (False, set())
    loops.call(users.erase(database, STAFF.user_id))
    assert loops.call(users.export(database, USER))["audit"] == exported["audit"]

    loops.call(users.erase(database, USER))
    assert {table for table, content in read_tables(sql).items() if content} <= set(NOTHING_OF_A_USER)
    assert tables_with(sql, USER) | tables_with(sql, "MARK-") == set()
    with pytest.raises(NotFoundError):
        loops.call(users.export(database, STAFF.user_id))
