"""How often a question finds the text that answers it, beside the BM25 of `bm25s`.

    python benchmarks/retrieval.py cmrc2018/dev.json
    python benchmarks/retrieval.py FOLDER_WITH_FAQS

Each text is added as a file whose name says nothing. docs/figures.md says where the data comes from.
With TREADLE_EMBEDDINGS, the search is also measured with that model, and with the questions in `translations/`.
"""

import argparse
import asyncio
import hashlib
import re
from itertools import pairwise
from pathlib import Path

import bm25s
from knowledge_data import Collection, load
from Stemmer import Stemmer

from treadle.knowledge import documents
from treadle.knowledge.reading.reader import read
from treadle.settings import Settings
from treadle.store.database import Database
from treadle.testing import temporary_database

DEPTH = 10
TRANSLATIONS = Path(__file__).parent / "translations"
TUNED_ON = 50


async def measure(url: str, collection: Collection, translated: list[tuple[str, int]]) -> None:
    settings = Settings(embedding_seconds=600)
    by_words = Database(settings.model_copy(update={"embeddings": None}), url)
    as_set = Database(settings, url)
    try:
        for number, text in enumerate(collection.texts):
            await documents.add(as_set, f"{number}/_.txt", text.encode(), owner=None)
        await ask("Treadle, by words", by_words, collection.questions)
        if settings.embeddings:
            await ask("Treadle, with meaning", as_set, collection.questions)
        if settings.embeddings and translated:
            await ask("Translated, by words", by_words, translated)
            await ask("Translated, with meaning", as_set, translated)
    finally:
        await by_words.close()
        await as_set.close()


async def ask(name: str, database: Database, questions: list[tuple[str, int]]) -> None:
    rankings = []
    for question, _ in questions:
        found = await documents.find(database, question, user="ana", limit=DEPTH)
        if found.notice:
            raise SystemExit(found.notice)
        rankings.append([int(Path(hit.source).parent.name) for hit in found.results])
    report(name, rankings, [answer for _, answer in questions])


def load_translations(collection: Collection) -> list[tuple[str, int]]:
    """Return the translations of the collection's questions, without those that the ranking was tuned on."""
    digests = [hashlib.sha256(question.encode()).hexdigest()[:8] for question, _ in collection.questions]
    translated = []
    for path in TRANSLATIONS.glob("*.tsv"):
        for line in path.read_text("utf-8").splitlines()[TUNED_ON:]:
            position, digest, translation = line.split("\t")
            if digests[int(position) : int(position) + 1] == [digest]:
                translated.append((translation, collection.questions[int(position)][1]))
    return translated


def baseline(texts: list[tuple[int, str]], questions: list[str], chinese: bool) -> list[list[int]]:
    def tokenize(some: list[str]) -> list[list[str]]:
        if chinese:
            return [[a + b for a, b in pairwise(re.sub(r"\W", "", text.lower()))] for text in some]
        return bm25s.tokenize(some, stopwords="en", stemmer=Stemmer("english"), return_ids=False, show_progress=False)

    model = bm25s.BM25()
    model.index(tokenize([text for _, text in texts]), show_progress=False)
    found, _ = model.retrieve(tokenize(questions), k=DEPTH, show_progress=False)
    return [[texts[position][0] for position in positions] for positions in found]


def report(name: str, rankings: list[list[int]], answers: list[int]) -> None:
    ranks = [found.index(answer) + 1 for found, answer in zip(rankings, answers, strict=True) if answer in found]
    first, five = (sum(rank <= depth for rank in ranks) / len(answers) for depth in (1, 5))
    mrr = sum(1 / rank for rank in ranks) / len(answers)
    print(f"{name:<24} of {len(answers):>5,}   recall@1 {first:.3f}   recall@5 {five:.3f}   MRR@{DEPTH} {mrr:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    collection = load(parser.parse_args().data)
    questions, answers = (list(column) for column in zip(*collection.questions, strict=True))
    chinese = sum(map(str.isascii, questions)) < len(questions) / 2
    whole = list(enumerate(collection.texts))
    passages = [(number, passage.text) for number, text in whole for passage in read("_.txt", text.encode())]

    print(f"{len(questions):,} questions, {len(whole):,} texts, {len(passages):,} passages")
    print("bm25s uses", "character pairs" if chinese else "Snowball stemming and its English stop words")
    with temporary_database() as url:
        asyncio.run(measure(url, collection, load_translations(collection)))
    report("bm25s, same passages", baseline(passages, questions, chinese), answers)
    report("bm25s, whole texts", baseline(whole, questions, chinese), answers)


if __name__ == "__main__":
    main()
