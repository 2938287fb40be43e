"""Parsing Markdown. It is kept as it was written, apart from its HTML and what is struck out."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from treadle.knowledge.reading import html
from treadle.knowledge.reading.inline import GAP, tidy
from treadle.knowledge.reading.structure import Heading, Line, Part, Section, flatten, under_headings
from treadle.knowledge.reading.text import decode
from treadle.knowledge.reading.unread import Report

# The fences of YAML front matter are removed, since CommonMark would take the closing one for a heading's underline.
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(\w[\w-]*:.*?\n)---[ \t]*$", re.S | re.M)
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")
_INLINE = re.compile(
    r"""(?P<code>\\.|``.{1,500}?``|`[^`]{1,500}`)
    | (?P<struck>(?!(?<=\d)~~\d)~~(?=[^\s~])(?:[^~|]|~(?!~)){1,2000}(?<=\S)~~)  # 3~~5 is a range.
    | (?P<image>!\[(?P<description>[^\[\]]{0,500})\]\((?P<address>[^()]*)\))
    | (?P<html><!--.*?--> | <img\b[^<>]*>
        | <(?P<tag>del|s|strike|sup|sub|span|font|\w+(?=\s[^<>]{0,500}(?:hidden|display|line-through)))\b[^<>]*>
          .{0,2000}?</(?P=tag)>)""",
    re.X | re.S | re.I,
)
_LINK_AS_COMMENT = re.compile(r"^ *\[[^\]\n]*\]: *(?:#|<>)(?:[ \t].*)?$", re.M)
_OPENING_TAG = re.compile(r"\s*<(\w+)[^<>]*>")
_LISTS = ("bullet_list_open", "ordered_list_open")


def sections(data: bytes, report: Report) -> Iterator[Section]:
    """Return the sections of a Markdown file."""
    source = _FRONT_MATTER.sub(r"\1", "\n".join(decode(data, report).splitlines()))
    return under_headings(_parts(source, report))


def _parts(source: str, report: Report) -> Iterator[Part]:
    lines = source.split("\n")
    tokens = MarkdownIt().disable("inline").parse(source)
    starts = [at for at, token in enumerate(tokens) if token.level == 0 and token.map]
    code = {at for token in tokens if token.type in ("fence", "code_block") and token.map for at in range(*token.map)}
    next_line = 0
    for first, after in pairwise([*starts, len(tokens)]):
        token = tokens[first]
        start, end = token.map or (0, 0)
        if start < next_line:
            # It was read with the HTML that holds it, apart from any lines after that closed.
            yield _lines_as_seen(lines, next_line, end, code, report)
            next_line = max(next_line, end)
            continue
        yield _link_definitions(lines[next_line:start])
        next_line = end
        written = "\n".join(lines[start:end])
        if token.type == "heading_open":
            yield Heading(int(token.tag[1]), _as_seen(tokens[first + 1].content, report))
        elif token.type == "html_block":
            later = (tokens[at] for at in range(first, len(tokens)))
            next_line = _end_of_element(written, later) or end
            if next_line > end:
                written = MarkdownIt().render("\n".join(lines[start:next_line]))
            yield from html.parts_of_fragment(written, report)
        elif token.type in _LISTS:
            yield list(_items(tokens[first:after], lines, code, report))
        elif token.type == "paragraph_open":
            yield from _paragraph(_as_seen(written, report))
        else:
            yield _lines_as_seen(lines, start, end, code, report)
    yield _link_definitions(lines[next_line:])


def _link_definitions(lines: list[str]) -> str:
    """Return the lines between blocks, without those such as `[//]: # (a note)`, which serve as comments."""
    return _LINK_AS_COMMENT.sub("", "\n".join(lines))


def _end_of_element(block: str, tokens: Iterator[Token]) -> int | None:
    """Return the line after a table or an unseen element that opens in this block, and may go on past empty lines."""
    opening = _OPENING_TAG.match(block)
    if "<table" in block.lower():
        tag = "table"
    elif opening and not flatten(html.parts_of_fragment(f"{opening[0]}text", Report())):
        tag = opening[1].lower()
    else:
        return None
    depth = 0
    for token in tokens:
        if token.type in ("html_block", "inline") and token.map:
            depth += sum(-1 if slash else 1 for slash in re.findall(f"<(/?){tag}\\b", token.content, re.I))
            if depth <= 0:
                return token.map[1]
    return None


def _paragraph(text: str) -> Iterator[Part]:
    """Yield a paragraph, and the table that ends it."""
    # The parser's own rule for tables fills in missing cells, which lets a small file ask for millions.
    lines = tidy(text).split("\n")
    rule = next((at for at, line in enumerate(lines) if at and _TABLE_RULE.fullmatch(line)), None)
    if rule is None:
        yield text
        return
    yield "\n".join(lines[: rule - 1])
    header, underline, *rows = (re.sub("-{4,}", "---", " ".join(line.split())) for line in lines[rule - 1 :])
    yield [Line(header), Line(underline), *(Line(row, (header, underline)) for row in rows)]


def _items(tokens: list[Token], lines: list[str], code: set[int], report: Report) -> Iterator[Line]:
    """Yield each item of a list up to the next one, with the number that it is displayed with."""
    openings: list[tuple[int, int, int | None]] = []
    numbers: dict[int, int] = {}
    for token in tokens:
        if token.type == "ordered_list_open":
            numbers[token.level + 1] = int(token.attrs.get("start", 1)) - 1
        elif token.type == "list_item_open" and token.map:
            number = None
            if token.info:
                numbers[token.level] += 1
                number = numbers[token.level]
            if not openings or openings[-1][0] < token.map[0]:
                openings.append((token.map[0], token.level, number))
    ends = [start for start, _, _ in openings[1:]] + (tokens[0].map or [0])[-1:]
    above: dict[int, str] = {}
    for (start, level, number), end in zip(openings, ends, strict=True):
        text = tidy(_lines_as_seen(lines, start, end, code, report)).rstrip()
        if number is not None:
            text = re.sub(r"\d+", str(number), text, count=1)
        above = {outer: line for outer, line in above.items() if outer < level}
        if text:
            yield Line(text, tuple(above.values()))
        above[level] = text.partition("\n")[0]


def _lines_as_seen(lines: list[str], start: int, end: int, code: set[int], report: Report) -> str:
    """Return these lines as they are seen, leaving alone those that are code."""
    pieces = []
    for is_code, numbers in groupby(range(start, end), key=code.__contains__):
        text = "\n".join(lines[at] for at in numbers)
        pieces.append(text if is_code else _as_seen(text, report))
    return "\n".join(pieces)


def _as_seen(text: str, report: Report) -> str:
    def rewrite(found: re.Match[str]) -> str:
        if found["struck"]:
            return GAP
        if found["html"]:
            return html.inline_text(found[0], report)
        if found["image"]:
            report.add("image")
            if found["address"].startswith("data:"):
                return f"![{found['description']}]()"
        return found[0]

    return _INLINE.sub(rewrite, text)
