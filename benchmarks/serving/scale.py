"""How Treadle alone grows: with conversations, processes, threads, turns and time.

python -m benchmarks.serving.scale [PART ...] [--turns 2000]
"""

import argparse
import asyncio
import time
from itertools import count
from statistics import median, quantiles

import psutil

from benchmarks.serving.load import LONG, Client, Reply
from benchmarks.serving.servers import Bench, Server

_LOGGED = "SELECT pg_current_wal_lsn() - '0/0'"


async def _rate(*servers: Server) -> float:
    async def turns(server: Server) -> int:
        async with Client(server) as client:
            return len(await client.conversations(32 // len(servers), 8))

    started = time.perf_counter()
    return sum(await asyncio.gather(*map(turns, servers))) / (time.perf_counter() - started)


async def crowd(bench: Bench, _: int) -> None:
    async with Client(server := bench.treadle()) as client:
        seconds = sorted(timing.seconds for timing in await client.conversations(500, 1, Reply(50, pace=0.1)))
    print(f"500 at once, each reply paced to 5 s: median {median(seconds):.1f} s, longest {seconds[-1]:.1f} s")
    print(f"  memory afterwards: {server.megabytes():.0f} MB")


async def capacity(bench: Bench, _: int) -> None:
    """Start long turns at a steady rate, and raise it until they take a quarter longer than one does alone."""
    async with Client(server := bench.treadle()) as client:

        async def turn_after(seconds: float) -> float:
            await asyncio.sleep(seconds)
            return (await client.turn(await client.thread(), LONG)).seconds

        alone = await turn_after(0)
        for rate in count(4, 2):
            cpu = server.cpu_seconds()
            seconds = await asyncio.gather(*(turn_after(number / rate) for number in range(30 * rate)))
            each = 1000 * (server.cpu_seconds() - cpu) / len(seconds)
            slow = quantiles(seconds, n=20)[-1]
            print(f"{rate} long turns a second: 95% within {slow:.1f} s ({alone:.1f} s alone), {each:.0f} ms of CPU")
            if slow > 1.25 * alone:
                return


async def processes(bench: Bench, _: int) -> None:
    first = bench.treadle()
    await _rate(first)
    alone = await _rate(first)
    both = [first, bench.treadle(beside=first)]
    await _rate(*both)
    psutil.cpu_percent()
    print(f"Turns a second: {alone:.1f} with one process, {await _rate(*both):.1f} with two")
    print(f"  with two, the machine's {psutil.cpu_count()} cores were {psutil.cpu_percent():.0f}% busy")


async def memory(bench: Bench, turns: int) -> None:
    async with Client(server := bench.treadle()) as client:
        done = len(await client.conversations(25, 4))
        for _ in range(4):
            before, cpu, log = done, server.postgres_cpu_seconds(), server.sql(_LOGGED)
            for _ in range(max(1, turns // 1000)):
                done += len(await client.conversations(25, 10))
            postgres = 1000 * (server.postgres_cpu_seconds() - cpu) / (done - before)
            logged = (server.sql(_LOGGED) - log) / 1000 / (done - before)
            print(f"After {done} turns: {server.megabytes():.0f} MB")
            print(f"  PostgreSQL, a turn: {postgres:.1f} ms of CPU, {logged:.0f} kB of WAL", flush=True)


async def threads(bench: Bench, _: int) -> None:
    server = bench.treadle()
    server.sql(
        "INSERT INTO treadle.threads (id, user_id, title, metadata, created_at, updated_at)"
        " SELECT gen_random_uuid(), 'bench', 'Order ' || n, jsonb_build_object('order', n), moment, moment"
        " FROM generate_series(1, 100000) AS n, LATERAL (SELECT now() - n * interval '1 s') AS _ (moment); ANALYZE"
    )
    async with Client(server) as client:
        for name, body in {"list": {"limit": 20}, "search by metadata": {"metadata": {"order": 77}}}.items():
            times = []
            for _ in range(11):
                started = time.perf_counter()
                if not await client.post("/threads/search", body):
                    raise SystemExit(f"{name} found nothing.")
                times.append(1000 * (time.perf_counter() - started))
            print(f"100,000 threads of one user, {name}: {median(times):.0f} ms")


async def long_thread(bench: Bench, turns: int) -> None:
    async with Client(server := bench.treadle()) as client:
        thread, size, times = await client.thread(), server.database_bytes(), []
        for number in range(1, turns + 1):
            times.append(1000 * (await client.turn(thread)).seconds)
            if number % (turns // 8) == 0:
                grown = (server.database_bytes() - size) / 1e6
                print(f"Turn {number}: {median(times[-11:]):.0f} ms, {grown:.1f} MB stored", flush=True)


PARTS = {part.__name__: part for part in (capacity, crowd, processes, memory, threads, long_thread)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--turns", type=int, default=2000)
    options = parser.parse_args()
    for name in options.parts or PARTS:
        with Bench() as bench:
            asyncio.run(PARTS[name](bench, options.turns))


if __name__ == "__main__":
    main()
