"""Reading every table of the real schema as text."""

import base64
import re

_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'treadle'"


def read_tables(sql):
    """Return the text of each table, by name, with its binary columns decoded as far as they are text."""
    names = [row["tablename"] for row in sql(_TABLES)]
    return {name: "\n".join(map(_as_text, sql(f"SELECT * FROM treadle.{name}"))) for name in names}


def _as_text(row):
    return " ".join(each.decode("latin-1") if isinstance(each, bytes) else str(each) for each in row.values())


def tables_with(sql, text):
    return {name for name, content in read_tables(sql).items() if text in content}


def markers_in(text):
    """Return the words like MARK-title-END in a text, and in any Base64 that a JSON field "base64" has."""
    files = [base64.b64decode(each).decode("latin-1") for each in re.findall(r'"base64": "(.*?)"', text)]
    return set(re.findall(r"MARK-([a-z]+)-END", " ".join([text, *files])))
