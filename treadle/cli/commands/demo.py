"""`treadle demo`."""

from treadle.cli.options import TimezoneOption, timezone_or_default


def demo(timezone: TimezoneOption = None) -> None:
    """Play a scripted tour, which needs no API key."""
    from treadle.cli.chat import tour

    tour.play(timezone_or_default(timezone))
