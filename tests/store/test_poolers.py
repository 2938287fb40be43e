"""Treadle behind a real PgBouncer."""

import contextlib

import psycopg
import pytest

from tests.helpers import results
from tests.standin import calls, script
from tests.store import pgbouncer
from treadle import ToolRuntime, loops, tool, transaction
from treadle.cli.commands.doctor import CHECKS
from treadle.errors import DatabaseError
from treadle.runs.metrics import Metrics
from treadle.runs.service import RunService
from treadle.settings import ServiceSettings

pytestmark = pytest.mark.skipif(not pgbouncer.find(), reason="PgBouncer is not installed")


def test_in_session_mode_a_transactional_tool_is_rolled_back_at_its_timeout(proxy, tmp_path, make_agent, sql):
    @tool(effect="transaction", timeout=0.5)
    def pay(runtime: ToolRuntime) -> str:
        """Pay."""
        connection = transaction(runtime)
        connection.execute("INSERT INTO payments VALUES (1)")
        connection.execute("SELECT pg_sleep(600)")
        return "paid"

    sql("CREATE TABLE payments (amount integer)")
    with pgbouncer.running(proxy, tmp_path, pool_mode="session") as url, make_agent(pay, database=url) as agent:
        turn = agent.thread("t", user="ana").run(script(calls(("pay", {})), "done"))

    assert "rolled back" in results(turn.messages)[0].content
    assert not sql("TABLE payments")
    assert not sql("SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'")


@pytest.mark.parametrize(("backends", "round_robin"), [(0, 0), (3, 0), (2, 1), (3, 1)])
def test_transaction_mode_is_refused_at_start(proxy, tmp_path, make_agent, monkeypatch, backends, round_robin):
    with pgbouncer.running(proxy, tmp_path, pool_mode="transaction", server_round_robin=round_robin) as url:
        with contextlib.ExitStack() as stack:
            for _ in range(backends):
                stack.enter_context(psycopg.connect(url)).execute("SELECT")
        monkeypatch.setenv("TREADLE_DATABASE_URL", url)
        agent = make_agent()
        service = RunService(agent, ServiceSettings(), Metrics())

        for start in (lambda: agent.threads("ana"), lambda: loops.call(service.start(None)), CHECKS["database"]):
            with pytest.raises(DatabaseError, match=r"transaction mode.*direct address"):
                start()
        with psycopg.connect(url) as other:
            assert other.execute("SHOW search_path").fetchone() != ("treadle",)
