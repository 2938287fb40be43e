"""Writing a line's pieces as plain text, such that numbers which look apart stay apart."""

import re
import unicodedata

GAP = "\ufdd0"
"""Stands where two pieces look apart without a space, as around struck-out text. Unicode never assigns it."""

_GAP_IN_A_NUMBER = re.compile(f"(?<=\\d){GAP}+(?=[.,]?\\d)|(?<=\\d[.,]){GAP}+(?=\\d)")
_LOWERED = "\ufdd1"
_LOWERED_IN_A_NUMBER = re.compile(f"(?<=\\d){_LOWERED}(?=\\d)")
_NEEDS_NO_CARET = re.compile(r"st|nd|rd|th|TM|\W*|[\[(].*[\])]")
_ONE_TERM = re.compile(r"[-−+]?[\w.]*|\([^()]*\)")
_SPACE_LIKE = re.compile("[\x00-\x08\x0b-\x1f\x7f\xa0\ufeff]")
_TYPED_RAISED = re.compile(r"(?<=\d)[⁺⁻]?[⁰¹²³⁴-⁹]+")
_TYPED_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞①-⑳])")


def raised(text: str) -> str:
    """Write a superscript, as in 10^5. Raised digits would not do, since a search takes 10⁵ for 105."""
    core = text.strip()
    if _NEEDS_NO_CARET.fullmatch(core):
        return text
    return text.replace(core, f"^{grouped(core)}{GAP}")


def lowered(text: str) -> str:
    """Write a subscript. It is marked only after a digit, so that H2O is found as people type it."""
    return f"{_LOWERED}{text}{GAP}"


def grouped(term: str) -> str:
    """Put brackets round a part of a formula, unless it is a single name or number."""
    if _ONE_TERM.fullmatch(term):
        return term
    return f"({term})"


def tidy(text: str) -> str:
    """Settle the gaps, remove soft hyphens and trailing spaces, and make control characters spaces."""
    if text.isascii() and text.isprintable():  # Most cells of a large sheet take this short way.
        return text.rstrip()
    text = _LOWERED_IN_A_NUMBER.sub("_", text).replace(_LOWERED, "")
    text = _GAP_IN_A_NUMBER.sub(" ", text).replace(GAP, "").replace("\xad", "")
    text = _TYPED_RAISED.sub(lambda found: "^" + unicodedata.normalize("NFKC", found[0]) + GAP, text)
    text = _TYPED_FRACTION.sub(" ", _GAP_IN_A_NUMBER.sub(" ", text).replace(GAP, ""))
    lines = text.splitlines()
    return "\n".join(_SPACE_LIKE.sub(" ", line).rstrip() for line in lines)


def one_line(text: str) -> str:
    return " ".join(tidy(text).split())
