"""Markdown, kept as it was written and divided at its headings."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

from treadle.knowledge.reading.passages import Heading, Passage, under_headings
from treadle.knowledge.reading.text import decode

# To CommonMark, the line that closes YAML front matter underlines a heading.
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(\w[\w-]*:.*?\n)---[ \t]*$", re.S | re.M)


def sections(data: bytes) -> Iterator[Passage]:
    return under_headings(_parts(decode(data).splitlines()))


def _parts(lines: list[str]) -> Iterator[Heading | str]:
    source = _FRONT_MATTER.sub(r"\1", "\n".join(lines))
    lines = source.split("\n")
    done = 0
    for token, title in pairwise(MarkdownIt().disable("inline").parse(source)):
        if token.type == "heading_open" and token.level == 0 and token.map:
            yield "\n".join(lines[done : token.map[0]])
            yield Heading(int(token.tag[1]), title.content)
            done = token.map[1]
    yield "\n".join(lines[done:])
