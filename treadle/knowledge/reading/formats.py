"""Which files can be read, and by what."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import PurePath

from treadle.errors import ConfigurationError, InvalidInputError
from treadle.knowledge.reading.passages import Passage, split


@dataclass(frozen=True)
class Format:
    label: str
    module: str
    suffixes: tuple[str, ...]
    needs: tuple[str, ...] = ()
    """Packages from the `documents` extra."""

    def parse(self, data: bytes) -> list[Passage]:
        return split(import_module(f"{__package__}.{self.module}").sections(data))


_FORMATS = (
    Format("text", "text", (".txt", ".text", ".rst")),
    Format("Markdown", "markdown", (".md", ".markdown")),
    Format("HTML", "html", (".html", ".htm"), needs=("selectolax",)),
    Format("PDF", "pdf", (".pdf",), needs=("pypdfium2",)),
    Format("Word", "word", (".docx",), needs=("mammoth", "selectolax")),
)
BY_SUFFIX = {suffix: known for known in _FORMATS for suffix in known.suffixes}


def format_of(name: str) -> Format:
    found = BY_SUFFIX.get(PurePath(name).suffix.lower())
    if found is None:
        raise InvalidInputError(f"This type of file cannot be read. Save it as one of: {', '.join(BY_SUFFIX)}.")
    if not all(map(find_spec, found.needs)):
        raise ConfigurationError(f"Reading {found.label} needs an extra: pip install 'treadle[documents]'")
    return found
