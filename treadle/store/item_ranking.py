"""The order of a Store search that has a `query`."""

from dataclasses import dataclass

from langgraph.store.base import SearchOp
from psycopg import sql

from treadle.state.values import clean
from treadle.store import word_match
from treadle.store.database import Database
from treadle.store.vectors import entries, queries
from treadle.store.vectors.queries import QueryVector

_QUERY_CHARS = 2_000
_MOST_WORDS = 32


@dataclass(frozen=True)
class Ranking:
    """SQL for an item's score, and for what orders the items ahead of their age. Neither has a parameter."""

    score: str
    order: str
    notice: str | None
    """Says that the search falls short, if it does."""


async def rank(database: Database, op: SearchOp) -> Ranking | None:
    """Return the ranking of a confined search, or None if it has no query, or the Store has no index."""
    query = clean(op.query or "")[:_QUERY_CHARS]
    scope = entries.of_namespace(op.namespace_prefix)
    vector, notice = await queries.embed(database, database.indexes.store, query, scope, catch_up=True)
    if vector:
        return Ranking(_cosine_sql(vector), "score DESC NULLS LAST", notice)
    if notice:
        return Ranking("NULL", f"{_count_words_sql(query)} DESC", notice)
    return None


def _cosine_sql(query: QueryVector) -> str:
    distance = query.space.distance_sql(f"'{query.literal}'")
    return f"""(
        SELECT -min({distance}) FROM embedding_vectors WHERE entry_id = (
            SELECT id FROM embedding_entries AS entry
            WHERE entry.prefix = store.prefix AND entry.key = store.key AND space_id = {query.space.id}
        )
    )"""


def _count_words_sql(query: str) -> str:
    patterns = word_match.patterns_of(query)[:_MOST_WORDS]
    array = sql.Literal(patterns).as_string().replace("%", "%%")
    return f"(SELECT count(*) FROM unnest({array}::text[]) AS pattern WHERE store.value::text ~* pattern)"
