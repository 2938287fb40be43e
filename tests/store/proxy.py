"""A proxy on loopback in front of the tests' PostgreSQL, which can freeze, or lose the answer to one statement."""

import contextlib
import select
import socket
import socketserver
import threading
import time

from psycopg.conninfo import conninfo_to_dict


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as server:
            server.connect(self.server.target)
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._forward(self.request, server)

    def _forward(self, client, server):
        proxy = self.server
        generation = proxy.generation
        other = {client: server, server: client}
        is_losing = False
        while True:
            for source in select.select(list(other), [], [])[0]:
                data = source.recv(65536)
                is_caught = bool(proxy.freeze_at) and proxy.freeze_at in data
                if is_caught:
                    proxy.freeze_at = None
                if is_caught or proxy.is_frozen or generation != proxy.generation:
                    proxy.released.wait()
                if not data:
                    return
                if source is client and proxy.lose_answer_to and proxy.lose_answer_to in data:
                    proxy.lose_answer_to = None
                    is_losing = True
                if source is server and is_losing and data.endswith(b"Z\0\0\0\5I") and b"C\0\0\0" in data:
                    return  # The statement is complete and committed.
                other[source].sendall(data)
                if source is server and len(data) > 8000:
                    time.sleep(proxy.pause_in_large_answers)


class Proxy(socketserver.ThreadingTCPServer):
    """`freeze_at` and `lose_answer_to` take some bytes of a statement, and act once."""

    request_queue_size = 64
    daemon_threads = True

    def __init__(self, database):
        super().__init__(("127.0.0.1", 0), _Handler)
        parts = conninfo_to_dict(database)
        self.target = f"{parts['host']}/.s.PGSQL.{parts.get('port', 5432)}"
        self.user, self.dbname, self.port = parts["user"], parts["dbname"], self.server_address[1]
        self.url = f"postgresql://{self.user}@127.0.0.1:{self.port}/{self.dbname}"
        self.is_frozen = False
        self.generation = 0
        self.freeze_at = None
        self.lose_answer_to = None
        self.pause_in_large_answers = 0
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def freeze(self):
        """Keep every connection open, and forward nothing, not even a close."""
        self.is_frozen = True

    def thaw(self):
        """Forward new connections. The old ones stay frozen until `released` is set."""
        self.generation += 1
        self.is_frozen = False

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
