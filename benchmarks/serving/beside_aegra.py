"""Treadle and Aegra, in interleaved rounds. Only the ratios within one run mean anything.

python -m benchmarks.serving.beside_aegra AEGRA_PYTHON [--rounds 5] [--plot FILE.svg]
"""

import argparse
import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median, quantiles

from benchmarks.serving.load import LONG, Client, Reply
from benchmarks.serving.servers import Bench, Server

MEASURES = [
    "Server CPU for a long turn, 64 at once (ms)",
    "Standard turns a second, 32 conversations",
    "Server CPU for a standard turn, pieces 20 ms apart (ms)",
    "One standard turn (ms)",
    "Turn 200 of a thread (ms)",
    "Database growth (MB)",
    "Server CPU for a long turn, alone (ms)",
    "Gap between events of a long turn alone, 95th percentile (ms)",
    "Time to the first text, with no tool (ms)",
    "Start-up (s)",
]
LONG_CPU, RATE, CPU, ONE, TURN_200, GROWTH, LONE_CPU, GAP, FIRST, START = MEASURES
PLOTTED = 6
PACED = Reply(50, pace=0.02)


async def _one(client: Client) -> float:
    return 1000 * (await client.turn(await client.thread())).seconds


async def _first_token(client: Client) -> float:
    timing = await client.turn(await client.thread(), Reply(50, pace=0.002), with_tool=False)
    return 1000 * timing.text_times[0]


async def _rate(client: Client) -> float:
    started = time.perf_counter()
    return len(await client.conversations(32, 2)) / (time.perf_counter() - started)


async def _cpu(client: Client, conversations: int = 8, reply: Reply = PACED) -> float:
    before = client.server.cpu_seconds()
    await client.conversations(conversations, 1, reply)
    return 1000 * (client.server.cpu_seconds() - before) / conversations


async def _gap(client: Client) -> float:
    timing = await client.turn(await client.thread(), LONG)
    return 1000 * quantiles(timing.gaps, n=20)[-1]


async def measure(servers: list[Server], rounds: int) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    async with Client(servers[0]) as first, Client(servers[1]) as second:

        async def in_turn(name: str, sample: Callable[[Client], Awaitable[float]], count: int) -> None:
            """A shared machine's speed drifts within seconds, so the servers alternate sample by sample."""
            for number in range(count):
                for client in [first, second][:: -1 if number % 2 else 1]:
                    found[client.server.name][name].append(await sample(client))

        async def next_turn(client: Client) -> float:
            return 1000 * (await client.turn(threads[client])).seconds

        await in_turn("warming up", lambda client: client.conversations(8, 2), 1)
        sizes = [server.database_bytes() for server in servers]
        for name, sample, count in [(ONE, _one, 8), (FIRST, _first_token, 4), (RATE, _rate, 1), (CPU, _cpu, 3)]:
            await in_turn(name, sample, count * rounds)
        threads = {client: await client.thread() for client in (first, second)}
        await in_turn("leading up", next_turn, 192)
        await in_turn(TURN_200, next_turn, 15)
        for server, size in zip(servers, sizes, strict=True):
            found[server.name][GROWTH].append((server.database_bytes() - size) / 1e6)
            found[server.name][START].append(server.startup_seconds)
        await in_turn(LONG_CPU, partial(_cpu, conversations=64, reply=LONG), (rounds + 1) // 2)
        await in_turn(LONE_CPU, partial(_cpu, conversations=1, reply=LONG), 1)
        await in_turn(GAP, _gap, 1)
    return {name: {measure: median(each[measure]) for measure in MEASURES} for name, each in found.items()}


def plot(figures: dict[str, dict[str, float]], path: str) -> None:
    from matplotlib import pyplot

    pyplot.rcParams |= {"svg.fonttype": "none", "font.size": 9}
    figure, axes = pyplot.subplots(PLOTTED, layout="constrained", figsize=(6, 5.5))
    for axis, measure in zip(axes, MEASURES, strict=False):
        bars = axis.barh(list(figures), [each[measure] for each in figures.values()], color=["#1f6f5c", "#a8a8a8"])
        axis.bar_label(bars, fmt="%.1f", padding=3)
        axis.set_title(f"{measure}: {'more' if measure == RATE else 'less'} is better", loc="left", fontsize=9)
        axis.set(xticks=[], frame_on=False, xmargin=0.1)
        axis.invert_yaxis()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aegra_python", help="the Python of an environment that has aegra-api")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plot")
    options = parser.parse_args()
    with Bench() as bench:
        figures = asyncio.run(measure([bench.treadle(), bench.aegra(options.aegra_python)], options.rounds))
    print("| | Treadle | Aegra | Ratio |\n|---|---|---|---|")
    for name in MEASURES:
        ours, theirs = figures["Treadle"][name], figures["Aegra"][name]
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |")
    if options.plot:
        plot(figures, options.plot)


if __name__ == "__main__":
    main()
