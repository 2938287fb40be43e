"""One signed POST, as Standard Webhooks has it. It follows no redirect, and reads no more than the reply's headers."""

import asyncio
import io
import socket
import urllib.request
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from urllib.parse import urlsplit

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from standardwebhooks import Webhook

from treadle import loops
from treadle.runs.webhooks.failure import Failure
from treadle.runs.webhooks.targets import Target

SECONDS = 15.0


class _OwnThreadResolver(AbstractResolver):
    """Looks each name up in a thread of its own. In the loop's few threads, slow names would hold up the model's."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        look_up = partial(socket.getaddrinfo, host, port, family, socket.SOCK_STREAM)
        found = await asyncio.wrap_future(loops.in_thread(look_up))
        return [
            ResolveResult(hostname=host, host=str(address[0]), port=port, family=kind, proto=protocol, flags=0)
            for kind, _, protocol, _, address in found
        ]

    async def close(self) -> None:
        """It holds nothing."""


async def post(target: Target, message_id: str, body: bytes) -> Failure | None:
    """Send a message, and return None if the receiver has accepted it."""
    try:
        async with asyncio.timeout(SECONDS):
            return await _post(target, message_id, body)
    except TimeoutError:
        return Failure(f"It did not answer within {SECONDS:g} s.")
    except aiohttp.ClientSSLError:
        return Failure("Its TLS certificate or handshake was not accepted.")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return Failure(f"It could not be reached ({type(error).__name__}).")


async def _post(target: Target, message_id: str, body: bytes) -> Failure | None:
    # Each message has a session of its own, so that no cookie or connection passes from one user's to another's.
    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(resolver=_OwnThreadResolver())) as session,
        session.post(
            target.url,
            data=io.BytesIO(body),  # The client warns of large bytes.
            headers=_signed_headers(target, message_id, body),
            allow_redirects=False,
            proxy=_proxy_for(target),
        ) as response,
    ):
        return _failure_of(response.status, response.headers.get("Retry-After", ""))


def _signed_headers(target: Target, message_id: str, body: bytes) -> dict[str, str]:
    now = datetime.now(UTC).replace(microsecond=0)
    signatures = [Webhook(key).sign(message_id, now, body.decode()) for key in target.keys]
    return {
        "content-type": "application/json",
        "user-agent": "Treadle",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signatures),
    }


def _proxy_for(target: Target) -> str | None:
    """Return the environment's proxy. The client's own `trust_env` would also send the passwords in `.netrc`."""
    proxy = urllib.request.getproxies().get(urlsplit(target.url).scheme)
    if proxy is None or urllib.request.proxy_bypass(target.host):
        return None
    return proxy


def _failure_of(status: int, retry_after: str) -> Failure | None:
    if 200 <= status < 300:
        return None
    if 300 <= status < 400:
        return Failure(f"It answered HTTP {status}, and redirects are not followed.")
    seconds = 0.0
    if retry_after.isdecimal():
        seconds = float(retry_after)
    return Failure(f"It answered HTTP {status}.", is_final=status == HTTPStatus.GONE, retry_after_seconds=seconds)
