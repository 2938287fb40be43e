"""Where webhooks may go, and the keys that sign them. No error here shows a secret, or more of a URL than its host."""

import base64
import hmac
import re
from dataclasses import dataclass, field
from typing import Self

from treadle.errors import ConfigurationError, InvalidInputError
from treadle.settings import ServiceSettings

MAX_URL_CHARS = 2000

_SECRET_PREFIX = "whsec_"
_MIN_KEY_BYTES = 24
_DEFAULT_PORTS = {"http": 80, "https": 443}
# This is far stricter than a URL parser, so that no client can read another host from a URL than the one checked here.
_URL = re.compile(
    r"(?P<scheme>https?)://(?P<name>[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?"
    r"(?P<rest>[/?#][^\x00-\x20\x7f\\]*)?",
    re.ASCII | re.IGNORECASE,
)
_USERINFO = re.compile(r"(?<=://)[^/?#@\s\\]*@")


@dataclass(frozen=True)
class Origin:
    """The part of a URL that says which server it is."""

    scheme: str
    name: str
    port: int

    @classmethod
    def of(cls, url: str) -> Self | None:
        """Return the origin of a plain HTTP URL, or None if this is anything else."""
        match = _URL.fullmatch(url)
        if match is None:
            return None
        scheme = match["scheme"].lower()
        port = int(match["port"] or _DEFAULT_PORTS[scheme])
        if not 0 < port < 2**16:
            return None
        return cls(scheme, match["name"].lower(), port)

    @property
    def host(self) -> str:
        """The name, with the port unless that is the usual one. It is all of a URL that is ever shown."""
        if self.port == _DEFAULT_PORTS[self.scheme]:
            return self.name
        return f"{self.name}:{self.port}"


@dataclass(frozen=True)
class Target:
    """A URL that may be posted to."""

    url: str = field(repr=False)
    host: str
    keys: list[bytes] = field(repr=False)
    """There are several while a secret is being replaced."""


@dataclass(frozen=True)
class _ListedHost:
    """An entry of TREADLE_WEBHOOK_HOSTS."""

    origin: Origin
    means_subdomains: bool

    def allows(self, origin: Origin) -> bool:
        if (origin.scheme, origin.port) != (self.origin.scheme, self.origin.port):
            return False
        if self.means_subdomains:
            return origin.name.endswith(f".{self.origin.name}")
        return origin.name == self.origin.name


class Targets:
    """The webhook settings, checked."""

    def __init__(self, settings: ServiceSettings) -> None:
        entries = [entry.strip() for entry in settings.webhook_hosts.split(",")]
        self._listed = [_read_listed_host(number, entry) for number, entry in enumerate(entries, 1) if entry]
        self._keys: list[bytes] = []
        if settings.webhook_secret:
            self._keys = [_read_key(secret) for secret in settings.webhook_secret.get_secret_value().split()]
        self.operator: Target | None = None
        """Where the operator's events go, if this process knows."""
        if settings.webhook_url:
            self.operator = self._read_operator_url(settings.webhook_url.get_secret_value().strip())
        if (self.operator or self._listed) and not self._keys:
            raise ConfigurationError(
                "Webhooks are signed, so set TREADLE_WEBHOOK_SECRET too. `treadle webhooks secret` makes one."
            )

    @property
    def allows_run_webhooks(self) -> bool:
        return bool(self._listed)

    def for_run(self, url: str) -> Target:
        """Return the target of a run's `webhook`, or raise if the operator has not listed its host.

        Its keys are its host's own, so what it is sent cannot pass for the operator's event, or for another host's.
        """
        if not self._listed:
            raise InvalidInputError("webhook is not supported until the operator lists hosts in TREADLE_WEBHOOK_HOSTS.")
        if len(url) > MAX_URL_CHARS:
            raise InvalidInputError(f"webhook may have at most {MAX_URL_CHARS:,} characters.")
        origin = Origin.of(url)
        if origin is None:
            raise InvalidInputError(
                "webhook must be a whole http or https URL, with a host in ASCII, and with no user name or password."
            )
        if not any(listed.allows(origin) for listed in self._listed):
            raise InvalidInputError(
                f"webhook may not go to {origin.scheme}://{origin.host[:300]}, "
                "which the operator has not listed in TREADLE_WEBHOOK_HOSTS."
            )
        label = f"treadle run webhook {origin.host}".encode()
        return Target(url, origin.host, [hmac.digest(key, label, "sha256") for key in self._keys])

    def _read_operator_url(self, url: str) -> Target:
        origin = Origin.of(_USERINFO.sub("", url, count=1))
        if origin is None:
            raise ConfigurationError("TREADLE_WEBHOOK_URL must be a whole http or https URL, with a host in ASCII.")
        return Target(url, origin.host, self._keys)


def as_secret(key: bytes) -> str:
    """Write a key as the Standard Webhooks libraries read it."""
    return _SECRET_PREFIX + base64.b64encode(key).decode()


def _read_key(secret: str) -> bytes:
    encoded = secret.removeprefix(_SECRET_PREFIX).rstrip("=")
    padding = "=" * (-len(encoded) % 4)
    try:
        key = base64.b64decode(encoded + padding, validate=True)
    except ValueError:
        key = b""
    if len(key) < _MIN_KEY_BYTES:
        raise ConfigurationError(
            f"TREADLE_WEBHOOK_SECRET must be {_SECRET_PREFIX} and at least {_MIN_KEY_BYTES} bytes in base64. "
            "`treadle webhooks secret` makes one."
        )
    return key


def _read_listed_host(number: int, entry: str) -> _ListedHost:
    scheme, _, host = entry.removesuffix("/").rpartition("://")
    means_subdomains = host.startswith("*.")
    origin = Origin.of(f"{scheme or 'https'}://{host.removeprefix('*.')}")
    has_path = any(mark in host for mark in "/?#")
    if origin is None or has_path or (means_subdomains and _is_address(origin.name)):
        raise ConfigurationError(
            f"Entry {number} of TREADLE_WEBHOOK_HOSTS is not a host. "
            "Write one as hooks.example.com, *.example.com or http://backend:8080, with no path."
        )
    return _ListedHost(origin, means_subdomains)


def _is_address(name: str) -> bool:
    last_label = name.rpartition(".")[2]
    return not last_label[0].isalpha()
