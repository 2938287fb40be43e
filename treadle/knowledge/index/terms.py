"""Turn text into terms, each a 64-bit number.

Chinese has no spaces, so its terms are every character and every pair of neighbours: that needs no
dictionary, and finds names and new words. Other text gives words, with English stemming.

What is stored depends on this file. A change here needs the documents indexed again.
"""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray
from Stemmer import Stemmer  # type: ignore[import-not-found]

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

# A pair says more than its two characters, which are there for words of one character.
_CHARACTER_WEIGHT = 0.5
_STOP_WORD = re.compile(
    "[Aa]|I|[Aa]n|am|and|are|as|at|be|but|by|[Cc]an|[Dd]id|[Dd]o|[Dd]oes|for|[Hh]ow|i|[Ii]f|[Ii]n|into|[Ii]s|[Ii]t"
    "|me|[Mm]y|of|on|or|such|that|[Tt]he|their|then|there|these|they|this|to|was|will|with"
    "|[Ww]h(?:at|en|ere|ich|o|y)(?:'s)?"
)


def of_text(text: str) -> Terms:
    """Every term, as often as it occurs."""
    text = _normalise(text)
    return np.concatenate([_of_words(_WORD.findall(text)), *_of_characters(text)])


def of_query(query: str) -> dict[int, float]:
    """Each term and its weight. Stop words count only in a query that has nothing else."""
    query = _normalise(query)
    words = _WORD.findall(query)
    characters, pairs = _of_characters(query)
    telling = [word for word in words if not _STOP_WORD.fullmatch(word)]
    whole = np.concatenate([_of_words(telling if telling or len(characters) else words), pairs])
    return dict.fromkeys(characters.tolist(), _CHARACTER_WEIGHT) | dict.fromkeys(whole.tolist(), 1.0)


def _normalise(text: str) -> str:
    """NFKC folds full-width forms, ligatures, and the radicals that PDFs give in place of characters."""
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return _WRAPPED.sub("", text).replace("’", "'")


def _of_characters(text: str) -> tuple[Terms, Terms]:
    """A character's term is its code point, and a pair's is the two side by side."""
    codes = np.frombuffer("\0".join(_RUN.findall(text)).encode("utf-32-le"), "<u4").astype(np.int64)
    first, second = codes[:-1], codes[1:]
    return codes[codes > 0], (first << _CHARACTER_BITS | second)[(first > 0) & (second > 0)]


def _of_words(words: list[str]) -> Terms:
    return np.array([term for word in words for term in _of_word(word[:64])], np.int64)


@lru_cache(maxsize=100_000)
def _of_word(word: str) -> tuple[int, ...]:
    """Negative, and so apart from characters. "iPhone15" also gives "iPhone" and "15"."""
    word = _ACCENT.sub("", unicodedata.normalize("NFD", word.casefold()))
    parts = _LETTERS_OR_DIGITS.findall(word) if re.search(r"\d", word) else []
    stems = Stemmer("english", 0).stemWords(list(dict.fromkeys([word, *parts])))  # one cannot serve two threads
    return tuple(-1 - int.from_bytes(blake2b(stem.encode(), digest_size=7).digest()) for stem in stems)
