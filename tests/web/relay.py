"""A TCP relay on loopback, whose connections a test can cut or freeze."""

import contextlib
import select
import socket
import socketserver
import threading


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        if relay.down:
            return
        relay.clients.append(self.request)
        with contextlib.suppress(OSError), socket.create_connection(relay.target) as server:
            other = {self.request: server, server: self.request}
            while True:
                for source in select.select(list(other), [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    if relay.frozen:
                        relay.dropped += data
                    else:
                        other[source].sendall(data)


class Relay(socketserver.ThreadingTCPServer):
    request_queue_size = 64

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.clients, self.down = ("127.0.0.1", int(url.rpartition(":")[2])), [], False
        self.frozen = False  # While it is set, connections stay open and their traffic is dropped.
        self.dropped = b""
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def cut(self):
        """Break every connection, and refuse new ones until `down` is cleared."""
        self.down = True
        for client in self.clients:
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.cut()
        self.server_close()
