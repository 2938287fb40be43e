"""What 100,000 waiting schedules cost an idle worker, and how late a due one fires.

    python -m benchmarks.schedules [--waiting 100000] [--seconds 70] [--firings 30]

It starts a PostgreSQL of its own and one `treadle worker`. It needs Linux, for /proc.
"""

import argparse
import contextlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import psycopg
from langgraph.graph import START, MessagesState, StateGraph

from treadle import Agent
from treadle.store.local import LocalPostgres

# Copies of one real scheduled message, each on its own thread, ten to a user, and due over the next month.
FILL = """
WITH made AS (
    INSERT INTO treadle.threads (id, user_id, agent)
    SELECT 'filler-' || n, 'user-' || n / 10, 'agent' FROM generate_series(1, %s) AS n RETURNING id, user_id
), timed AS (SELECT *, now() + interval '1 day' + random() * interval '30 days' AS at FROM made)
INSERT INTO treadle.schedules (kind, subject, user_id, thread_id, agent, due_at, planned_at, data, owner, input)
SELECT kind, gen_random_uuid(), timed.user_id, timed.id, agent, at, at, data, owner, input FROM timed, treadle.schedules
"""
COUNTERS = """
SELECT (SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()),
    sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FILTER (WHERE relname = 'schedules'),
    sum(seq_tup_read + coalesce(idx_tup_fetch, 0))
FROM pg_stat_user_tables
"""
BACKENDS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
SETTLING_SECONDS = 12  # PostgreSQL reports its counters up to ten seconds late.

graph = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [("ai", "Done.")]})
graph.add_edge(START, "reply")


@contextlib.contextmanager
def own_postgres(folder: Path) -> Iterator[str]:
    postgres = LocalPostgres(folder)
    try:
        yield postgres.start()
    finally:
        postgres.stop()


def cpu_seconds(pids: list[int]) -> dict[int, float]:
    spent = {}
    for pid in pids:
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except FileNotFoundError:
            continue
        spent[pid] = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return spent


def measure_idle(connection: psycopg.Connection[Any], worker: int, seconds: float) -> str:
    def read() -> tuple[Any, dict[int, float]]:
        backends = [pid for (pid,) in connection.execute(BACKENDS)]
        return connection.execute(COUNTERS).fetchone(), cpu_seconds([worker, *backends])

    time.sleep(SETTLING_SECONDS)
    counted, spent = read()
    time.sleep(seconds)
    counted_after, spent_after = read()
    statements, schedule_rows, rows = (float(b - a) / seconds for a, b in zip(counted, counted_after, strict=True))
    shares = {pid: (after - spent.get(pid, 0)) / seconds for pid, after in spent_after.items()}
    return (
        f"{statements:.1f} statements/s, {schedule_rows:.1f} rows/s of schedules, {rows:.1f} rows/s in all, "
        f"worker {shares.pop(worker):.1%} of a core, PostgreSQL {sum(shares.values()):.1%}"
    )


def measure_lateness(connection: psycopg.Connection[Any], agent: Agent, firings: int) -> str:
    chance = random.Random(0)
    due = {}
    for number in range(firings):
        delay = timedelta(seconds=2 + number / 2 + chance.random())
        scheduled = agent.thread(user="ana").schedule("Now", at=delay)
        due[scheduled.thread_id] = scheduled.due_at
    time.sleep(firings / 2 + 8)
    runs = connection.execute("SELECT thread_id, started_at FROM treadle.runs WHERE status = 'success'").fetchall()
    if sorted(thread_id for thread_id, _ in runs) != sorted(due):
        raise SystemExit(f"{firings} messages were due, and {len(runs)} runs have succeeded.")
    late = [(started_at - due[thread_id]).total_seconds() for thread_id, started_at in runs]
    return f"median {statistics.median(late):.2f} s, least {min(late):.2f} s, most {max(late):.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiting", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=70)
    parser.add_argument("--firings", type=int, default=30)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        own_postgres(Path(folder)) as url,
        Agent.from_graph(graph, database=url) as agent,
        psycopg.connect(url, autocommit=True) as connection,
    ):
        agent.thread(user="ana").schedule("Check my order", at=timedelta(days=1))
        command = [sys.executable, "-m", "treadle", "worker", "benchmarks.schedules:served", "--port", "0"]
        environment = os.environ | {"TREADLE_DATABASE_URL": url}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as worker:
            try:
                assert worker.stdout is not None
                worker.stdout.readline()
                print("Idle, with 1 waiting:", measure_idle(connection, worker.pid, options.seconds), flush=True)
                connection.execute(FILL, [options.waiting])
                connection.execute("ANALYZE")
                connection.execute("SELECT pg_stat_force_next_flush()")
                idle = measure_idle(connection, worker.pid, options.seconds)
                print(f"Idle, with {options.waiting:,} waiting:", idle, flush=True)
                print("From due to started:", measure_lateness(connection, agent, options.firings))
                print(f"Load average: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")
            finally:
                worker.terminate()


if __name__ == "__main__":
    main()
else:
    served = Agent.from_graph(graph)
