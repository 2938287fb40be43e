"""The HTTP service. This is the only layer that knows HTTP statuses."""

from treadle.server.app import create_app

__all__ = ["create_app"]
