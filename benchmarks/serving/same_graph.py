"""Treadle and Aegra, each hosting the unchanged `create_agent` graph of one langgraph.json, in interleaved rounds.

python -m benchmarks.serving.same_graph AEGRA_PYTHON [--rounds 5] [--turns 200]
"""

import argparse
import asyncio
import time
from collections import defaultdict
from statistics import median

from benchmarks.serving.load import Client
from benchmarks.serving.servers import PROJECT, Bench, Server

MEASURES = [
    "Standard turns a second, 32 conversations",
    "Server CPU for each of those turns (ms)",
    "One standard turn (ms)",
    "The last turns of the long thread (ms)",
    "Server CPU for each turn of the long thread (ms)",
    "Database growth (MB)",
    "Of that, for the short threads (MB)",
    "Of that, for the long thread (MB)",
]
RATE, CPU, ONE, LAST, LONG_CPU, GROWTH, SHORT_GROWTH, LONG_GROWTH = MEASURES
LAST_TURNS = 15


class Samples:
    """One server's figures."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.server = client.server
        self.found: dict[str, list[float]] = defaultdict(list)

    async def burst(self) -> None:
        cpu, started = self.server.cpu_seconds(), time.perf_counter()
        turns = len(await self.client.conversations(32, 2))
        self.found[RATE].append(turns / (time.perf_counter() - started))
        self.found[CPU].append(1000 * (self.server.cpu_seconds() - cpu) / turns)

    async def turn(self, measure: str, thread: str) -> None:
        self.found[measure].append(1000 * (await self.client.turn(thread)).seconds)


def alternating(both: list[Samples], count: int) -> list[Samples]:
    """A shared machine's speed drifts within seconds, so the servers take turns, and take turns to go first."""
    return [each for number in range(count) for each in both[:: (-1) ** number]]


async def measure(servers: list[Server], rounds: int, turns: int) -> dict[str, dict[str, float]]:
    async with Client(servers[0]) as first, Client(servers[1]) as second:
        both = [Samples(first), Samples(second)]
        for each in both:
            await each.client.conversations(8, 2)
        at_start = {each: each.server.database_bytes() for each in both}
        for each in alternating(both, 8 * rounds):
            await each.turn(ONE, await each.client.thread())
        for each in alternating(both, rounds):
            await each.burst()

        halfway = {each: (each.server.database_bytes(), each.server.cpu_seconds()) for each in both}
        threads = {each: await each.client.thread() for each in both}
        for each in alternating(both, turns):
            await each.turn(LAST, threads[each])

    for each, (size, cpu) in halfway.items():
        at_end = each.server.database_bytes()
        each.found[LAST] = each.found[LAST][-LAST_TURNS:]
        each.found[LONG_CPU] = [1000 * (each.server.cpu_seconds() - cpu) / turns]
        each.found[GROWTH] = [(at_end - at_start[each]) / 1e6]
        each.found[SHORT_GROWTH] = [(size - at_start[each]) / 1e6]
        each.found[LONG_GROWTH] = [(at_end - size) / 1e6]
    return {each.server.name: {name: median(each.found[name]) for name in MEASURES} for each in both}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aegra_python", help="the Python of an environment that has aegra-api")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--turns", type=int, default=200, help="the length of the long thread")
    options = parser.parse_args()
    with Bench() as bench:
        servers = [bench.treadle(agents=str(PROJECT)), bench.aegra(options.aegra_python)]
        figures = asyncio.run(measure(servers, options.rounds, options.turns))
    print("| | Treadle | Aegra | Ratio |\n|---|---|---|---|")
    for name in MEASURES:
        ours, theirs = figures["Treadle"][name], figures["Aegra"][name]
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
