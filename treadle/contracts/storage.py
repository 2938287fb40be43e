"""What Treadle assumes of the libraries that work on its tables."""

import contextlib
import inspect
import re
from typing import Any

import psycopg
from langgraph.checkpoint.base import WRITES_IDX_MAP, writes_sort_key
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.store.base import SearchOp
from langgraph.store.postgres.aio import AsyncPostgresStore
from procrastinate import App, sql
from procrastinate.manager import get_channel_for_queues
from procrastinate.testing import InMemoryConnector

from treadle.contracts.checking import contract, expect
from treadle.runs.queue import JOB_ADDED
from treadle.store.item_ranking import Ranking
from treadle.store.migrate import read_scripts
from treadle.store.stock import StockStore


@contract("langgraph-checkpoint-postgres", "its saver and its Store expect no tables newer than Treadle's")
def the_tables_are_current() -> None:
    expect((len(AsyncPostgresSaver.MIGRATIONS), len(AsyncPostgresStore.MIGRATIONS)), (10, 4))


@contract("langgraph-checkpoint", "a task's writes are numbered and ordered as the stored ones are")
def writes_keep_their_order() -> None:
    expect(WRITES_IDX_MAP, {"__error__": -1, "__scheduled__": -2, "__interrupt__": -3, "__resume__": -4})
    writes = [("a", "z", 2), ("a", "z", 10), ("b", "x", 1), ("b", "y", 0)]
    keys = [writes_sort_key(*write) for write in writes]
    expect(sorted(set(keys)), keys)


@contract("langgraph-checkpoint-postgres", "the Store's searches can be changed, and its batching turned off")
async def the_store_has_its_hooks() -> None:
    no_connection: Any = None
    store = StockStore(no_connection)
    query, _ = store.search_for_small_values(SearchOp(("a",), {"size": {"$gt": 1}}))

    for edit in ("jsonb_typeof(", "DESC, store.prefix, store.key", "pg_column_size(store.value)", "expires_at"):
        expect((edit, edit in query), (edit, True))
    ranked = StockStore(no_connection, {0: Ranking("0.5", "score DESC", None)})
    query, _ = ranked.search_for_small_values(SearchOp(("a",), query="tea", refresh_ttl=True))
    for edit in ("0.5 AS score", "ORDER BY score DESC", "sr.score"):
        expect((edit, edit in query), (edit, True))
    expect([name for name, value in vars(store).items() if hasattr(value, "get_coro")], [])


@contract("procrastinate", "its queries use only the tables and functions that Treadle's database has")
def the_queue_schema_is_current() -> None:
    name = re.compile(r"\bprocrastinate_\w+")
    defined = set(name.findall("\n".join(read_scripts().values())))
    expect(set(name.findall("\n".join(sql.queries.values()))) - defined, set())
    expect(list(get_channel_for_queues(["treadle"])), [JOB_ADDED])


@contract("procrastinate", "its worker takes and finishes a job with the two queries that Treadle replaces")
async def the_worker_sends_known_queries() -> None:
    sent: list[tuple[str, set[str]]] = []

    class Connector(InMemoryConnector):
        async def execute_query_one_async(self, query: Any, **arguments: Any) -> Any:
            if query == sql.queries["fetch_job"]:
                sent.append(("fetch_job", arguments.keys() & {"worker_id"}))
            return await super().execute_query_one_async(query, **arguments)

        async def execute_query_async(self, query: Any, **arguments: Any) -> None:
            if query == sql.queries["finish_job"]:
                sent.append(("finish_job", arguments.keys() & {"job_id"}))
            await super().execute_query_async(query, **arguments)

    async def nothing() -> None:
        """Stand for a run."""

    app = App(connector=Connector())
    await app.task(name="contract")(nothing).defer_async()
    await app.run_worker_async(wait=False, install_signal_handlers=False, listen_notify=False)
    expect(sent[:2], [("fetch_job", {"worker_id"}), ("finish_job", {"job_id"})])


@contract("psycopg", "every statement waits in AsyncConnection.wait, where a frozen connection is noticed")
async def statements_can_be_watched() -> None:
    waits = []

    class Watched(psycopg.AsyncConnection[Any]):
        async def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
            waits.append(options.get("timeout"))
            raise psycopg.OperationalError

    connection = Watched(psycopg.pq.PGconn.connect_start(b"not an address"))
    with contextlib.suppress(psycopg.OperationalError):
        await psycopg.AsyncCursor(connection).execute("SELECT")
    await connection.close()
    expect(waits, [None])
    expect("timeout" in inspect.signature(psycopg.AsyncConnection.wait).parameters, True)
