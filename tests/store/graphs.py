"""Stock graphs on Treadle's saver."""

from langgraph.graph import START, StateGraph

from tests.helpers import ANA
from treadle import loops
from treadle.store import pruning

TABLES = ["checkpoints", "checkpoint_blobs", "checkpoint_writes", "checkpoint_values"]


def chain(state, *nodes, **options):
    """A graph whose nodes run one after another. They are named n0, n1 and so on."""
    builder = StateGraph(state).add_sequence([(f"n{number}", node) for number, node in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(**options)


def prune(agent, thread_id="t"):
    async def held():
        async with agent.host.hold(agent.hosted, thread_id, ANA) as execution:
            await pruning.keep_latest(execution.database, execution.lease, execution.graph)

    loops.call(held())


def stored_bytes(sql, thread_id="t"):
    query = "SELECT coalesce(sum(pg_column_size(t.*)), 0) AS size FROM treadle.{} AS t WHERE thread_id = %s"
    return sum(sql(query.format(table), thread_id)[0]["size"] for table in TABLES)
