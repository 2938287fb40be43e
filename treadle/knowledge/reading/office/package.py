"""Opening an Office file, and following the links between its parts."""

import posixpath
from dataclasses import dataclass
from functools import cache, cached_property
from io import BytesIO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring
from zipfile import BadZipFile, ZipFile

from treadle.errors import UnreadableFileError
from treadle.knowledge import limits


@dataclass
class XmlPart:
    """One part of the archive.

    Its tags and attributes are without their namespaces, which differ between the standard's strict and usual forms.
    Only an attribute that names a link keeps a prefix, as `r:id`.
    """

    archive: ZipFile
    path: str

    @cached_property
    def root(self) -> Element:
        root = fromstring(self.archive.read(self.path))
        for element in root.iter():
            element.tag = _local_name(element.tag)
            if element.attrib:
                element.attrib = {_local_name(name): value for name, value in element.attrib.items()}
        return root

    def linked(self, link_id: str | None) -> "XmlPart | None":
        """Return the part that one of this part's links leads to, or None if it has no such link."""
        _, part = self._links.get(link_id or "", ("", None))
        return part

    def related(self, kind: str) -> "XmlPart | None":
        """Return the first part that this one links to as its "styles", "theme" or the like."""
        return next((part for found, part in self._links.values() if found == kind), None)

    def root_of(self, kind: str) -> Element:
        """Return the root of a related part, or an empty element if there is none."""
        part = self.related(kind)
        return part.root if part else Element("")

    @cached_property
    def _links(self) -> dict[str, tuple[str, "XmlPart"]]:
        folder, name = posixpath.split(self.path)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        paths = {path.lower(): path for path in self.archive.namelist()}
        if listing.lower() not in paths:
            return {}
        links = {}
        for link in XmlPart(self.archive, paths[listing.lower()]).root:
            if link.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target", ""))))[1:]
                kind = link.get("Type", "").rpartition("/")[2]
                links[link.get("Id", "")] = (kind, XmlPart(self.archive, paths.get(target.lower(), target)))
        return links


def open_main_part(data: bytes, suffix: str, root_tag: str) -> XmlPart:
    """Return the document, workbook or presentation."""
    try:
        archive = ZipFile(BytesIO(data))
    except BadZipFile:
        message = f"It is damaged, has a password, or is an old {suffix[:-1]}. Save it as {suffix}."
        raise UnreadableFileError(message, "damaged") from None
    # ZipFile yields no more of a member than it declares, so a false size gains nothing.
    if sum(member.file_size for member in archive.infolist()) > limits.UNPACKED_BYTES:
        raise UnreadableFileError(f"It unpacks to more than {limits.UNPACKED_BYTES // 10**6} MB. Split it.", "size")
    main = XmlPart(archive, "").related("officeDocument")
    if main is None or main.root.tag != root_tag:
        raise UnreadableFileError(f"It is damaged, or is not a {suffix} file.", "damaged")
    return main


def attribute(parent: Element | None, path: str, name: str = "val") -> str | None:
    """Return an attribute of the first element at the path."""
    element = None if parent is None else parent.find(path)
    return None if element is None else element.get(name)


def is_true(value: str | None) -> bool:
    return value in ("1", "true", "on")


def is_on(switch: Element | None) -> bool:
    """Whether a switch such as <strike/> is there, and is not turned off by its value."""
    return switch is not None and is_true(switch.get("val", "1"))


@cache
def _local_name(name: str) -> str:
    namespace, _, local = name.rpartition("}")
    if namespace.endswith("/relationships") and local.islower():
        return f"r:{local}"
    return local
