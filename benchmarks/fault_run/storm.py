"""When the faults strike. They come in shuffled rounds, and some begin while others last."""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.fault_run.faults import FAULTS, Scene
from benchmarks.fault_run.records import Period

_OVERLAP_CHANCE = 0.35
_STALL_SECONDS = 15


class Storm:
    """Strikes until each kind of fault has struck and the users have had their turns. `log` gets the timeline."""

    def __init__(self, scene: Scene, log: Path) -> None:
        self._scene = scene
        self._plan = scene.plan
        self._tally = scene.records.tally
        self._log = log
        self._end = time.monotonic() + 60 * scene.plan.minutes
        self._targets: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(self) -> None:
        plan = self._plan
        random = self._scene.random
        if plan.upgrade_from:
            await self._wait_for_turns(2 * plan.users)
            await self._scene.site.servers[1].start()

        last_progress = time.monotonic()
        async with asyncio.TaskGroup() as group:
            for number, name in enumerate(self._deal()):
                turns = self._tally["turns"]
                if number > 0 and random.random() < _OVERLAP_CHANCE:
                    await asyncio.sleep(random.uniform(0, 2))
                else:
                    await self._wait_for_turns(plan.spacing * random.uniform(0.5, 1.5))
                is_complete = number >= len(plan.faults) and self._tally["turns"] >= plan.turns
                if is_complete or time.monotonic() > self._end:
                    return
                if self._tally["turns"] > turns:
                    last_progress = time.monotonic()
                elif time.monotonic() - last_progress > plan.patience:
                    self._scene.records.surprises.append("the users did not get through their turns")
                    return
                await self._targets[FAULTS[name].target].acquire()
                group.create_task(self._strike(name, number))

    def _deal(self) -> Iterator[str]:
        random = self._plan.random("order")
        for round_number in itertools.count():
            names = [name for name in self._plan.faults if round_number % FAULTS[name].every == 0]
            yield from random.sample(names, len(names))

    async def _wait_for_turns(self, count: float) -> None:
        """Wait for more turns, so that a slow machine is not buried in faults. Give up if the turns have stopped."""
        seen = self._tally["turns"]
        due = seen + count
        deadline = time.monotonic() + _STALL_SECONDS
        while seen < due and time.monotonic() < min(deadline, self._end):
            await asyncio.sleep(0.1)
            if self._tally["turns"] > seen:
                seen = self._tally["turns"]
                deadline = time.monotonic() + _STALL_SECONDS

    async def _strike(self, name: str, number: int) -> None:
        """Strike with a fault whose target's lock is held, and release that."""
        fault = FAULTS[name]
        self._tally[f"faults: {name}"] += 1
        if sum(lock.locked() for lock in self._targets.values()) > 1:
            self._tally["faults that began during another"] += 1
        self._write(f"{name} begins")
        if fault.target == "processes":
            await self._revive_servers()
        period = Period()
        if fault.target not in ("clocks", "run slots"):
            self._scene.records.outages.append(period)
        await fault.strike(replace(self._scene, random=self._plan.random(f"fault {number}")))
        period.close()
        self._write(f"{name} ends")
        self._targets[fault.target].release()

    async def _revive_servers(self) -> None:
        for server in self._scene.site.restartable_servers:
            if server.url is None:
                self._scene.records.surprises.append(f"{server.name} ended by itself")
                await server.start()

    def _write(self, event: str) -> None:
        with self._log.open("a") as log:
            log.write(f"{time.strftime('%X')}  turn {self._tally['turns']}  {event}\n")
