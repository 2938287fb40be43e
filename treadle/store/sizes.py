"""Keeping large values out of a statement that returns many rows."""

_SMALL_BYTES = 2000


def only_if_small(column: str) -> str:
    """Return SQL for a column's value, or for null if it is large. PostgreSQL can tell without reading the value."""
    is_small = f"pg_column_size({column}) < {_SMALL_BYTES} AND pg_column_compression({column}) IS NULL"
    return f"CASE WHEN {is_small} THEN {column} END"
