"""Each change does what its preview said, and a call that breaks a rule is never put to a person."""

from decimal import Decimal

import pytest

from examples.shop.models import Order
from tests.examples.shopper import ADDRESS, swap
from treadle import Edit
from treadle.errors import InvalidAnswerError


def every_change(order_id):
    return {
        "cancel_order": {"order_id": order_id, "reason": "no longer needed"},
        "change_order_address": {"order_id": order_id, "address": ADDRESS},
        "change_order_payment": {"order_id": order_id, "payment_method_id": "paypal"},
        "change_order_items": swap(order_id, "CUP-WHITE", "CUP-BLUE"),
        "return_items": {"order_id": order_id, "item_ids": ["CUP-WHITE"], "payment_method_id": "card"},
        "exchange_items": swap(order_id, "CUP-WHITE", "CUP-BLUE"),
    }


def test_a_cancel_refunds_a_gift_card_at_once_but_only_when_approved(me):
    before = me.state()
    preview, answer = me.ask("cancel_order", {"order_id": me.tea, "reason": "ordered by mistake"})
    assert "36.50 goes back to your gift card (gift) at once" in preview
    assert "36.50 将立即退回您的礼品卡" in preview
    assert me.state() == before

    order = Order.model_validate(answer(True).artifact)

    assert order == me.order(me.tea)
    assert (order.status, order.cancel_reason, me.balance()) == ("cancelled", "ordered by mistake", "86.50")


def test_a_rejected_change_changes_nothing(me):
    before = me.state()
    _, answer = me.ask("cancel_order", every_change(me.tea)["cancel_order"])
    assert "rejected" in answer(False).text
    assert me.state() == before


def test_a_cancel_after_a_change_of_payment_refunds_only_the_new_method(me):
    preview = me.do("change_order_payment", {"order_id": me.kettle, "payment_method_id": "gift"})
    assert "42.00 is charged to your gift card" in preview
    assert "42.00 goes back to your credit card (sample 0000) in 5 to 7 business days" in preview
    assert (me.balance(), me.order(me.kettle).status) == ("8.00", "pending")

    me.do("cancel_order", {"order_id": me.kettle, "reason": "no longer needed"})

    assert me.payments(me.kettle) == ["card 42.00", "gift 42.00", "card -42.00", "gift -42.00"]
    assert me.balance() == "50.00"


def test_changed_items_each_get_their_own_price_and_close_the_order(me):
    preview = me.do("change_order_items", swap(me.kettle, "CUP-WHITE KETTLE-1L", "CUP-BLUE KETTLE-2L", "gift"))

    assert "10.10 is charged" in preview
    lines = [(line.item_id, str(line.price), line.options) for line in me.order(me.kettle).lines]
    assert lines == [("KETTLE-2L", "45.90", {"capacity": "2 L"}), ("CUP-BLUE", "6.20", {"color": "blue 蓝色"})]
    assert me.balance() == "39.90"
    for name, args in every_change(me.kettle).items():
        assert "can no longer be changed or cancelled" in me.call(name, args).text


def test_a_return_of_one_of_two_units_queues_one_email_and_moves_no_money_yet(me):
    preview = me.do("return_items", {"order_id": me.shirt, "item_ids": ["CUP-WHITE"], "payment_method_id": "gift"})

    order = me.order(me.shirt)
    assert [line.returned for line in order.lines] == [False, True, False]
    assert (order.status, order.due, me.balance()) == ("return requested", Decimal("-6.10"), "50.00")
    assert me.mail() == [("customer", preview)]
    assert "To refund when the items arrive: 6.10, gift" in me.call("query_order", {"order_id": me.shirt}).text
    assert "Nothing more" in me.call("exchange_items", swap(me.shirt, "SHIRT-M", "SHIRT-L")).text


def test_an_exchange_holds_what_it_will_need_of_a_gift_card(me):
    preview = me.do("exchange_items", swap(me.lamp, "POT-GLASS", "POT-CLAY", "gift"))

    assert "When the items reach us, 44.00 is charged to your gift card" in preview
    assert (me.order(me.lamp).status, me.balance()) == ("exchange requested", "50.00")
    assert "has 6.00 to spend" in me.call("change_order_items", swap(me.kettle, "KETTLE-1L", "KETTLE-2L", "gift")).text


