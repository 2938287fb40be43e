"""The sentences that several actions share."""

from decimal import Decimal

from examples.shop.actions.change import Sentence
from examples.shop.actions.rules import Swap
from examples.shop.models import PaymentMethod

_KINDS = {
    "gift_card": Sentence("gift card", "礼品卡"),
    "credit_card": Sentence("credit card", "信用卡"),
    "paypal": Sentence("PayPal account", "PayPal 账户"),
}
_FREE = Sentence("There is nothing to pay or refund.", "无需付款或退款。")

LAST_REQUEST = Sentence(
    "An order can have one return or exchange, so check that every item is listed. "
    "An email will say how to send them back.",
    "每个订单只能退换一次，请确认已列出全部商品。寄回方法将通过邮件告知。",
)


def paid_now(amount: Decimal, method: PaymentMethod) -> Sentence:
    english, chinese = _name(method)
    if amount > 0:
        return Sentence(f"{amount:.2f} is charged to your {english}.", f"从您的{chinese}扣款 {amount:.2f}。")
    if amount < 0:
        gift = method.kind == "gift_card"
        when = Sentence("at once", "立即") if gift else Sentence("in 5 to 7 business days", "在 5 至 7 个工作日内")
        return Sentence(
            f"{-amount:.2f} goes back to your {english} {when.english}.",
            f"{-amount:.2f} 将{when.chinese}退回您的{chinese}。",
        )
    return _FREE


def paid_on_arrival(amount: Decimal, method: PaymentMethod) -> Sentence:
    english, chinese = _name(method)
    if not amount:
        return _FREE
    verb = Sentence("is charged to", "扣款") if amount > 0 else Sentence("goes back to", "退款")
    return Sentence(
        f"When the items reach us, {abs(amount):.2f} {verb.english} your {english}.",
        f"我们收到商品后，将通过您的{chinese}{verb.chinese} {abs(amount):.2f}。",
    )


def replaced(swap: Swap) -> Sentence:
    _, old, new = swap
    return Sentence(
        f"{old} at {old.price:.2f} becomes {new} at {new.price:.2f}.",
        f"{old}，{old.price:.2f}，换为 {new}，{new.price:.2f}。",
    )


def _name(method: PaymentMethod) -> Sentence:
    kind, label = _KINDS[method.kind], method.label or method.method_id
    return Sentence(f"{kind.english} ({label})", f"{kind.chinese}（{label}）")
