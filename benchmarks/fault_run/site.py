"""A private PostgreSQL, and the two servers on it."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import psycopg

from benchmarks.fault_run.desk.rules import HOLD_SECONDS
from benchmarks.fault_run.plan import Plan
from benchmarks.fault_run.postgres import Postgres
from benchmarks.fault_run.records import Effect
from benchmarks.fault_run.relay import Relay
from benchmarks.fault_run.server import Server
from treadle.store import keys

LEASE_SECONDS = 3

# Without bytecode, each run would compile Treadle again.
_NOT_INHERITED = ("TREADLE_", "LANGSMITH_", "PYTHONDONTWRITEBYTECODE")


class Site:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self._plan = plan
        self._folder = folder
        self.postgres = Postgres(folder)
        self.servers: list[Server] = []

    @contextlib.asynccontextmanager
    async def running(self, environment: dict[str, str]) -> AsyncIterator[None]:
        """Start PostgreSQL and the relays. The caller starts the servers, and they end with the block."""
        plan = self._plan
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        settings = {
            "TREADLE_HOME": str(self._folder),
            "TREADLE_CONCURRENCY": str(plan.run_slots),
            "TREADLE_LEASE_SECONDS": str(LEASE_SECONDS),
            "TREADLE_DRAIN_SECONDS": "1",
            "TREADLE_HEARTBEAT_SECONDS": "2",
            "TREADLE_HOLD_SECONDS": str(HOLD_SECONDS),
        }
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self.postgres.running(own_disk="full-disk" in plan.faults))
            # It has no unique key, which would hide a repeat.
            await self.postgres.execute("CREATE TABLE bookings (who text, ticket text, amount integer, call_id text)")
            for number, source in enumerate([plan.upgrade_from or plan.source, plan.source], start=1):
                relay = Relay(self.postgres.socket_path)
                await stack.enter_async_context(relay.listening())
                server = Server(self._folder / f"server-{number}", source, relay, inherited | settings | environment)
                await stack.enter_async_context(server.launchable())
                self.servers.append(server)
            yield

    @property
    def restartable_servers(self) -> list[Server]:
        """An older release cannot start again once the newer one has migrated the database."""
        if self._plan.upgrade_from:
            return self.servers[1:]
        return self.servers

    async def create_key(self, user: str, permissions: Sequence[str] = ()) -> str:
        """Create an API key, with only the columns that every release has."""
        key_id = keys.PREFIX + secrets.token_hex(6)
        key = f"{key_id}_{secrets.token_hex(24)}"
        await self.postgres.execute(
            "INSERT INTO treadle.api_keys (id, digest, user_id, permissions, timezone) VALUES (%s, %s, %s, %s, 'UTC')",
            [key_id, keys.digest(key), user, list(permissions)],
        )
        return key

    async def expire_request(self, request_id: str) -> None:
        """Make a request's day end now. All others keep theirs, so that a wrong clock cannot expire one unnoticed."""
        statements = [
            "UPDATE treadle.approvals SET expires_at = now() WHERE id = %s AND status = 'pending'",
            "UPDATE treadle.schedules SET due_at = now() WHERE kind = 'review' AND subject = %s",
        ]
        while statements:
            try:
                await self.postgres.execute(statements[0], [request_id])
                statements.pop(0)
            except psycopg.Error:  # A fault has struck the database.
                await asyncio.sleep(0.5)

    async def has_work_left(self) -> bool:
        """Whether a worker has more to do for a booking or a schedule. This ends a wait, and is evidence of nothing."""
        kinds = ["background", "effect", "undo", "saga", "reminder", "run"]
        return bool(await self.postgres.execute("SELECT 1 FROM treadle.schedules WHERE kind = ANY(%s)", [kinds]))

    async def bookings(self) -> list[Effect]:
        return [Effect(*row) for row in await self.postgres.execute("TABLE bookings")]
