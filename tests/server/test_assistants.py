"""Assistants, as the stock SDK calls them."""

import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError, PermissionDeniedError, UnprocessableEntityError

from tests.server import hosted
from treadle import loops
from treadle.store import assistants, users


@pytest.fixture(scope="module")
def site(server):
    with hosted.hosting(server) as served:
        yield served


@pytest.fixture
def ana(site):
    return site.connect()


def ids(found):
    return [each["assistant_id"] for each in found]


def test_an_assistant_has_versions_and_any_of_them_can_be_made_current(ana):
    made = ana.assistants.create("writer", context={"tone": "warm"}, metadata={"a": 1}, name="Poet")
    poet = made["assistant_id"]
    second = ana.assistants.update(poet, context={"length": 2}, metadata={"b": 2}, description="Writes.")
    back = ana.assistants.set_latest(poet, 1)
    third = ana.assistants.update(poet, graph_id="nested")

    assert (second["version"], second["context"], second["metadata"]) == (2, {"length": 2}, {"a": 1, "b": 2})
    assert back | {"updated_at": None} == made | {"updated_at": None}
    assert (third["version"], third["context"], third["name"]) == (3, {"tone": "warm"}, "Poet")
    assert ana.assistants.get(poet) == third
    assert [each["version"] for each in ana.assistants.get_versions(poet)] == [3, 2, 1]
    assert [each["version"] for each in ana.assistants.get_versions(poet, metadata={"b": 2})] == [2]
    assert ids(ana.assistants.get_versions("nested")) == ["nested"]
    with pytest.raises(NotFoundError, match="no version 9"):
        ana.assistants.set_latest(poet, 9)


def test_an_id_is_each_users_own(site, ana):
    bo = site.connect()
    ana.assistants.create("writer", assistant_id="mine", name="Ana's")
    for reach in [
        bo.assistants.get,
        bo.assistants.delete,
        bo.assistants.get_versions,
        bo.assistants.get_schemas,
        lambda mine: bo.assistants.update(mine, name="Taken"),
        lambda mine: bo.assistants.set_latest(mine, 1),
        lambda mine: bo.runs.create(None, mine, input={}),
    ]:
        with pytest.raises(NotFoundError):
            reach("mine")

    assert bo.assistants.create("nested", assistant_id="mine")["graph_id"] == "nested"
    bo.assistants.delete("mine")
    assert ana.assistants.create("nested", assistant_id="mine", if_exists="do_nothing")["name"] == "Ana's"
    with pytest.raises(ConflictError):
        ana.assistants.create("writer", assistant_id="mine")


def test_a_graphs_default_is_everyones_and_cannot_change(ana):
    assert ana.assistants.create("nested", assistant_id="writer", if_exists="do_nothing")["graph_id"] == "writer"
    for change in (ana.assistants.delete, lambda default: ana.assistants.update(default, name="Mine")):
        with pytest.raises(PermissionDeniedError, match="Create one of your own"):
            change("writer")


def test_search_filters_sorts_and_pages(ana):
    ana.assistants.create("writer", assistant_id="a", name="100% Poet", metadata={"kind": "verse"})
    ana.assistants.create("nested", assistant_id="b", name="Clerk")

    assert ids(ana.assistants.search()) == ["writer", "nested", "b", "a"]
    assert ids(ana.assistants.search(sort_by="assistant_id", sort_order="asc")) == ["a", "b", "nested", "writer"]
    assert ana.assistants.search(sort_by="version", sort_order="DESC") == ana.assistants.search()  # As in 0.1.0.
    assert ids(ana.assistants.search(metadata={"created_by": "system"}, graph_id="nested")) == ["nested"]
    assert ana.assistants.search(name="% poet", select=["name"]) == [{"name": "100% Poet"}]
    assert [ana.assistants.search(limit=2, offset=at, response_format="object")["next"] for at in (0, 2)] == ["2", None]
    assert (ana.assistants.count(), ana.assistants.count(metadata={"kind": "verse"})) == (4, 1)


def test_a_run_gets_the_settings_as_they_were_when_it_was_accepted_under_its_own(ana):
    pretending = {"model": "small", "langgraph_auth_user_id": "bo", "user_id": "bo", "checkpoint_id": "none"}
    context = {"tone": "warm", "length": 5}
    ana.assistants.create("writer", {"configurable": pretending}, context=context, assistant_id="poet")
    thread = ana.threads.create()["thread_id"]
    hosted.released.clear()
    ana.runs.create(thread, "writer", input={"wait": True})
    queued = ana.runs.create(thread, "poet", input={"log": []}, config={"configurable": {"length": 2}})
    ana.assistants.update("poet", context={"tone": "cold"})
    hosted.released.set()

    seen = ana.runs.join(thread, queued["run_id"])["seen"]
    assert seen == {"style": ["warm", 2], "model": "small", "user": ana.user, "team": "red"}
    assert queued["assistant_id"] == "poet"
    unnamed = ana.raw.post(f"/threads/{thread}/runs/wait", json={"input": {"log": []}}).json()
    assert unnamed["seen"]["style"] == ["cold", 1]
    assert ana.threads.count(metadata={"assistant_id": "poet", "graph_id": "writer"}) == 1
    assert ana.threads.count(metadata={"assistant_id": "writer"}) == 0

    other = ana.threads.create()["thread_id"]
    ana.assistants.delete("poet", delete_threads=True)
    assert [each["thread_id"] for each in ana.threads.search()] == [other]


def test_a_graph_shows_its_shape(ana):
    def nodes(**options):
        return [node["id"] for node in ana.assistants.get_graph("nested", **options)["nodes"]]

    assert "inner" in nodes()
    assert "inner:look" in nodes(xray=True)
    assert set(ana.assistants.get_schemas("nested")["context_schema"]["properties"]) == {"tone", "length"}
    assert "seen" in ana.assistants.get_subgraphs("nested", "inner")["inner"]["state_schema"]["properties"]
    assert ana.assistants.get_subgraphs("writer", recurse=True) == {}


def test_bad_input_and_the_limits_are_named(ana, monkeypatch):
    monkeypatch.setattr(assistants, "MAX_ASSISTANTS", 1)
    monkeypatch.setattr(assistants, "KEPT_VERSIONS", 2)
    ana.assistants.create("writer", assistant_id="only")
    for name in ("two", "three"):
        ana.assistants.update("only", name=name)

    assert [each["version"] for each in ana.assistants.get_versions("only")] == [3, 2]
    with pytest.raises(ConflictError, match="the limit"):
        ana.assistants.create("writer")
    with pytest.raises(NotFoundError, match="no graph 'poet'"):
        ana.assistants.create("poet")
    for change, cause in [
        ({"context": {"tone": "x" * 60_000}}, "60,000 bytes"),
        ({"config": {"recursion_limit": 0}}, "config.recursion_limit"),
        ({"config": {"configurable": []}}, "config.configurable"),
    ]:
        with pytest.raises(UnprocessableEntityError, match=cause):
            ana.assistants.update("only", **change)
    assert ana.assistants.count() == 3


def test_export_and_erase_cover_every_version(site, ana):
    ana.assistants.update(ana.assistants.create("writer", name="First")["assistant_id"], name="Second")
    database = site.app.state.database

    exported = loops.call(users.export(database, ana.user))["assistants"]
    loops.call(users.erase(database, ana.user))

    assert [(each["name"], each["is_current"]) for each in exported] == [("First", False), ("Second", True)]
    assert site.sql("SELECT 1 FROM treadle.assistant_versions WHERE user_id = %s", ana.user) == []
