"""What the shop keeps. Every amount is a Decimal, in the shop's one currency."""

import re
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

Price = Annotated[Decimal, Field(ge=0, max_digits=12, decimal_places=2)]
# One line, so that a value cannot pose as another sentence of what a person is asked to approve.
OptionalText = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Text = Annotated[OptionalText, StringConstraints(min_length=1)]
Status = Literal[
    "pending",
    "pending (item modified)",
    "processed",
    "delivered",
    "cancelled",
    "return requested",
    "exchange requested",
]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Address(Record):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    address1: Text = Field(description="Street and number")
    address2: OptionalText = Field(default="", description="Flat, suite or floor")
    city: Text
    state: OptionalText = Field(default="", description="State or province")
    country: Text
    zip: Text = Field(description="Postal code")

    @model_validator(mode="after")
    def _zip_fits_country(self) -> Self:
        country = self.country.casefold()
        if country in ("us", "usa", "united states", "美国") and not re.fullmatch(r"[0-9]{5}(-[0-9]{4})?", self.zip):
            raise ValueError("a zip in the USA has 5 digits")
        if country in ("cn", "china", "中国") and not re.fullmatch(r"[0-9]{6}", self.zip):
            raise ValueError("a zip in China has 6 digits")
        return self

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.address1, self.address2, self.city, self.state, self.zip, self.country)))


class Variant(Record):
    item_id: Text
    product_id: Text
    name: Text
    options: dict[Text, Text] = {}
    price: Price

    def __str__(self) -> str:
        options = ", ".join(f"{name}: {value}" for name, value in self.options.items())
        return f"{self.name} ({options})" if options else self.name


class Item(Variant):
    """A variant in the catalogue."""

    category: OptionalText = ""
    available: bool = True


class Line(Variant):
    """One unit in an order, at the price that was paid."""

    returned: bool = False
    exchanged_for: str | None = None

    @classmethod
    def of(cls, item: Item) -> Self:
        return cls.model_validate(item.model_dump())


class PaymentMethod(Record):
    method_id: Text
    kind: Literal["gift_card", "credit_card", "paypal"]
    label: OptionalText = ""
    balance: Decimal | None = None
    held: Decimal = Decimal(0)
    """The part of a gift card's balance that is promised to exchanges on their way."""


class Payment(Record):
    method_id: str
    amount: Decimal
    """Positive for a charge, and negative for a refund."""


class Order(Record):
    order_id: Text
    status: Status
    address: Address
    paid_with: str
    lines: list[Line]
    payments: list[Payment]
    tracking: list[str] = []
    cancel_reason: str | None = None
    settle_with: str | None = None
    due: Decimal | None = None

    @property
    def total(self) -> Decimal:
        return sum((line.price for line in self.lines), Decimal(0))


class Customer(Record):
    user_id: Text
    name: Text
    email: Text
    address: Address
    tags: list[str] = []
    methods: list[PaymentMethod] = []
