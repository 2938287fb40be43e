"""A catalogue from a spreadsheet: one row for each item."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from examples.shop import catalogue
from examples.shop.database import Connection
from examples.shop.imports.files import BadFileError, read_text
from examples.shop.imports.prices import Mark, PriceColumn
from examples.shop.imports.table import read_table
from examples.shop.models import Item

_HEADINGS = {
    "item_id": ["sku", "货号", "商品编号"],
    "product_id": ["spu", "款号", "产品编号"],
    "name": ["product name", "item name", "名称", "商品名称", "品名"],
    "category": ["分类", "类别"],
    "options": ["规格"],
    "price": ["unit price", "价格", "单价", "售价"],
    "available": ["in stock", "有货", "是否有货"],
}
_YES = ("yes", "y", "true", "1", "是", "有", "有货")
_NO = ("no", "n", "false", "0", "否", "无", "无货", "缺货")


class Sheet(NamedTuple):
    items: list[Item]
    columns: set[str]
    currency: str | None


def read_catalogue(path: Path, *, encoding: str = "utf-8-sig", decimal_mark: Mark | None = None) -> Sheet:
    """Raises BadFileError with every bad cell, so that they can be mended in one go."""
    rows = read_table(read_text(path, encoding), _HEADINGS, required=["item_id", "name", "price"])
    prices = PriceColumn((row.cells["price"] for row in rows), decimal_mark)
    readers: dict[str, Callable[[str], Any]] = {
        "item_id": _id,
        "product_id": _id,
        "name": _text,
        "category": _text,
        "options": _options,
        "price": prices.read,
        "available": _yes_or_no,
    }
    items, problems, first_lines = [], [], dict[str, int]()
    for line, cells in rows:
        if not cells["name"]:
            shown = ", ".join(filter(None, cells.values()))[:80]
            problems.append(f"Line {line}: {shown!r} has no name. Add one, or remove a row of totals, units or notes.")
            continue
        values = {}
        for column, cell in cells.items():
            try:
                values[column] = readers[column](cell)
            except ValueError as error:
                problems.append(f"Line {line}: {column} {cell[:80]!r} {error}.")
        if cells["item_id"] and (first := first_lines.setdefault(cells["item_id"], line)) != line:
            problems.append(f"Line {line}: item_id {cells['item_id']!r} is also on line {first}. Keep one of them.")
        if not problems:
            items.append(Item.model_validate({"product_id": values["name"]} | values))
    if problems:
        raise BadFileError(*problems)
    return Sheet(items, set(rows[0].cells), prices.currency)


def save_catalogue(connection: Connection, sheet: Sheet) -> None:
    """Add the new items and update the rest. They keep what the file has no column for, as in a price list."""
    known = catalogue.find(connection, (item.item_id for item in sheet.items))
    merged = (
        known.get(item.item_id, item).model_copy(update=item.model_dump(include=sheet.columns)) for item in sheet.items
    )
    catalogue.save(connection, merged)


def _text(cell: str) -> str:
    if re.search(r"[\x00-\x1f]", cell):
        raise ValueError("holds a control character. Remove it")
    if len(cell) > 200:
        raise ValueError("is too long. Keep it to 200 characters")
    return cell


def _id(cell: str) -> str:
    if not cell:
        raise ValueError("is empty. Fill it in")
    if re.fullmatch(r"\d+[.,]0|\d[.,]\d+[Ee]\+\d+", cell):
        raise ValueError("was saved as a number, which changes an id. Format the column as text")
    return _text(cell)


def _options(cell: str) -> dict[str, str]:
    parts = [re.split("[:：]", part, maxsplit=1) for part in re.split("[;；]", _text(cell)) if part.strip()]
    # A bare value, such as "100 g", is how many sheets write their only option.
    pairs = [[side.strip() for side in (part if len(part) == 2 else ["option", *part])] for part in parts]
    options = {name: value for name, value in pairs if name and value}
    if len(options) < len(pairs):
        raise ValueError("needs one name for each value. Write it like color: blue; size: M")
    return options


def _yes_or_no(cell: str) -> bool:
    if catalogue.fold(cell) not in (*_YES, *_NO):
        raise ValueError("is neither yes nor no. Write one of those")
    return catalogue.fold(cell) in _YES
