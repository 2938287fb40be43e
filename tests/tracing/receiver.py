"""An OTLP/HTTP collector on loopback, which decodes the protobuf that it is sent."""

import contextlib
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status


@dataclass
class Span:
    name: str
    trace_id: str
    id: str
    parent_id: str
    attributes: dict
    has_failed: bool
    error_text: str
    service: str
    trace_state: str
    started: int


def decode(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [decode(each) for each in value.array_value.values]
    return getattr(value, kind)


def as_dict(attributes):
    return {each.key: decode(each.value) for each in attributes}


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans = []
        self.requests = []
        self.status = 200

    def take(self, path, headers, body):
        self.requests.append((path, headers, body))
        for of_resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = as_dict(of_resource.resource.attributes)["service.name"]
            for span in (span for of_scope in of_resource.scope_spans for span in of_scope.spans):
                ids = (span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
                has_failed = span.status.code == Status.STATUS_CODE_ERROR
                rest = (span.status.message, service, span.trace_state, span.start_time_unix_nano)
                self.spans.append(Span(span.name, *ids, as_dict(span.attributes), has_failed, *rest))

    @property
    def all_bytes(self):
        return b"".join(body for _, _, body in self.requests)

    def named(self, name):
        return sorted((span for span in self.spans if span.name == name), key=lambda span: span.started)

    def outline(self, parent_id, depth=0):
        """Return the lines of the tree under a span, each with a name and any approval and outcome."""
        lines = []
        for span in sorted((span for span in self.spans if span.parent_id == parent_id), key=lambda span: span.started):
            marks = [span.attributes.get(f"treadle.{name}") for name in ("approval", "outcome", "run.status")]
            lines.append("  " * depth + " ".join([span.name, *filter(None, marks)]))
            lines += self.outline(span.id, depth + 1)
        return lines


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.take(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
