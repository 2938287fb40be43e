"""Whether a text has the words that someone searches for, in any case or width, and in Chinese too."""

import re
import unicodedata

_HAN = "\u3400-\u9fff"
_RUN = re.compile(f"([{_HAN}]+)|[^\\s{_HAN}]+")


def patterns_of(query: str) -> list[str]:
    """Return regular expressions that must all match. Python and PostgreSQL read them alike."""
    patterns = []
    for run in _RUN.finditer(unicodedata.normalize("NFKC", query)):
        is_chinese = run[1] is not None
        if is_chinese and len(run[0]) > 2:
            patterns += _pairs_around_each_character(run[0])
        else:
            patterns.append(re.escape(run[0]))
    return patterns


def _pairs_around_each_character(run: str) -> list[str]:
    """Chinese has no spaces, so each character must be found beside one of its neighbours in the query."""
    pairs = [run[start : start + 2] for start in range(len(run) - 1)]
    return ["|".join(pairs[max(0, position - 1) : position + 1]) for position in range(len(run))]


def matches(patterns: list[str], text: str) -> bool:
    normalised = unicodedata.normalize("NFKC", text)
    return all(re.search(pattern, normalised, re.IGNORECASE) for pattern in patterns)
