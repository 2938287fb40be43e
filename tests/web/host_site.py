"""An operator's site on loopback, with a strict policy of its own, which embeds the bubble and signs tokens."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt

SECRET = "a secret that the site and the chat share, for tests to sign with"

_HEAD = '<meta name="viewport" content="width=device-width"><title>Shop</title>'


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        if self.path != "/token":
            script = f'<script src="{site.chat_url}/bubble.js" data-token-url="/token" async></script>'
            self._answer(200, f'<!doctype html><html lang="{site.language}">{_HEAD}<h1>Shop</h1>{script}')
        elif site.user:
            site.tokens_given += 1
            claims = {"sub": site.user, "exp": time.time() + 600, "permissions": ["refunds"], "n": site.tokens_given}
            self._answer(200, jwt.encode(claims, SECRET))
        else:
            self._answer(401, "")

    def _answer(self, status, text):
        chat = self.server.chat_url
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Security-Policy", f"default-src 'self'; script-src {chat}; frame-src {chat}")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class HostSite(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.chat_url, self.user, self.language, self.tokens_given = "", None, "en", 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
