"""Joining the pieces of a reply's text, and taking out of it what is not the answer."""

import re

_PIECES_TO_BE_SURE = 4
_MOST_PIECES_HELD = 16
_SHORTEST_TELLING_PIECE = 8  # Few tokens are this long, and text seldom repeats that much by chance.

_THINK_OPENING = "<think>"
_THINK_CLOSING = "</think>"
_CALL_MARKUP = (
    *(f"<{slash}{bars}DSML{bars}" for slash in ("", "/") for bars in ("｜", "｜｜", "|", "||")),
    "<｜tool▁call",
)
_ANY_CALL_MARKUP = re.compile("|".join(map(re.escape, _CALL_MARKUP)))


class TextField:
    """One field of text, whose pieces are either what is new or all of the text so far.

    Nothing in a stream says which. So while each piece begins with the one before, the later ones are held back.
    """

    def __init__(self) -> None:
        self._opening: list[str] = []
        self._is_decided = False
        self._is_cumulative = False
        self._parts: list[str] = []
        self._length = 0

    def add(self, piece: str, *, is_last: bool = False) -> str:
        """Return the text that this piece adds."""
        if not piece:
            return ""
        if not self._is_decided:
            return self._add_to_opening(piece)
        # Some servers end with all of the text again.
        may_repeat = is_last and len(piece) == self._length >= _SHORTEST_TELLING_PIECE
        if self._is_cumulative or may_repeat:
            piece = piece.removeprefix("".join(self._parts))
        return self._append(piece)

    def add_whole(self, text: str) -> str:
        """Return what is new in a piece that is known to be all of the text so far."""
        held_back = self.close()
        known = "".join(self._parts)
        if not text.startswith(known):
            return held_back
        return held_back + self._append(text[len(known) :])

    def close(self) -> str:
        """Return the text that was held back."""
        if self._is_decided or not self._opening:
            return ""
        return self._decide(is_cumulative=self._looks_cumulative())

    def _add_to_opening(self, piece: str) -> str:
        self._opening.append(piece)
        if len(self._opening) == 1:
            return self._append(piece)
        if not piece.startswith(self._opening[-2]):
            return self._decide(is_cumulative=False)
        is_sure = len(set(self._opening)) >= _PIECES_TO_BE_SURE and self._looks_cumulative()
        if is_sure or len(self._opening) >= _MOST_PIECES_HELD:
            return self._decide(is_cumulative=self._looks_cumulative())
        return ""

    def _looks_cumulative(self) -> bool:
        """Whether the pieces grow as ordinary text does not. A piece that equals the one before shows nothing."""
        is_telling = len(set(self._opening)) > 2 or len(self._opening[0]) >= _SHORTEST_TELLING_PIECE
        return is_telling and not self._only_repeats_first_piece()

    def _only_repeats_first_piece(self) -> bool:
        """Whether the newest piece has nothing but the first, over and over, as in "ha", "haha"."""
        first = self._opening[0]
        newest = self._opening[-1]
        return (first * (len(newest) // len(first) + 1)).startswith(newest)

    def _decide(self, *, is_cumulative: bool) -> str:
        self._is_decided = True
        self._is_cumulative = is_cumulative
        first, *later = self._opening
        if is_cumulative:
            return self._append(self._opening[-1].removeprefix(first))
        return self._append("".join(later))

    def _append(self, text: str) -> str:
        self._parts.append(text)
        self._length += len(text)
        return text


class ThinkingSplitter:
    """Separates a `<think>` block that opens the content from the answer that follows it."""

    def __init__(self) -> None:
        self._held = ""
        self._place = "start"

    def split(self, content: str, *, is_last: bool = False) -> tuple[str, str]:
        """Return the reasoning and the answer in this content. What may be half of a tag waits for the next."""
        text = self._held + content
        self._held = ""
        reasoning = ""
        if self._place == "start":
            opening = text.lstrip()
            if opening.startswith(_THINK_OPENING):
                self._place = "thinking"
                text = opening.removeprefix(_THINK_OPENING)
            elif _THINK_OPENING.startswith(opening) and not is_last:
                self._held = text
                return "", ""
            else:
                self._place = "answer"
        if self._place == "thinking":
            reasoning, closing, text = text.partition(_THINK_CLOSING)
            if closing:
                self._place = "after thinking"
            elif not is_last:
                reasoning, self._held = _split_off_start_of((_THINK_CLOSING,), reasoning)
        if self._place == "after thinking":
            text = text.lstrip()
            if text:
                self._place = "answer"
        return reasoning, text


class MarkupFilter:
    """Drops the answer from where DeepSeek's call markup begins. A call is never read from text.

    Markup between backticks is left alone, since that is an answer about the markup.
    """

    def __init__(self) -> None:
        self._held = ""
        self._backticks = 0
        self.found_markup = False

    def filter(self, answer: str, *, is_last: bool = False) -> str:
        """Return the part of the answer that may be shown. What may be the start of markup waits for the next."""
        if self.found_markup:
            return ""
        text = self._held + answer
        self._held = ""
        counted = 0
        for match in _ANY_CALL_MARKUP.finditer(text):
            self._backticks += text.count("`", counted, match.start())
            counted = match.start()
            if self._backticks % 2 == 0:
                self.found_markup = True
                return text[: match.start()]
        self._backticks += text.count("`", counted)
        if not is_last:
            text, self._held = _split_off_start_of(_CALL_MARKUP, text)
        return text


def _split_off_start_of(tags: tuple[str, ...], text: str) -> tuple[str, str]:
    """Divide the text before an ending that may be the start of one of these tags."""
    start = text.rfind("<")
    if start >= 0 and any(tag.startswith(text[start:]) for tag in tags):
        return text[:start], text[start:]
    return text, ""
