"""Parsing Markdown, which is kept as it was written and divided at its headings."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

from treadle.knowledge.reading.passages import Heading, Passage, under_headings
from treadle.knowledge.reading.text import decode

# The fences of YAML front matter are removed, since CommonMark would take the closing one for a heading's underline.
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(\w[\w-]*:.*?\n)---[ \t]*$", re.S | re.M)


def sections(data: bytes) -> Iterator[Passage]:
    """Return the sections of a Markdown file."""
    return under_headings(_parts(decode(data).splitlines()))


def _parts(lines: list[str]) -> Iterator[Heading | str]:
    source = _FRONT_MATTER.sub(r"\1", "\n".join(lines))
    lines = source.split("\n")
    tokens = MarkdownIt().disable("inline").parse(source)
    next_line = 0
    for token, title in pairwise(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            start, end = token.map
            yield "\n".join(lines[next_line:start])
            yield Heading(int(token.tag[1]), title.content)
            next_line = end
    yield "\n".join(lines[next_line:])
