"""How long a search of 100,000 passages takes.

    python benchmarks/knowledge_speed.py cmrc2018/dev.json

The data is too small, so passages are made of its sentences, drawn at random. Every word of a question
is then in hundreds of passages or more, which is more work than real text with its rare words.

With --dimensions, the search is by meaning too. The vectors are synthetic, and so take no time to make.
"""

import argparse
import asyncio
import os
import random
import re
import statistics
import time
from collections import Counter
from pathlib import Path

import synthetic_vectors
from knowledge_data import Collection, load

from treadle.knowledge import documents
from treadle.settings import Settings
from treadle.store.database import Database
from treadle.testing import temporary_database

QUERIES = 300
PASSAGE_CHARS = 600


def make_file(sentences: list[str], rng: random.Random) -> bytes:
    paragraphs = []
    for _ in range(rng.randint(1, 200)):
        paragraph = ""
        while len(paragraph) < PASSAGE_CHARS:
            paragraph += rng.choice(sentences) + " "
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs).encode()


async def fill(database: Database, collection: Collection, wanted: int, rng: random.Random, owner: str | None) -> None:
    pieces = (piece for text in collection.texts for piece in re.split(r"(?<=[。！？])|(?<=[.!?])\s", text))
    sentences = [" ".join(piece.split()) for piece in pieces if 0 < len(piece) < 400]
    passages, seconds = 0, []
    while passages < wanted:
        data, started = make_file(sentences, rng), time.perf_counter()
        passages += (await documents.add(database, f"{owner}/{len(seconds)}.txt", data, owner=owner)).passages
        seconds.append(time.perf_counter() - started)
    print(f"Added {passages:,} passages in {len(seconds):,} files: {sum(seconds):.0f} s, slowest {max(seconds):.1f} s")
    [row] = await database.fetch(
        "SELECT pg_database_size(current_database()) / 1000000 AS mb, count(*) AS segments FROM knowledge_segments"
    )
    print(f"{row['mb']:,} MB on disk, {row['segments']} segments")


async def measure(database: Database, name: str, queries: list[str], user: str = "ana") -> None:
    times = []
    for query in queries:
        started = time.perf_counter()
        await documents.search(database, query, user=user)
        times.append((time.perf_counter() - started) * 1000)
    median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"{name:<28} median {median:5.1f} ms   p95 {p95:5.1f} ms   load {os.getloadavg()[0]:.1f}")


async def run(url: str, collection: Collection, passages: int, dimensions: int | None) -> None:
    rng = random.Random(0)
    words = Counter(re.findall(r"[\u4e00-\u9fff]|[a-z]{2,}", " ".join(collection.texts)))
    common = [word for word, _ in words.most_common(30)]
    database = Database(Settings(), url)
    try:
        await fill(database, collection, passages, rng, None)
        questions = [q for q, _ in rng.choices(collection.questions, k=QUERIES)]
        if dimensions:
            await measure(database, "By words alone", questions)
            await synthetic_vectors.embed_all(database, dimensions)
        await measure(database, "The data's questions", questions)
        await measure(database, "1 of the 30 commonest words", rng.choices(common, k=QUERIES))
        await measure(database, "10 of them", [" ".join(rng.sample(common, 10)) for _ in range(QUERIES)])
        if dimensions:
            for own in (10, 5_000):
                await fill(database, collection, own, rng, f"user-{own}")
                await measure(database, "With those of the user's own", questions, f"user-{own}")
    finally:
        await database.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--dimensions", type=int)
    args = parser.parse_args()
    if args.dimensions:
        os.environ["TREADLE_EMBEDDINGS"] = "synthetic"  # The private server then has pgvector.
    with temporary_database() as url:
        os.environ["TREADLE_EMBEDDINGS"] = ""
        asyncio.run(run(url, load(args.data), args.passages, args.dimensions))


if __name__ == "__main__":
    main()
