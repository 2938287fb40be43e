"""Turn text into terms, each a 64-bit number.

Chinese has no spaces, so its terms are every character and every pair of neighbours: that needs no
dictionary, and finds names and new words. Other text gives words, with English stemming.

The stored index depends on this file. After any change to the terms, all documents must be indexed again.
"""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray
from Stemmer import Stemmer  # type: ignore[import-not-found]

from treadle.store import han_variants

Terms = NDArray[np.int64]

# Han, kana and Hangul.
_UNSPACED = "\u3005\u3007\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
_LETTER = rf"[^\W_{_UNSPACED}]"
_WORD = re.compile(rf"{_LETTER}+(?:'[a-zA-Z]+|\+\++|#)?")
_RUN = re.compile(f"[{_UNSPACED}]+")
_WRAPPED = re.compile(rf"\n(?<=[{_UNSPACED}]\n)(?=[{_UNSPACED}])")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200d\u2060\ufe00-\ufe0f]")
_ACCENT = re.compile("[\u0300-\u036f]")
_LETTERS_OR_DIGITS = re.compile(r"\d+|[^\W\d]+")
_CHARACTER_BITS = 21

# Single characters are indexed so that one-character words can be found. They say less than a pair, so weigh less.
_CHARACTER_WEIGHT = 0.5
_STOP_WORD = re.compile(
    "[Aa]|I|[Aa]n|am|and|are|as|at|be|but|by|[Cc]an|[Dd]id|[Dd]o|[Dd]oes|for|[Hh]ow|i|[Ii]f|[Ii]n|into|[Ii]s|[Ii]t"
    "|me|[Mm]y|of|on|or|such|that|[Tt]he|their|then|there|these|they|this|to|was|will|with"
    "|[Ww]h(?:at|en|ere|ich|o|y)(?:'s)?"
)


def of_text(text: str) -> Terms:
    """Return every term of a text, as often as it occurs."""
    text = _normalise(text)
    characters, pairs = _of_characters(text)
    return np.concatenate([_of_words(_WORD.findall(text)), characters, pairs])


def of_query(query: str) -> dict[int, float]:
    """Return each term of a query, with its weight. Stop words count only in a query that has nothing else."""
    query = _normalise(query)
    words = _WORD.findall(query)
    characters, pairs = _of_characters(query)
    content_words = [word for word in words if not _STOP_WORD.fullmatch(word)]
    if content_words or len(characters) > 0:
        words = content_words

    weights = dict.fromkeys(characters.tolist(), _CHARACTER_WEIGHT)
    for term in np.concatenate([_of_words(words), pairs]).tolist():
        weights[term] = 1.0
    return weights


def forms_of(term: int) -> list[int]:
    """Return a query's term, and the terms of the same word in simplified or traditional characters."""
    if term < 0:
        return [term]
    first, second = divmod(term, 1 << _CHARACTER_BITS)
    seconds = [ord(form) for form in han_variants.forms_of(chr(second))]
    if first == 0:
        return seconds
    return [(ord(form) << _CHARACTER_BITS) | code for form in han_variants.forms_of(chr(first)) for code in seconds]


def _normalise(text: str) -> str:
    """Drop invisible characters, fold equivalent ones, and join Chinese lines that were wrapped."""
    # NFKC folds full-width forms, ligatures, and the radicals that PDFs give in place of characters.
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return _WRAPPED.sub("", text).replace("’", "'")


def _of_characters(text: str) -> tuple[Terms, Terms]:
    """Return the terms of the unspaced characters, and those of each pair of neighbours.

    A character's term is its code point. A pair's term is the bits of both code points, side by side.
    """
    # Runs of characters are separated by a code of 0, so that no pair spans two runs.
    runs = "\0".join(_RUN.findall(text))
    codes = np.frombuffer(runs.encode("utf-32-le"), "<u4").astype(np.int64)
    first = codes[:-1]
    second = codes[1:]
    pairs = (first << _CHARACTER_BITS) | second
    within_a_run = (first > 0) & (second > 0)
    return codes[codes > 0], pairs[within_a_run]


def _of_words(words: list[str]) -> Terms:
    return np.array([term for word in words for term in _of_word(word[:64])], np.int64)


@lru_cache(maxsize=100_000)
def _of_word(word: str) -> tuple[int, ...]:
    """Return the terms of a word. One with digits also gives its parts, so "iPhone15" gives "iPhone" and "15" too."""
    word = _ACCENT.sub("", unicodedata.normalize("NFD", word.casefold()))
    forms = [word]
    if re.search(r"\d", word):
        forms += _LETTERS_OR_DIGITS.findall(word)
    stemmer = Stemmer("english", 0)  # A stemmer cannot be shared between threads.
    stems = stemmer.stemWords(list(dict.fromkeys(forms)))
    return tuple(_hash_stem(stem) for stem in stems)


def _hash_stem(stem: str) -> int:
    """Return a stem's term. It is negative, so that it cannot equal the term of a character or a pair."""
    digest = blake2b(stem.encode(), digest_size=7).digest()
    return -1 - int.from_bytes(digest)
