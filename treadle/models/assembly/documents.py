"""Turning a response's bytes into its JSON documents.

A library's reader of server-sent events gives one event at a time. This gives all that a read holds, so that they
can be joined, and it takes what servers send in place of events: bare lines of JSON, or one whole document.
"""

import json
from typing import Any

from treadle.models.failures import StreamError

Document = dict[str, Any]

_MAX_DOCUMENT_BYTES = 16_000_000
_MAX_DOCUMENT_LINES = 100_000
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_OTHER_FIELDS = (b":", b"id:", b"retry:")
_BROKEN = "its reply broke off, or was not JSON"
_parse = json.JSONDecoder(strict=False).decode


class DocumentDecoder:
    """Decodes a response, however its bytes are divided."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._after_carriage_return = False
        self._lines: list[bytes] = []
        self._size = 0
        self._in_event = False
        self._is_error_event = False
        self.has_events = False
        """Whether the response is a stream of server-sent events."""
        self.saw_end_marker = False
        """Whether `[DONE]` has arrived. Whatever follows it is ignored."""
        self.saw_bad_bytes = False
        """Whether a document had bytes that are not UTF-8. They are given as U+FFFD."""

    def feed(self, data: bytes) -> list[Document]:
        """Return the documents that these bytes complete."""
        if not data:
            return []
        if self._after_carriage_return:
            data = data.removeprefix(b"\n")
        self._after_carriage_return = data.endswith(b"\r")

        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        lines = []
        if end:
            lines = (bytes(self._rest) + data[:end]).splitlines()
            self._rest.clear()
        self._rest += data[end:]
        documents = self._read_lines(lines)
        if len(self._rest) + self._size > _MAX_DOCUMENT_BYTES or len(self._lines) > _MAX_DOCUMENT_LINES:
            raise StreamError(f"one piece of its reply is over {_MAX_DOCUMENT_BYTES // 1_000_000} MB")
        return documents

    def close(self) -> list[Document]:
        """Return the last document, which may lack its line break. Raise if the response ends inside one."""
        documents = self._read_lines([bytes(self._rest)])
        if not self.saw_end_marker:
            documents += self._end_document()
        return documents

    def _read_lines(self, lines: list[bytes]) -> list[Document]:
        documents: list[Document] = []
        for line in lines:
            if self.saw_end_marker:
                break
            documents += self._read_line(line.removeprefix(_BYTE_ORDER_MARK).strip())
        return documents

    def _read_line(self, line: bytes) -> list[Document]:
        if line.startswith(b"data:"):
            self._in_event = True
            self.has_events = True
            return self._read_data(line[5:].lstrip())
        if not line:
            return self._end_event()
        if line.startswith(b"event:"):
            self._is_error_event = line[6:].strip() == b"error"
            return []
        if line.startswith(_OTHER_FIELDS):
            return []
        return self._read_data(line)

    def _read_data(self, data: bytes) -> list[Document]:
        if self._lines:
            self._keep(data)
            return []
        if self._is_error_event and not data.startswith(b"{"):
            return [{"error": data.decode(errors="replace") or "it sent an error event"}]
        if data.startswith(b"[DONE]"):
            self.saw_end_marker = True
            return []
        if not data.startswith(b"{"):
            if self.has_events and data.endswith((b"}", b"}]")):
                raise StreamError(_BROKEN)  # It is a document that has lost its beginning.
            return []  # It is a keep-alive.
        try:
            return [self._to_document(data)]
        except (ValueError, RecursionError):
            self._keep(data)  # The document may go on in the next line.
            return []

    def _keep(self, data: bytes) -> None:
        self._lines.append(data)
        self._size += len(data)

    def _end_event(self) -> list[Document]:
        documents = []
        if self._in_event:
            documents = self._end_document()
        self._in_event = False
        self._is_error_event = False
        return documents

    def _end_document(self) -> list[Document]:
        """Parse the lines that were kept. A broken document is never skipped, since it may hold a call's digits."""
        if not self._lines:
            return []
        data = b"\n".join(self._lines)
        self._lines.clear()
        self._size = 0
        try:
            return [self._to_document(data)]
        except (ValueError, RecursionError):
            raise StreamError(_BROKEN) from None

    def _to_document(self, data: bytes) -> Document:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            self.saw_bad_bytes = True
            text = data.decode(errors="replace")
        document: Document = _parse(text)
        if self._is_error_event and not document.get("error"):
            return {"error": document or "it sent an error event"}
        return document
