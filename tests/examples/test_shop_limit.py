"""The refund above which a supervisor decides."""

from decimal import Decimal

import pytest

from examples.shop import build_agent
from examples.shop.refund_limit import SUPERVISOR, read_refund_limit
from tests.examples.shopper import ADDRESS, Shopper, swap
from treadle import Context, Edit, TreadleError
from treadle.testing import ScriptedModel

BOSS = Context("boss", permissions={SUPERVISOR})


def limited(shop, limit):
    return build_agent(database=shop.database_url(), model=ScriptedModel(), refund_limit=Decimal(limit))


def cancel(order_id):
    return {"order_id": order_id, "reason": "no longer needed"}


def test_each_action_that_gives_money_back_goes_to_a_supervisor(shop, tables):
    with limited(shop, "0") as agent:
        me = Shopper(agent, tables, "every-action")
        with tables.writing() as connection:
            connection.execute("UPDATE shop.items SET price = 1 WHERE item_id IN ('TEA-250', 'LAMP-BRASS')")
        refunding = {
            "cancel_order": cancel(me.tea),
            "change_order_payment": {"order_id": me.tea, "payment_method_id": "card"},
            "change_order_items": swap(me.tea, "TEA-100", "TEA-250"),
            "return_items": {"order_id": me.shirt, "item_ids": ["SHIRT-M"], "payment_method_id": "card"},
            "exchange_items": swap(me.lamp, "LAMP-BLACK", "LAMP-BRASS"),
        }
        before = me.state()
        for name, args in refunding.items():
            assert me.call(name, args).response_metadata["outcome"] == "pending"

        assert [each.name for each in agent.approvals(context=BOSS) if each.user_id == me.id] == list(refunding)
        assert me.state() == before
        me.do("change_order_items", swap(me.kettle, "KETTLE-1L", "KETTLE-2L"))
        me.do("change_default_address", {"address": ADDRESS})
        assert "not found" in me.call("cancel_order", cancel("S0")).text


def test_the_customer_decides_up_to_the_limit_and_cannot_edit_past_it(shop, tables):
    with limited(shop, "36.50") as agent:
        me = Shopper(agent, tables, "at-the-limit")
        _, answer = me.ask("cancel_order", cancel(me.tea))
        assert answer(Edit(cancel(me.kettle))).response_metadata["outcome"] == "pending"
        me.do("cancel_order", cancel(me.tea))
        assert me.payments(me.kettle) == ["card 42.00"]

        [request] = [each for each in agent.approvals(context=BOSS) if each.user_id == me.id]
        agent.decide(request.id, True, context=BOSS)

        assert me.payments(me.kettle) == ["card 42.00", "card -42.00"]


def test_the_setting_is_an_amount(monkeypatch):
    for text, limit in {"": None, "0": 0, " 99.50 ": Decimal("99.5")}.items():
        monkeypatch.setenv("SHOP_REFUND_LIMIT", text)
        assert read_refund_limit() == limit
    for text in ("forty", "-1", "nan"):
        monkeypatch.setenv("SHOP_REFUND_LIMIT", text)
        with pytest.raises(TreadleError, match="SHOP_REFUND_LIMIT must be an amount"):
            read_refund_limit()
