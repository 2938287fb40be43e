"""The file formats that can be read, and the module that parses each."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePath

from treadle.errors import UnreadableFileError
from treadle.knowledge.reading.passages import Passage, split
from treadle.knowledge.reading.structure import Section
from treadle.knowledge.reading.unread import Report, Unread


@dataclass(frozen=True)
class Reading:
    """A file's passages, and what is missing from them."""

    passages: list[Passage]
    unread: list[Unread]


@dataclass(frozen=True)
class FileFormat:
    """A file format. `module` names the module in this package whose `sections` function parses it."""

    label: str
    module: str
    suffixes: tuple[str, ...]
    is_plain: bool = False
    """Whether the cost of parsing a file is bounded by its size, as long as it holds no HTML."""

    def sections(self, data: bytes, report: Report) -> Iterator[Section]:
        """Parse a file into its pages, sheets or slides, or the parts under its headings, in this process."""
        yield from import_module(f"{__package__}.{self.module}").sections(data, report)

    def parse(self, data: bytes) -> Reading:
        """Parse a file into passages, in this process."""
        report = Report()
        passages = split(self.sections(data, report))
        return Reading(passages, report.unread)


_FORMATS = (
    FileFormat("text", "text", (".txt", ".text", ".rst"), is_plain=True),
    FileFormat("Markdown", "markdown", (".md", ".markdown"), is_plain=True),
    FileFormat("HTML", "html", (".html", ".htm")),
    FileFormat("PDF", "pdf", (".pdf",)),
    FileFormat("Word", "office.word", (".docx",)),
    FileFormat("Excel", "office.excel", (".xlsx",)),
    FileFormat("PowerPoint", "office.powerpoint", (".pptx",)),
    FileFormat("CSV", "csv", (".csv", ".tsv")),
)
BY_SUFFIX = {suffix: known for known in _FORMATS for suffix in known.suffixes}


def format_of(name: str) -> FileFormat:
    """Return the format for a file's name. Raise an error if there is none."""
    found = BY_SUFFIX.get(PurePath(name).suffix.lower())
    if found is None:
        raise UnreadableFileError(
            f"This type of file cannot be read. Save it as one of: {', '.join(BY_SUFFIX)}.", "type"
        )
    return found
