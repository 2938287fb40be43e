"""Rendering Markdown on a terminal, one block at a time and without hiding any of its text."""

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
    """Rendered Markdown with no blank lines around it. With `last_lines`, only that many lines of its end."""

    def __init__(self, text: str, *, last_lines: int | None = None) -> None:
        self._text = text
        self._last_lines = last_lines

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        document = _Markdown(self._text)
        renderable: _Markdown | Text = document
        # Each level of quote or list takes some width, and Rich drops text that has none left.
        if any(token.level * 4 > options.max_width for token in document.parsed):
            renderable = Text(safe(self._text))
        lines = console.render_lines(renderable, options.update(height=None), pad=False)
        lines = _strip_blank_lines(lines)
        if self._last_lines:
            lines = lines[-self._last_lines :]
        for line in lines:
            yield from line
            yield Segment.line()


def split_finished(text: str) -> tuple[str, str]:
    """Split escaped text into the blocks that no further text can change, and the rest."""
    lines = text.split("\n")
    tokens = _parser().disable("inline").parse("\n".join(lines[:-1]))
    block_starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    last_start = max(block_starts, default=0)
    return "\n".join(lines[:last_start]), "\n".join(lines[last_start:])


def _strip_blank_lines(lines: list[list[Segment]]) -> list[list[Segment]]:
    filled = [number for number, line in enumerate(lines) if any(segment.text.strip() for segment in line)]
    if not filled:
        return []
    return lines[filled[0] : filled[-1] + 1]


def _parser() -> MarkdownIt:
    # Rich would drop HTML, an image's address and a reference's definition. Unparsed, they stay as text.
    return MarkdownIt("js-default").disable(["image", "reference", "autolink"])


class _Cell(markdown.TableDataElement):
    """A table cell that wraps long text, where Rich's would end it with an ellipsis."""

    def on_enter(self, context: markdown.MarkdownContext) -> None:
        self.content.overflow = "fold"


class _Code(markdown.CodeBlock):
    """A code block with no margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme=self.theme, word_wrap=True)


class _Markdown(markdown.Markdown):
    """Rich's Markdown, with the parser and the elements that drop no text."""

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
                _fix_inline_token(child)


def _drops_cells(tokens: list[Token], lines: list[str]) -> bool:
    """Return whether a table has a row longer than its heading. Markdown would cut it, so a stray | loses a cell."""
    for token in tokens:
        if token.type == "table_open" and token.map:
            start, end = token.map
            heading, *rows = [_count_separators(line) for line in lines[start:end]]
            if max(rows) > heading:
                return True
    return False


def _count_separators(row: str) -> int:
    cells = row.strip("> ").strip("|")
    return len(re.findall(r"(?<!\\)\|", cells))


def _fix_inline_token(token: Token) -> None:
    # The content is escaped again, since parsing has turned an entity such as &#x202e; into a character.
    token.content = safe(token.content)
    # A soft break is shown as a space, which would run verse together and is wrong between Chinese lines.
    if token.type == "softbreak":
        token.type = "hardbreak"
