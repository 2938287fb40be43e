"""A private PostgreSQL, for when no database is configured."""

from treadle.store.local.server import LocalPostgres, LocalStatus

__all__ = ["LocalPostgres", "LocalStatus"]
