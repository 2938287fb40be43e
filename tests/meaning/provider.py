"""OpenAI's embeddings API on loopback, with a model that knows a few subjects in two languages."""

import contextlib
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SUBJECTS = [
    ("refund", "money back", "退款"),
    ("parcel", "shipping", "快递"),
    ("peanut", "allergy", "过敏"),
    ("kitten", "pet", "猫"),
]
READ_CHARS = 500
DIMENSIONS = {"small": 64, "large": 96}


def vector_of(text, model="small"):
    """A text is near those of its subject, and otherwise near nothing. Like a real model, this reads only a prefix."""
    text = text[:READ_CHARS].lower()
    noise = random.Random(text)
    subjects = [8.0 * any(word in text for word in words) for words in SUBJECTS]
    rest = [0.0] * (DIMENSIONS[model] - len(subjects))
    rest[noise.randrange(len(rest))] = 1 + noise.random()
    return subjects + rest


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.texts = []
        self.before_answer = lambda texts: None
        """It may wait, change the database, or return a status to fail with."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        texts = asked["input"]
        status = self.server.before_answer(texts) or 200
        answer = {"error": {"message": f"Cannot embed {texts}"}}
        if status == 200:
            self.server.texts += texts
            answer = {"data": [{"embedding": vector_of(text, asked["model"])} for text in texts]}
        body = json.dumps(answer).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with Provider() as provider:
        thread = threading.Thread(target=provider.serve_forever, args=[0.01])
        thread.start()
        try:
            yield provider
        finally:
            provider.shutdown()
            thread.join()
