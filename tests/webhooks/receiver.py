"""A receiver of webhooks on loopback, which keeps all that it is sent."""

import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.helpers import eventually

SECRET = "whsec_" + "dGVzdHMgc2lnbiB3aXRoIHRoaXMsIGFuZCBubyBvbmUgZWxzZQ=="


@dataclass
class Message:
    path: str
    headers: dict
    body: bytes

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def json(self):
        return json.loads(self.body)

    def verified(self, secret=SECRET):
        return Webhook(secret).verify(self.body, self.headers)


class Receiver(ThreadingHTTPServer):
    """It answers with `status`, `headers` and `body`. A path that begins with /held waits until `released` is set."""

    request_queue_size = 100

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.status = 204
        self.headers = {}
        self.body = b""
        self.messages = []
        self.released = threading.Event()

    def at(self, path):
        return [message for message in self.messages if message.path == path]

    def events(self, kind):
        """Return the data of the operator's events of one type, once the library has verified them."""
        return [message.verified()["data"] for message in self.messages if message.json.get("type") == kind]

    def wait_for(self, kind, count=1):
        eventually(lambda: len(self.events(kind)) >= count)
        return self.events(kind)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, headers = self.server.status, self.server.headers
        self.server.messages.append(Message(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        if self.path.startswith("/held"):
            self.server.released.wait(60)
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(self.server.body)
            while self.path == "/endless":
                self.wfile.write(b"x" * 65536)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.released.set()
            receiver.shutdown()
