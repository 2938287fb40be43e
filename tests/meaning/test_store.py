"""The Store's `query`, in the library and over HTTP, and the jobs of a service."""

import json
import time

import httpx2
import pytest

from tests.server.harness import Site
from treadle import loops
from treadle.errors import InvalidInputError
from treadle.store import items
from treadle.store.items import UserStore
from treadle.store.vectors import queries

PROJECT = """
from langgraph.graph import START, MessagesState, StateGraph
from tests.meaning.provider import vector_of

graph = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")

async def embed(texts):
    return [vector_of(text, "large") for text in texts]
"""


def keys(store, query, **options):
    """The keys of the items that are close to the query."""
    return [item.key for item in store.search(("notes",), query=query, **options) if (item.score or 0) > 0.5]


def test_a_query_ranks_the_callers_items(process, provider, sql):
    database = process()
    database.set_store_index({"fields": ["text"], "dims": 64})
    ana, plain = UserStore(database, "ana"), UserStore(process(embeddings=None), "ana")
    plain.put(("notes",), "old", {"text": "A refund and a kitten.", "size": 2})
    plain.put(("notes",), "private", {"text": "A secret refund."}, index=False)
    UserStore(database, "bo").put(("notes",), "bo", {"text": "A refund."})
    ana.put(("notes", "deep"), "best", {"text": "A refund.", "title": "A parcel.", "size": 1}, ttl=5)
    ana.put(("notes",), "tagged", {"text": "A refund.", "tags": ["parcel", "peanut"]}, index=["tags[*]"])
    ana.put(("notes2",), "elsewhere", {"text": "A refund."})

    assert keys(ana, "退款") == ["best", "old"]
    assert keys(ana, "退款", filter={"size": {"$gt": 1}}) == keys(ana, "退款", offset=1, limit=1) == ["old"]
    assert keys(ana, "快递") == keys(ana, "过敏") == ["tagged"]
    last = ana.search(("notes",), query="退款")[-1]
    assert (last.key, last.score) == ("private", None)
    assert not any("secret" in text for text in provider.texts)
    for index in ([1], ["{" + "a," * 64 + "a}"]):
        with pytest.raises(InvalidInputError, match="index takes"):
            ana.put(("notes",), "bad", {}, index=index)

    plain.put(("notes",), "tagged", {"text": "A kitten.", "tags": ["parcel"]})
    plain.delete(("notes",), "old")
    sql("UPDATE treadle.store SET expires_at = now() WHERE key = 'best'")
    assert (keys(ana, "退款"), keys(ana, "快递"), keys(ana, "猫")) == ([], [], ["tagged"])
    loops.call(items.delete_expired(database))
    assert len(sql("SELECT FROM treadle.embedding_vectors")) == 3

    provider.before_answer = lambda texts: 503
    by_words = ana.search(("notes",), query="100% secret o'x \\ (")
    assert [(item.key, item.score) for item in by_words] == [("private", None), ("tagged", None)]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_service_embeds_in_jobs_and_serves_a_projects_index(database, provider, standin, sql, tmp_path):
    (tmp_path / "app.py").write_text(PROJECT)
    index = {"embed": "./app.py:embed", "dims": 96, "fields": ["text"]}
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"g": "./app.py:graph"}, "store": {"index": index}}))
    with Site(database, standin, tmp_path) as site:
        options = {"agent": "langgraph.json", "embeddings": "openai:small", "embedding_seconds": 60, "lease_seconds": 2}
        api, key = site.start("--no-worker", **options), site.key("ana")
        store = site.client(api, key).store
        http = site.enter_context(httpx2.Client(base_url=api.url, headers={"X-API-Key": key}))

        def jobs():
            return sql("SELECT id FROM treadle.procrastinate_jobs WHERE args->>'subject' = 'ana'")

        assert http.put("/documents?name=a.txt", content=b"A refund.").json()["embedded"] == 0
        until(jobs)
        sql("SET search_path = treadle; DELETE FROM procrastinate_jobs")  # The job is lost.
        site.start(command="worker", **options)
        until(lambda: http.get("/documents").json()[0]["embedded"] == 1)

        store.put_item(["notes"], "a", {"text": "A refund.", "title": "A kitten."})
        store.put_item(["notes"], "b", {"text": "A refund.", "title": "A kitten."}, index=["title"])
        store.put_item(["notes"], "c", {"text": "A refund."}, index=False)
        found = store.search_items(["notes"], query="退款")
        assert [item["key"] for item in found["items"]] == ["a", "b", "c"]
        assert found["items"][0]["score"] > 0.9
        assert "notice" not in found

        store.put_item(["notes"], "d", {"text": "A parcel."})
        sql("DELETE FROM treadle.embedding_vectors")
        sql("UPDATE treadle.embedding_entries SET done = 0, failures = 1, due_at = 'infinity'")
        assert store.search_items(["notes"], query="快递")["notice"] == queries.INCOMPLETE
