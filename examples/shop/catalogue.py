"""Storing, finding and searching the items on sale."""

import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from psycopg.rows import class_row, dict_row
from psycopg.types.json import Json

from examples.shop.database import Connection
from examples.shop.models import Item

_SAVE = """
INSERT INTO shop.items
VALUES (%(item_id)s, %(product_id)s, %(name)s, %(category)s, %(options)s, %(price)s, %(available)s, %(search_text)s)
ON CONFLICT (item_id) DO UPDATE SET
    product_id = excluded.product_id, name = excluded.name, category = excluded.category, options = excluded.options,
    price = excluded.price, available = excluded.available, search_text = excluded.search_text
"""
# A substring search suits Chinese, which has no spaces to split at. Unlike LIKE, strpos has no wildcards to escape.
# The stem lets "teapots" find "teapot".
_MATCHING = """
FROM shop.items
WHERE NOT EXISTS (
        SELECT FROM unnest(%(words)s::text[]) AS word
        WHERE strpos(search_text, word) = 0
            AND strpos(search_text, coalesce((ts_lexize('english_stem', word))[1], word)) = 0
    )
    AND (%(categories)s::text[] IS NULL OR category = ANY(%(categories)s))
    AND (%(product_id)s::text IS NULL OR product_id = %(product_id)s)
    AND (%(min_price)s::numeric IS NULL OR price >= %(min_price)s)
    AND (%(max_price)s::numeric IS NULL OR price <= %(max_price)s)
"""


def fold(text: str) -> str:
    """Text without its case or width. It is done here since PostgreSQL's lower() depends on the server's locale."""
    return unicodedata.normalize("NFKC", text).casefold()


def save(connection: Connection, items: Iterable[Item]) -> None:
    """Add these items, in place of any that have their ids."""
    rows = (
        dict(item) | {"options": Json(item.options), "search_text": fold(f"{item.item_id} {item} {item.category}")}
        for item in items
    )
    connection.cursor().executemany(_SAVE, rows)


def find(connection: Connection, item_ids: Iterable[str]) -> dict[str, Item]:
    cursor = connection.cursor(row_factory=class_row(Item))
    cursor.execute("SELECT * FROM shop.items WHERE item_id = ANY(%s)", [list(item_ids)])
    return {item.item_id: item for item in cursor}


def categories(connection: Connection) -> list[str]:
    rows = connection.execute("SELECT DISTINCT category FROM shop.items WHERE category <> '' ORDER BY category")
    return [category for (category,) in rows]


def search(
    connection: Connection,
    keyword: str,
    *,
    categories: list[str] | None,
    product_id: str | None,
    min_price: Decimal | None,
    max_price: Decimal | None,
    limit: int,
    offset: int,
) -> tuple[list[Item], int]:
    """One page of the items that hold every word, and how many there are on all pages."""
    params = {
        "words": fold(keyword).split(),
        "categories": categories,
        "product_id": product_id,
        "min_price": min_price,
        "max_price": max_price,
        "limit": limit,
        "offset": offset,
    }
    [(total,)] = connection.execute(f"SELECT count(*) {_MATCHING}", params)
    page = f"SELECT * {_MATCHING} ORDER BY name, price, item_id LIMIT %(limit)s OFFSET %(offset)s"
    rows = connection.cursor(row_factory=dict_row).execute(page, params)
    return [Item(**row) for row in rows], total
