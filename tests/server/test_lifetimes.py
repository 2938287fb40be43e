"""How threads begin, and how they and Store items end: supersteps, times to live and pruning."""

from datetime import timedelta

import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError, UnprocessableEntityError

from tests.server import hosted
from treadle import Context, errors, loops
from treadle.runs import pruning
from treadle.store import threads


@pytest.fixture(scope="module")
def site(server):
    ttls = {
        "thread_ttl": {"default_ttl": 60, "strategy": "keep_latest", "sweep_interval_minutes": 5},
        "store_ttl": {"default_ttl": 30, "refresh_on_read": False},
    }
    with hosted.hosting(server, event_seconds=3600, **ttls) as served:
        yield served


@pytest.fixture
def ana(site):
    return site.connect()


def used_thread(client, **options):
    thread = client.threads.create(**options)["thread_id"]
    client.runs.wait(thread, "writer", input={"log": ["hello"]})
    return thread


def test_a_thread_begins_with_its_supersteps_or_not_at_all(ana):
    def steps(node):
        return [{"updates": [{"values": {"log": [word]}, "as_node": node}]} for word in ("one", "two")]

    with pytest.raises(UnprocessableEntityError, match="need a graph_id"):
        ana.threads.create(thread_id="begun", supersteps=steps("look"))
    with pytest.raises(UnprocessableEntityError, match="nowhere"):
        ana.threads.create(thread_id="begun", graph_id="writer", supersteps=steps("nowhere"))
    made = ana.threads.create(thread_id="begun", graph_id="writer", supersteps=steps("look"))
    again = ana.threads.create(thread_id="begun", graph_id="writer", supersteps=steps("look"), if_exists="do_nothing")

    assert made["values"] == again["values"] == {"log": ["one", "two"]}


def test_only_a_run_or_a_graph_id_gives_a_thread_to_one_of_several_graphs(ana):
    empty = ana.threads.create()["thread_id"]
    copied = ana.threads.copy(empty)["thread_id"]
    ana.threads.prune([empty], strategy="keep_latest")
    with pytest.raises(ConflictError, match="no graph yet"):
        ana.threads.update_state(empty, {"log": ["early"]})

    for thread in (empty, copied):
        assert ana.runs.wait(thread, "nested", input={"log": []})["log"] == ["looked"]


def test_prune_deletes_only_the_callers_threads_or_their_history(site, ana):
    bo = site.connect()
    kept, gone, others = used_thread(ana), used_thread(ana), used_thread(bo)
    before = ana.threads.get(kept)

    assert ana.threads.prune([kept, kept, others, "none"], strategy="keep_latest") == {"pruned_count": 1}
    assert ana.threads.prune([gone, others]) == {"pruned_count": 1}

    assert (ana.threads.get(kept), len(ana.threads.get_history(kept))) == (before, 1)
    assert len(bo.threads.get_history(others)) == 3
    with pytest.raises(NotFoundError):
        ana.threads.get(gone)


def test_a_busy_thread_is_not_pruned(ana):
    thread = used_thread(ana)
    hosted.released.clear()
    run = ana.runs.create(thread, "writer", input={"wait": True})

    assert ana.threads.prune([thread], strategy="keep_latest") == {"pruned_count": 0}
    hosted.released.set()
    assert ana.runs.join(thread, run["run_id"])["log"] == ["hello", "looked", "looked"]


def test_a_thread_that_is_used_just_before_its_pruning_keeps_its_history(site, ana):
    thread = used_thread(ana)
    agents = site.app.state.agents
    stale = loops.call(threads.get_details(agents.database, thread, ana.user))
    ana.runs.wait(thread, "writer", input={"log": []})

    with pytest.raises(errors.ConflictError, match="just been used"):
        loops.call(pruning.keep_latest(agents, Context(ana.user), stale))
    assert len(ana.threads.get_history(thread)) == 6


def test_an_idle_thread_meets_its_own_ttl_or_else_the_default(site, ana):
    default, short, long = used_thread(ana), used_thread(ana, ttl=5), used_thread(ana, ttl=5)
    ana.threads.update(long, metadata={}, ttl={"ttl": 1000, "strategy": "keep_latest"})
    ana.runs.wait("made-by-a-run", "writer", input={"log": []}, if_not_exists="create")
    for thread in (default, "made-by-a-run", ana.threads.copy(short)["thread_id"]):
        ttl = ana.threads.get(thread, include=["ttl"])["ttl"]
        assert (ttl["strategy"], ttl["ttl_minutes"]) == ("keep_latest", 60)
    site.sql("UPDATE treadle.threads SET updated_at = updated_at - interval '2 hours' WHERE user_id = %s", ana.user)
    site.sql("UPDATE treadle.runs SET created_at = created_at - interval '2 hours' WHERE user_id = %s", ana.user)

    agents = site.app.state.agents
    loops.call(threads.delete_expired(agents.database, None, agent=agents.names))
    loops.call(pruning.prune_expired(agents))

    assert [len(ana.threads.get_history(thread)) for thread in (default, long)] == [1, 3]
    assert ana.threads.get(default)["values"]["log"] == ["hello", "looked"]
    assert ana.threads.search(ids=[short]) == []


def test_an_item_has_its_own_ttl_or_else_the_default_and_is_refreshed_only_on_request(site, ana):
    def items():
        query = "SELECT key, ttl_minutes, expires_at FROM treadle.store WHERE strpos(prefix, %s) > 0"
        return {row.pop("key"): row for row in site.sql(query, ana.user)}

    used_thread(ana)
    ana.store.put_item(["notes"], "default", {})
    ana.store.put_item(["notes"], "own", {}, ttl=5)
    before = items()
    ana.store.get_item(["notes"], "default")
    ana.store.search_items(["notes"])
    unread = items()
    ana.store.get_item(["notes"], "own", refresh_ttl=True)

    assert {key: row["ttl_minutes"] for key, row in before.items()} == {"last": 30, "default": 30, "own": 5}
    assert unread == before
    assert items()["own"]["expires_at"] - before["own"]["expires_at"] > timedelta(0)
