"""Markdown that hides nothing, and that can be printed a block at a time."""

import re
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.syntax import Syntax
from rich.text import Text

from treadle.cli.escaping import safe


class Prose:
    """Rendered Markdown with no blank lines round it. With `last`, only that many of its last lines."""

    def __init__(self, text: str, *, last: int | None = None) -> None:
        self._text = text
        self._last = last

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        parsed = _Markdown(self._text)
        # Each level of quote or list takes some width, and Rich drops text that has none left.
        too_deep = any(token.level * 4 > options.max_width for token in parsed.parsed)
        shown = Text(safe(self._text)) if too_deep else parsed
        lines = console.render_lines(shown, options.update(height=None), pad=False)
        filled = [number for number, line in enumerate(lines) if any(piece.text.strip() for piece in line)]
        lines = lines[filled[0] : filled[-1] + 1] if filled else []
        for line in lines[-self._last :] if self._last else lines:
            yield from line
            yield Segment.line()


def split_finished(text: str) -> tuple[str, str]:
    """The blocks that no further text can change, and the rest. `text` must be `safe` already."""
    lines = text.split("\n")
    tokens = _parser().disable("inline").parse("\n".join(lines[:-1]))
    cut = max((token.map[0] for token in tokens if token.level == 0 and token.map), default=0)
    return "\n".join(lines[:cut]), "\n".join(lines[cut:])


def _parser() -> MarkdownIt:
    # Rich would drop HTML, an image's address and a reference's definition. Unparsed, they stay as text.
    return MarkdownIt("js-default").disable(["image", "reference", "autolink"])


class _Cell(markdown.TableDataElement):
    def on_enter(self, context: markdown.MarkdownContext) -> None:
        self.content.overflow = "fold"  # in place of an ellipsis


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # With no margin, so that it can be copied.
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme=self.theme, word_wrap=True)


class _Markdown(markdown.Markdown):
    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = markdown.Markdown.elements | {
        "td_open": _Cell,
        "th_open": _Cell,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", code_theme="ansi_dark", justify="default", hyperlinks=False)
        text = safe(text)
        self.parsed = _parser().parse(text)
        if _drops_cells(self.parsed, text.split("\n")):
            self.parsed = _parser().disable("table").parse(text)
        for token in self.parsed:
            for child in token.children or ():
                _mend(child)


def _drops_cells(tokens: list[Token], lines: list[str]) -> bool:
    """Markdown cuts a table's row to its heading's length, so a stray | would lose the last cell."""
    for start, end in (token.map for token in tokens if token.type == "table_open" and token.map):
        heading, *rows = (len(re.findall(r"(?<!\\)\|", line.strip("> ").strip("|"))) for line in lines[start:end])
        if max(rows) > heading:
            return True
    return False


def _mend(token: Token) -> None:
    token.content = safe(token.content)  # again, since an entity such as &#x202e; is a character only now
    if token.type == "softbreak":
        token.type = "hardbreak"  # a space would run verse together, and is wrong between Chinese lines
