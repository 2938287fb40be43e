"""What is done to the servers and to PostgreSQL. Each fault is mended before its function returns."""

import asyncio
import signal
from random import Random

from benchmarks.fault_run.site import LEASE_SECONDS, Site
from treadle.store.local.server import ServerProcesses, send_signal


class UnheededError(Exception):
    """A process did not do as it was told. The site is whole again all the same."""


async def _kill_server(site: Site, random: Random) -> None:
    server = random.choice(site.servers)
    await server.kill()
    await server.start()


async def _stop_server(site: Site, random: Random) -> None:
    server = random.choice(site.servers)
    server.process.terminate()
    try:
        await asyncio.wait_for(server.process.wait(), 60)
    except TimeoutError:
        await server.kill()
        raise UnheededError("a server was still running 60 s after SIGTERM") from None
    finally:
        await server.start()


async def _pause_server(site: Site, random: Random) -> None:
    """Past its lease, so that it wakes with runs that the other server is taking, or has taken."""
    process = random.choice(site.servers).process
    process.send_signal(signal.SIGSTOP)
    await asyncio.sleep(LEASE_SECONDS * random.uniform(1, 2.2))
    process.send_signal(signal.SIGCONT)


async def _restart_postgres(site: Site, random: Random) -> None:
    await asyncio.to_thread(site.postgres.stop)
    await asyncio.sleep(LEASE_SECONDS * random.uniform(0, 1.3))
    await asyncio.to_thread(site.postgres.start)


async def _kill_postgres(site: Site, random: Random) -> None:
    processes = ServerProcesses(site.folder / "postgres")
    send_signal(signal.SIGKILL, processes.postmasters())
    await asyncio.sleep(0.05)
    send_signal(signal.SIGKILL, processes.orphans())
    await asyncio.sleep(LEASE_SECONDS * random.uniform(0, 1.3))
    await asyncio.to_thread(site.postgres.start)


FAULTS = {
    "server killed": _kill_server,
    "server stopped": _stop_server,
    "server paused": _pause_server,
    "PostgreSQL restarted": _restart_postgres,
    "PostgreSQL killed": _kill_postgres,
}
