"""The audit as CSV, in which no one's text can become a spreadsheet's formula."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable
from dataclasses import fields
from datetime import UTC, datetime

from treadle.store.audit import AuditEntry

_COLUMNS = [each.name for each in fields(AuditEntry)]

# Excel holds 32,767 UTF-16 units in a cell, and begins a new row with the rest. A character may take two.
_CELL_CHARS = 16_000

_SIGNS = "=+\\-@\uff1d\uff0b\uff0d\uff20"  # Excel takes the full-width ones too, in some languages.
_IGNORED = '\\s"\x00-\x1f\u200b-\u200f\u2060\ufeff'
# A spreadsheet that expects semicolons or tabs ignores the quotes, so a cell can also begin after one, or after a line.
_FORMULA = re.compile(f"(^|[;\t\r\n])((?:(?![\t\r\n])[{_IGNORED}])*+[{_SIGNS}])")


def opening() -> bytes:
    """Return the row of headings, after the mark without which Excel would not read the file as UTF-8."""
    return codecs.BOM_UTF8 + _encode([_COLUMNS])


def rows(entries: Iterable[AuditEntry]) -> bytes:
    """Return one row for each entry."""
    return _encode([_cell(getattr(entry, column)) for column in _COLUMNS] for entry in entries)


def _encode(table: Iterable[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(table)
    return text.getvalue().encode(errors="replace")


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    text = _FORMULA.sub(r"\1'\2", str(value))
    if len(text) > _CELL_CHARS:
        return text[:_CELL_CHARS] + "…"
    return text
