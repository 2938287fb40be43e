"""The prices that a process goes by."""

import asyncio
import logging
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from treadle import loops
from treadle.pricing import library
from treadle.pricing.price_file import PriceFile, key_of, read_price_file
from treadle.pricing.request import Request
from treadle.state.model import Model
from treadle.state.money import DOLLARS
from treadle.state.turn import Usage

log = logging.getLogger("treadle.pricing")


class Prices:
    """Prices requests in one currency: by the operator's file, or else by the library."""

    def __init__(self, path: Path | None = None) -> None:
        self._file = PriceFile()
        if path:
            self._file = read_price_file(path)
        self.currency = self._file.currency

    async def load(self) -> None:
        """Load the library in a thread, so that the first request's price does not block the event loop."""
        if not library.is_loaded():
            await asyncio.wrap_future(loops.in_thread(library.load))

    def cost(self, request: Request) -> Decimal | None:
        """Return what the request costs, or None if that is unknown. It never raises, since the reply is paid for."""
        try:
            return self._cost(request)
        except Exception as error:
            log.warning("A request to %s could not be priced: %s", request.model, error)
            return None

    def knows(self, model: Model) -> bool:
        """Return whether a request to this model would have a price now."""
        return self.cost(Request(model, datetime.now(UTC), Usage(1, 1))) is not None

    def is_in_file(self, model: Model) -> bool:
        """Return whether the operator's file names this model."""
        return key_of(str(model)) in self._file.models | self._file.same_as

    def _cost(self, request: Request) -> Decimal | None:
        model = request.model
        other = self._file.same_as.get(key_of(str(model)))
        if other:
            model = Model(*key_of(other).split(":", 1))
        rates = self._file.models.get(key_of(str(model)))
        if rates:
            return rates.rate_for(request).cost(request)
        dollars = library.cost(request, model)
        if dollars is None or self.currency == DOLLARS:
            return dollars
        if self._file.per_dollar:
            return dollars * self._file.per_dollar
        return None
