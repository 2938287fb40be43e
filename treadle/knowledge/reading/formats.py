"""The file formats that can be read, and the module that parses each."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import PurePath

from treadle.errors import ConfigurationError, InvalidInputError
from treadle.knowledge.reading.passages import Passage, split


@dataclass(frozen=True)
class FileFormat:
    """A file format. `module` names the module in this package whose `sections` function parses it."""

    label: str
    module: str
    suffixes: tuple[str, ...]
    needs: tuple[str, ...] = ()
    """Packages from the `documents` extra."""

    def parse(self, data: bytes) -> list[Passage]:
        """Parse a file into passages, in this process."""
        parser = import_module(f"{__package__}.{self.module}")
        return split(parser.sections(data))


_FORMATS = (
    FileFormat("text", "text", (".txt", ".text", ".rst")),
    FileFormat("Markdown", "markdown", (".md", ".markdown")),
    FileFormat("HTML", "html", (".html", ".htm"), needs=("selectolax",)),
    FileFormat("PDF", "pdf", (".pdf",), needs=("pypdfium2",)),
    FileFormat("Word", "word", (".docx",), needs=("mammoth", "selectolax")),
)
BY_SUFFIX = {suffix: known for known in _FORMATS for suffix in known.suffixes}


def format_of(name: str) -> FileFormat:
    """Return the format for a file's name. Raise an error if there is none, or if its packages are not installed."""
    found = BY_SUFFIX.get(PurePath(name).suffix.lower())
    if found is None:
        raise InvalidInputError(f"This type of file cannot be read. Save it as one of: {', '.join(BY_SUFFIX)}.")
    if not all(map(find_spec, found.needs)):
        raise ConfigurationError(f"Reading {found.label} needs an extra: pip install 'treadle[documents]'")
    return found
