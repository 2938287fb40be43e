"""The meanings of the commonest characters in the Symbol and Wingdings fonts, which have codes of their own."""

import re

from treadle.knowledge.reading.unread import Report

_SYMBOL = dict(zip(b"abcdefghijklmnopqrstuvwxyz", "αβχδεφγηιϕκλμνοπθρστυϖωξψζ", strict=True))
_SYMBOL |= dict(zip(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", strict=True))
_SYMBOL |= dict(zip(b"\xa3\xa5\xae\xb0\xb1\xb3\xb4\xb7\xb8\xb9\xbb\xd6-", "≤∞→°±≥×•÷≠≈√−", strict=True))
_SYMBOL |= {code: chr(code) for code in b"0123456789 !#%&()*+,./:;<=>?[]_{|}"}
_FONTS = {
    "symbol": _SYMBOL,
    "wingdings": dict(zip(b"lnoq\xa7\xa8\xd8\xe0\xfb\xfc\xfd\xfe", "•■☐☐•☐•→✗✓☒☑", strict=True)),
    "wingdings 2": dict(zip(b"OPQRST\xa3", "✗✓☒☑☒☒☐", strict=True)),
}
_PRIVATE = re.compile("[\uf020-\uf0ff]")
_PRIVATE_OR_LATIN = re.compile("[\uf020-\uf0ff!-~\xa1-\xff]")


def is_symbol_font(font: str | None) -> bool:
    return (font or "").lower() in _FONTS


def from_symbol_font(character: str) -> str:
    """Return what Symbol draws for a Latin letter or a private code, which some PDFs give in place of its meaning."""
    if (character.isascii() and character.isalpha()) or _PRIVATE.match(character):
        return _SYMBOL.get(ord(character) & 0xFF, character)
    return character


def translate(
    text: str, font: str | None, report: Report, place: str | None = None, *, draws_latin: bool = True
) -> str:
    """Replace the font's own codes in a text, and report those that are unknown.

    A font that draws the text's Latin characters gives those its own meanings too: in Symbol, "mg" is seen as "μγ".
    """
    known = _FONTS.get((font or "").lower(), {})

    def meaning(found: re.Match[str]) -> str:
        code = ord(found[0]) & 0xFF
        if code not in known:
            report.add("characters", place)
        return known.get(code, "\ufffd")

    codes = _PRIVATE_OR_LATIN if known and draws_latin else _PRIVATE
    return codes.sub(meaning, text)
