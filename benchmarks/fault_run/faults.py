"""What is done to the servers, their clocks, their network and PostgreSQL."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from benchmarks.fault_run.plan import Plan
from benchmarks.fault_run.records import Conversation, Period, Records
from benchmarks.fault_run.server import Server
from benchmarks.fault_run.site import LEASE_SECONDS, Site
from benchmarks.fault_run.user import User

_STOP_SECONDS = 60
_SKEWS = [1, 1, 90, 25 * 60 * 60]


@dataclass(frozen=True)
class Scene:
    """What one fault acts on."""

    plan: Plan
    site: Site
    records: Records
    flooder: User
    random: Random

    @contextlib.contextmanager
    def losing_worker(self) -> Iterator[None]:
        """Record a time in which a worker may fairly be taken for crashed. Noticing that takes a lease or two."""
        period = Period()
        self.records.worker_losses.append(period)
        yield
        period.close(after=2 * LEASE_SECONDS)

    def some_servers(self) -> list[Server]:
        """Return one server, or both."""
        return self.random.sample(self.site.servers, self.random.choice([1, 1, 2]))

    async def wait_leases(self, fewest: float, most: float) -> None:
        await asyncio.sleep(LEASE_SECONDS * self.random.uniform(fewest, most))


async def _kill_server(scene: Scene) -> None:
    server = scene.random.choice(scene.site.restartable_servers)
    with scene.losing_worker():
        await server.kill()
    await scene.wait_leases(0, 1.5)
    await server.start()


async def _stop_server(scene: Scene) -> None:
    await _restart_gracefully(scene, scene.random.choice(scene.site.restartable_servers))


async def _restart_gracefully(scene: Scene, server: Server) -> None:
    with scene.losing_worker():  # During an outage, it cannot hand its runs over.
        server.send_signal(signal.SIGTERM)
        try:
            await asyncio.wait_for(server.wait(), _STOP_SECONDS)
        except TimeoutError:
            scene.records.surprises.append(f"{server.name} was still running {_STOP_SECONDS} s after SIGTERM")
            await server.kill()
    await server.start()


async def _pause_server(scene: Scene) -> None:
    """Pause a server past its lease, so that it wakes with runs that the other is taking, or has taken."""
    server = scene.random.choice(scene.site.servers)
    with scene.losing_worker():
        server.send_signal(signal.SIGSTOP)
        await scene.wait_leases(1, 2.2)
        server.send_signal(signal.SIGCONT)


async def _deploy(scene: Scene) -> None:
    """Restart one server after the other, with a new release of the agent."""
    period = Period()
    scene.records.deploys.append(period)
    release = scene.site.servers[0].release.successor(scene.random)
    if release.context_field != scene.site.servers[0].release.context_field:
        scene.records.context_deploys.append(period)
    for server in scene.site.servers:
        server.release = release
        await _restart_gracefully(scene, server)
        await scene.wait_leases(0.3, 1)
    period.close()


async def _restart_postgres(scene: Scene) -> None:
    await scene.site.postgres.stop()
    await scene.wait_leases(0, 1.3)
    await scene.site.postgres.start()


async def _crash_postgres(scene: Scene) -> None:
    await scene.site.postgres.kill()
    await scene.wait_leases(0, 1.3)
    await scene.site.postgres.start()


async def _promote_standby(scene: Scene) -> None:
    """Fail over: the database comes back read-only, and is promoted some seconds later."""
    postgres = scene.site.postgres
    await postgres.stop()
    await postgres.start_as_standby()
    await scene.wait_leases(1, 2)
    await postgres.promote()


async def _fill_disk(scene: Scene) -> None:
    """Fill the disk, sometimes for so long that `/ready` has to say so."""
    with scene.site.postgres.disk_full():
        await asyncio.sleep(scene.random.choice([4, 8, scene.plan.ready_seconds + 5]))


async def _freeze_connections(scene: Scene) -> None:
    """Forward nothing for a while. Half the time, the connections that were open never come back."""
    servers = scene.some_servers()
    with contextlib.ExitStack() as stack:
        for server in servers:
            stack.enter_context(scene.losing_worker())
            stack.enter_context(server.relay.frozen())
        await scene.wait_leases(0.5, 3)
        if scene.random.random() < 0.5:
            scene.records.tally["faults: freeze, for good"] += 1
            for server in servers:
                server.relay.abandon_connections()


async def _drop_packets(scene: Scene) -> None:
    """Lose all packets one way. If it is the replies, then statements commit and their senders cannot know."""
    with contextlib.ExitStack() as stack:
        for server in scene.some_servers():
            stack.enter_context(scene.losing_worker())
            stack.enter_context(server.relay.dropping(scene.random.choice(["queries", "replies", "replies"])))
        await scene.wait_leases(0.1, 1.5)


async def _skew_clock(scene: Scene) -> None:
    """Set one server's clock ahead or behind. It stays so until this fault strikes that server again."""
    offset = scene.random.choice([-1, 1]) * scene.random.choice(_SKEWS)
    scene.random.choice(scene.site.servers).clock.set_offset(offset)


async def _flood(scene: Scene) -> None:
    """Have one user open more slow runs than there are slots, keep them past `ready_seconds`, and cancel them."""
    user = scene.flooder
    threads: list[Conversation] = []
    at_once = asyncio.Semaphore(10)

    async def open_run() -> None:
        async with at_once:
            thread = await user.begin()
            threads.append(thread)
            await user.say(thread, user.plain_turn(delay=150), label="turns: in floods")

    async def cancel_run(thread: Conversation) -> None:
        for turn in thread.turns:
            async with at_once:
                turn.cancels.add(await user.cancel(thread, turn.run_id))

    try:
        async with asyncio.timeout(2 * scene.plan.patience):
            await asyncio.gather(*(open_run() for _ in range(2 * scene.plan.run_slots + 5)))
            await asyncio.sleep(scene.plan.ready_seconds + 5)
            await asyncio.gather(*(cancel_run(thread) for thread in threads))
    except TimeoutError:
        scene.records.surprises.append("the flooding user's requests were not answered")


class Fault(NamedTuple):
    target: str
    """Faults overlap only if their targets differ."""
    strike: Callable[[Scene], Awaitable[None]]
    every: int = 1
    """It strikes in one of this many rounds."""


FAULTS = {
    "kill": Fault("processes", _kill_server),
    "stop": Fault("processes", _stop_server),
    "pause": Fault("processes", _pause_server),
    "deploy": Fault("processes", _deploy),
    "restart": Fault("PostgreSQL", _restart_postgres),
    "crash": Fault("PostgreSQL", _crash_postgres),
    "promotion": Fault("PostgreSQL", _promote_standby),
    "full-disk": Fault("PostgreSQL", _fill_disk),
    "freeze": Fault("network", _freeze_connections),
    "drop": Fault("network", _drop_packets),
    "skew": Fault("clocks", _skew_clock),
    "flood": Fault("run slots", _flood, every=3),
}
