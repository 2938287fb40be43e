"""What a failed delivery reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Failure:
    """Why a message did not arrive."""

    reason: str
    """It is in Treadle's own words, since a library's or the receiver's may repeat the URL."""
    is_final: bool = False
    retry_after_seconds: float = 0
