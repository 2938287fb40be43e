"""A request, and the change that it would make. The preview shows a change; the tool applies one."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from examples.shop import records
from examples.shop.account import Account
from examples.shop.models import Address, Order, Payment


class Sentence(NamedTuple):
    """A person reads these with no model in between to translate, so each is written in both languages."""

    english: str
    chinese: str


@dataclass(frozen=True)
class Change:
    sentences: Sequence[Sentence]
    order: Order | None = None
    payments: Sequence[Payment] = ()
    default_address: Address | None = None
    email: bool = False

    @property
    def english(self) -> str:
        return "\n".join(sentence.english for sentence in self.sentences)

    @property
    def refund(self) -> Decimal:
        """What it gives back, now or when the items arrive. A charge to another method does not offset that."""
        amounts = [payment.amount for payment in self.payments]
        if self.order and self.order.due:
            amounts.append(self.order.due)
        return sum((-amount for amount in amounts if amount < 0), Decimal(0))

    def __str__(self) -> str:
        return "\n".join([self.english, "", *(sentence.chinese for sentence in self.sentences)])

    def apply(self, account: Account) -> None:
        if self.order:
            records.update_order(account.connection, self.order)
            for payment in self.payments:
                if payment.amount:
                    records.pay(account.connection, account.user_id, self.order.order_id, payment)
        if self.default_address:
            records.set_address(account.connection, account.user_id, self.default_address)
        if self.email:
            records.queue_mail(account.connection, account.user_id, str(self))


class Action(BaseModel):
    """A subclass's fields are a tool's arguments, and its docstring is the tool's description."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    may_refund: ClassVar[bool] = True
    """Whether the refund limit applies. It does unless an action says that it never moves money."""

    @abstractmethod
    def plan(self, account: Account) -> Change:
        """What this would do to the account as it is now. Raises ToolException if a rule forbids it."""
