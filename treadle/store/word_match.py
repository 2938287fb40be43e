"""Whether a text has the words that someone searches for, in any case or width, and either form of Chinese."""

import re
import unicodedata

from treadle.store import han_variants

_HAN = "\u3400-\u9fff"
_RUN = re.compile(f"([{_HAN}]+)|[^\\s{_HAN}]+")


def patterns_of(query: str) -> list[str]:
    """Return regular expressions that must all match. Python and PostgreSQL read them alike."""
    patterns = []
    for run in _RUN.finditer(unicodedata.normalize("NFKC", query)):
        if run[1] is None:
            patterns.append(re.escape(run[0]))
            continue
        characters = [f"[{han_variants.forms_of(character)}]" for character in run[0]]
        if len(characters) > 2:
            patterns += _pairs_around_each_character(characters)
        else:
            patterns.append("".join(characters))
    return patterns


def _pairs_around_each_character(run: list[str]) -> list[str]:
    """Chinese has no spaces, so each character must be found beside one of its neighbours in the query."""
    pairs = ["".join(run[start : start + 2]) for start in range(len(run) - 1)]
    return ["|".join(pairs[max(0, position - 1) : position + 1]) for position in range(len(run))]


def matches(patterns: list[str], text: str) -> bool:
    normalised = unicodedata.normalize("NFKC", text)
    return all(re.search(pattern, normalised, re.IGNORECASE) for pattern in patterns)
