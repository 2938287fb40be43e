"""Read the public data that the knowledge benchmarks take as an argument."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

_POD_QUESTION = re.compile(r"^=head[12] (.*)\n", re.M)
_RST_QUESTION = re.compile(r"^(\S.*)\n[-=]{4,}\n", re.M)


@dataclass
class Collection:
    texts: list[str]
    questions: list[tuple[str, int]]
    """Each with the position of the text that answers it."""


def load(path: Path) -> Collection:
    """A JSON file in SQuAD's format, such as CMRC 2018, or a folder with the Perl and Python FAQs under it."""
    collection = _squad(path) if path.is_file() else _faqs(path)
    if not collection.questions:
        raise SystemExit(f"{path} holds no questions.")
    return collection


def _squad(path: Path) -> Collection:
    paragraphs = [p for article in json.loads(path.read_text("utf-8"))["data"] for p in article["paragraphs"]]
    questions = [(asked["question"], number) for number, p in enumerate(paragraphs) for asked in p["qas"]]
    return Collection([p["context"] for p in paragraphs], [(q, number) for q, number in questions if q.strip()])


def _faqs(folder: Path) -> Collection:
    """A heading that ends in a question mark is a question. The text under it, without it, is the answer."""
    collection = Collection([], [])
    for pattern, heading in (("perlfaq[1-9].pod", _POD_QUESTION), ("_sources/faq/*.rst.txt", _RST_QUESTION)):
        for path in sorted(folder.rglob(pattern)):
            _, *parts = heading.split(path.read_text("utf-8"))
            for question, body in zip(parts[::2], parts[1::2], strict=True):
                # Index entries and link targets are not shown to a reader, and often repeat the question.
                answer = re.sub(r"X<[^>]*>|^\.\. _.*", "", body, flags=re.M).strip()
                if question.strip().endswith("?") and answer:
                    collection.questions.append((question, len(collection.texts)))
                    collection.texts.append(answer)
    return collection