def test_an_orders_address_and_the_default_one_change_apart(me):
    me.do("change_order_address", {"order_id": me.tea, "address": ADDRESS})
    me.do("change_default_address", {"address": ADDRESS | {"city": "别的市"}})

    customer, orders = me.state()
    cities = customer.address.city, orders[me.tea].address.city, orders[me.kettle].address.city
    assert cities == ("别的市", "示例市", "Sample City")


def test_a_call_that_breaks_a_rule_is_refused_before_anyone_is_asked(me):
    back = {"order_id": me.shirt, "item_ids": ["SHIRT-M"], "payment_method_id": "card"}
    broken = [
        *((name, args, "status 'processed'") for name, args in every_change(me.book).items()),
        ("cancel_order", every_change(me.shirt)["cancel_order"], "status 'delivered'"),
        ("return_items", every_change(me.kettle)["return_items"], "status 'pending'"),
        ("cancel_order", {"order_id": me.tea, "reason": "too dear"}, "reason:"),
        ("change_order_payment", {"order_id": me.tea, "payment_method_id": "gift"}, "already paid with"),
        ("change_order_payment", {"order_id": me.tea, "payment_method_id": "other"}, "has: card, gift, paypal"),
        ("change_order_items", swap(me.tea, "POT-GLASS", "POT-IRON", "gift"), "105.00 is needed"),
        ("change_order_items", swap(me.tea, "TEA-100", "OOLONG-100"), "another product"),
        ("change_order_items", swap(me.tea, "TEA-100", "TEA-100"), "different options"),
        ("change_order_items", swap(me.tea, "TEA-100", "TEA-500"), "sold out"),
        ("change_order_items", swap(me.tea, "TEA-100", "TEA-0"), "TEA-0 was not found"),
        ("change_order_items", swap(me.tea, "TEA-100 POT-GLASS", "TEA-250"), "one id in new_item_ids"),
        ("exchange_items", swap(me.lamp, "POT-GLASS", "POT-IRON", "gift"), "105.00 is needed"),
        ("return_items", back | {"payment_method_id": "paypal"}, "method that paid"),
        ("return_items", back | {"item_ids": ["CUP-WHITE"] * 3}, "has 2 of item CUP-WHITE, not 3"),
        ("return_items", back | {"item_ids": []}, "item_ids:"),
        ("change_default_address", {"address": ADDRESS, "user_id": "other"}, "user_id:"),
    ]
    before = me.state()

    for name, args, why in broken:
        result = me.call(name, args)
        assert (result.status, why in result.text) == ("error", True), result.text
    assert me.state() == before


def test_another_customers_order_is_not_found(me, new_shopper):
    other = new_shopper()
    missing = me.call("query_order", {"order_id": "NONE"}).text

    for name, args in (every_change(other.kettle) | {"query_order": {"order_id": other.kettle}}).items():
        assert me.call(name, args).text == missing.replace("NONE", other.kettle)
    assert other.kettle not in me.call("query_account").text


def test_an_edited_call_meets_the_same_rules(me, new_shopper):
    other = new_shopper()
    _, answer = me.ask("cancel_order", every_change(me.tea)["cancel_order"])

    with pytest.raises(InvalidAnswerError, match="not found"):
        answer(Edit(every_change(other.tea)["cancel_order"]))
    assert other.order(other.tea).status == me.order(me.tea).status == "pending"


def test_an_edited_exchange_shows_what_is_owed_before_it_is_sent(me):
    thread = me.agent.thread(user=me.id)
    [call] = thread.call("exchange_items", swap(me.shirt, "CUP-WHITE", "CUP-BLUE")).pending
    edit = swap(me.lamp, "POT-GLASS", "POT-CLAY", "gift")

    seen = thread.preview(call.id, edit)

    assert seen.description == me.ask("exchange_items", edit)[0] != call.description
    assert me.order(me.lamp).status == "delivered"
    assert seen.description.splitlines()[0] in thread.resume([Edit(edit, seen.description)]).text
    assert (me.order(me.lamp).status, me.order(me.shirt).status) == ("exchange requested", "delivered")
