"""The network between one server and PostgreSQL: a relay on loopback that can freeze, or lose what it is sent."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Literal

Direction = Literal["queries", "replies"]

# How long PostgreSQL keeps a connection whose other end has gone silent, as if its keepalives had then run out.
_ABANDONED_SECONDS = 30


class Relay:
    """Forwards connections from a port on loopback to PostgreSQL's socket."""

    def __init__(self, socket_path: str) -> None:
        self.socket_path = socket_path
        self.port = 0
        self.links: set[_Link] = set()
        self.is_frozen = False
        self.dropped: Direction | None = None

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        listener = await asyncio.get_running_loop().create_server(lambda: _Link(self).client, "127.0.0.1", 0)
        self.port = listener.sockets[0].getsockname()[1]
        try:
            yield
        finally:
            listener.close()
            for link in list(self.links):
                link.reset()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Accept connections and acknowledge packets, but forward nothing until the block ends."""
        self.is_frozen = True
        try:
            yield
        finally:
            self.is_frozen = False
            for link in list(self.links):
                link.forward()

    def abandon_connections(self) -> None:
        """Never forward on the open connections again, and never tell the server. New connections work."""
        for link in self.links:
            link.abandon()

    @contextlib.contextmanager
    def dropping(self, direction: Direction) -> Iterator[None]:
        """Lose all that is sent one way. When the block ends, each connection that lost something is reset."""
        self.dropped = direction
        try:
            yield
        finally:
            self.dropped = None
            for link in list(self.links):
                if link.has_lost_data:
                    link.reset()


class _End(asyncio.Protocol):
    """One of a link's two sockets, with what it has received and the link has yet to forward."""

    def __init__(self, link: "_Link", direction: Direction) -> None:
        self._link = link
        self.direction = direction
        self.transport: asyncio.Transport | None = None
        self.received: list[bytes] = []
        self.is_closed = False

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self._link.forward()

    def data_received(self, data: bytes) -> None:
        self.received.append(data)
        self._link.forward()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_closed = True
        self._link.forward()

    def abort(self) -> None:
        if self.transport and not self.is_closed:
            self.transport.abort()


class _Link:
    """One connection of a server, and the connection to PostgreSQL that stands for it."""

    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self.client = _End(self, "queries")
        self._postgres = _End(self, "replies")
        self.has_lost_data = False
        self._is_abandoned = False
        self._connecting = asyncio.ensure_future(self._connect())
        relay.links.add(self)

    async def _connect(self) -> None:
        try:
            await asyncio.get_running_loop().create_unix_connection(lambda: self._postgres, self._relay.socket_path)
        except OSError:
            self._postgres.connection_lost(None)

    def forward(self) -> None:
        """Pass on what either end has received, and its closing, as far as the relay's faults allow."""
        if self.client.is_closed and self._postgres.is_closed:
            self._relay.links.discard(self)
        elif not (self._relay.is_frozen or self._is_abandoned):
            self._pass_on(self.client, self._postgres)
            self._pass_on(self._postgres, self.client)

    def _pass_on(self, source: _End, target: _End) -> None:
        if not (source.received or source.is_closed):
            return
        if source.direction == self._relay.dropped:
            source.received.clear()
            self.has_lost_data = True
        elif target.transport and not target.transport.is_closing():
            target.transport.write(b"".join(source.received))
            source.received.clear()
            if source.is_closed:
                target.transport.close()

    def abandon(self) -> None:
        self._is_abandoned = True
        asyncio.get_running_loop().call_later(_ABANDONED_SECONDS, self._postgres.abort)

    def reset(self) -> None:
        self.client.abort()
        self._postgres.abort()
