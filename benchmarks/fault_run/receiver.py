"""The outside service on which effects land. No fault touches it, so its record is the truth."""

import asyncio
import contextlib
import json
import time
from random import Random

from benchmarks.fault_run.records import Effect, Records


class Receiver:
    def __init__(self, records: Records, random: Random, seconds: float) -> None:
        self._records = records
        self._random = random
        self._seconds = seconds
        self._keys: set[str] = set()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            key, *effect = json.loads(await reader.readuntil(b"\n"))
            if key in self._keys:
                self._records.tally["effects: sent again under the same key"] += 1
            else:
                self._records.effects.append(Effect(*effect))
            if key:
                self._keys.add(key)
            # The worst moment for a fault is now, when the effect has happened and its sender does not know.
            await asyncio.sleep(self._random.uniform(0, self._seconds))
            if self._random.random() < 0.02:
                self._records.tally["faults: receiver hung up"] += 1
            elif not writer.is_closing():
                self._records.receipts.setdefault(Effect(*effect).call_id, time.monotonic())
                writer.write(b"ok\n")
