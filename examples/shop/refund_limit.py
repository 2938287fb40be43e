"""The refund above which a supervisor decides, in place of the customer."""

import os
from decimal import Decimal
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from treadle.errors import ConfigurationError

SUPERVISOR = "refunds:approve"
"""The permission whose holders decide."""


def read_refund_limit() -> Decimal | None:
    """Return the amount in SHOP_REFUND_LIMIT, or None if there is no limit."""
    text = os.environ.get("SHOP_REFUND_LIMIT", "").strip()
    if not text:
        return None
    try:
        return TypeAdapter[Decimal](Annotated[Decimal, Field(ge=0)]).validate_python(text)
    except ValidationError:
        raise ConfigurationError(f"SHOP_REFUND_LIMIT must be an amount such as 40 or 99.50, not {text!r}.") from None
