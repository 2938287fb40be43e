"""Copying one Store item. It keeps its namespace, within its user's own part of the Store or the shared one."""

import json

from psycopg.rows import DictRow

from treadle.errors import InvalidInputError
from treadle.store import erasures, items
from treadle.store.connection import Connection
from treadle.store.importing import records
from treadle.store.importing.plan import Plan, SkipError, SourceItem
from treadle.store.importing.records import Record


async def copy_item(target: Connection, plan: Plan, row: DictRow) -> bool:
    """Copy an item, or return False if its copy is up to date, or raise SkipError."""
    original = SourceItem(tuple(row["prefix"].split(".")), row["key"], json.loads(row["value"]))
    if not isinstance(original.value, dict):
        raise SkipError("its value is not a JSON object")
    user_id = await plan.user_of_item(original)
    try:
        prefix = items.stored_prefix(user_id, original.namespace, original.key)
    except InvalidInputError as error:
        raise SkipError(f"its address is not valid. {error}") from None
    version = records.digest_of(row["value"], row["expires_at"] and row["expires_at"].timestamp())
    record = Record(records.digest_of("item", prefix, original.key), version, row["updated_at"])

    async with target.transaction():
        await erasures.check(target, user_id, erasures.work_began.get())
        updated_at = await items.find_updated_at(target, prefix, original.key)
        if not await records.needs_copy(target, plan, record, updated_at):
            return False
        if updated_at and updated_at > record.updated_at:
            raise SkipError("it is older than its copy in Treadle")
        if not plan.is_dry_run:
            if not await items.put_imported(target, row | {"prefix": prefix}, replacing=updated_at):
                raise SkipError("it was written in Treadle during the import")
            await records.save(target, record)
    return True
