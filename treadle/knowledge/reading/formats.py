"""The file formats that can be read, and the module that parses each."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePath

from treadle.errors import UnreadableFileError
from treadle.knowledge.reading.passages import Passage, split


@dataclass(frozen=True)
class FileFormat:
    """A file format. `module` names the module in this package whose `sections` function parses it."""

    label: str
    module: str
    suffixes: tuple[str, ...]
    is_plain: bool = False
    """Whether the cost of parsing a file is bounded by its size."""

    def sections(self, data: bytes) -> Iterator[Passage]:
        """Parse a file into its pages, or the parts under its headings, in this process."""
        yield from import_module(f"{__package__}.{self.module}").sections(data)

    def parse(self, data: bytes) -> list[Passage]:
        """Parse a file into passages, in this process."""
        return split(self.sections(data))


_FORMATS = (
    FileFormat("text", "text", (".txt", ".text", ".rst"), is_plain=True),
    FileFormat("Markdown", "markdown", (".md", ".markdown"), is_plain=True),
    FileFormat("HTML", "html", (".html", ".htm")),
    FileFormat("PDF", "pdf", (".pdf",)),
    FileFormat("Word", "word", (".docx",)),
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
