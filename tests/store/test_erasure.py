"""Nothing of a user comes back from the work that was under way when they were erased."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.helpers import eventually
from tests.standin import calls, script
from treadle import ToolRuntime, loops, tool
from treadle.errors import ConflictError, LeaseLostError
from treadle.knowledge import documents, memories
from treadle.store import users


@pytest.fixture
def rows_of_ana(sql):
    def rows_of_ana():
        counts = {"store": len(sql("SELECT 1 FROM treadle.store WHERE prefix ^@ 'user:ana.'"))}
        for table in ("threads", *users.TABLES):
            counts[table] = len(sql(f"SELECT 1 FROM treadle.{table} WHERE user_id = 'ana'"))
        return {table: count for table, count in counts.items() if count}

    return rows_of_ana


@pytest.mark.parametrize("id_is_used_again", [False, True])
def test_a_turn_and_its_running_tool_store_nothing_more(make_agent, rows_of_ana, sql, id_is_used_again):
    started, erased, ended = threading.Event(), threading.Event(), threading.Event()
    refused = []

    @tool(effect=True)
    def slow(runtime: ToolRuntime) -> str:
        """Write, late."""
        started.set()
        erased.wait(30)
        for write in (
            lambda: runtime.store.put(("notes",), "late", {"text": "secret"}),
            lambda: loops.call(memories.add(database, "ana", "secret")),
            lambda: loops.call(documents.add(database, "late.txt", b"secret", owner="ana")),
        ):
            try:
                write()
            except ConflictError as error:
                refused.append(error)
        ended.set()
        return "secret"

    agent = make_agent(slow)
    database = agent.host.database
    with ThreadPoolExecutor() as threads:
        turn = threads.submit(agent.thread("t", user="ana").run, script(calls(("slow", {}))))
        assert started.wait(30)
        waiting_turn = threads.submit(agent.thread("t", user="ana").run, "secret")
        eventually(lambda: len(agent.host._running) == 2)
        loops.call(users.erase(database, "ana"))
        if id_is_used_again:
            agent.thread("new", user="ana").run("Hello")
            agent.store("ana").put(("notes",), "new", {})
            loops.call(memories.add(database, "ana", "New"))
        usage = sql("TABLE treadle.usage")
        erased.set()
        assert ended.wait(30)

    assert isinstance(turn.exception(), LeaseLostError)
    assert isinstance(waiting_turn.exception(), ConflictError | LeaseLostError)
    assert len(refused) == 3
    assert sql("TABLE treadle.usage") == usage
    of_new_turn = dict.fromkeys(["store", "threads", "usage", "model_usage", "memories"], 1) | {"operations": 2}
    assert rows_of_ana() == (of_new_turn if id_is_used_again else {})


def test_an_upload_that_is_being_read_is_not_stored(make_agent, rows_of_ana, monkeypatch):
    database = make_agent().host.database
    loops.call(documents.add(database, "first.txt", b"Some words.", owner="ana"))
    read = documents.read_with_report

    def read_until_erased(name, data):
        loops.call(users.erase(database, "ana"))
        return read(name, data)

    with monkeypatch.context() as patch, pytest.raises(ConflictError, match="erased"):
        patch.setattr(documents, "read_with_report", read_until_erased)
        loops.call(documents.add(database, "second.txt", b"secret", owner="ana"))

    assert rows_of_ana() == {}
    assert loops.call(documents.add(database, "third.txt", b"Anew.", owner="ana")).passages == 1
