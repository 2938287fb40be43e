"""Money is neither made nor lost, in any order of calls or with several at once."""

import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from langchain_core.tools import ToolException

from examples.shop.account import Account
from examples.shop.actions import CancelOrder, ChangeOrderItems, ChangeOrderPayment, ExchangeItems, ReturnItems
from examples.shop.imports.catalogue_csv import read_catalogue
from examples.shop.sample import CATALOGUE, add_sample
from tests.examples.shopper import swap
from tests.helpers import eventually


def at_once(me, calls):
    """Approve calls that each passed their preview. They are held back until all are running."""
    answers = [me.ask(name, args)[1] for name, args in calls]
    waiting = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"

    def all_wait():
        with me.tables.reading() as connection:
            return connection.execute(waiting).rowcount == len(calls)

    with ThreadPoolExecutor(len(calls)) as pool:
        with me.tables.writing() as gate:
            # Reads pass this, so without the account's lock every call would plan from the same state.
            gate.execute("LOCK shop.orders IN SHARE MODE")
            results = [pool.submit(answer) for answer in answers]
            eventually(all_wait)
        return sorted((result.result() for result in results), key=lambda message: message.status)


def test_cancels_at_once_refund_once(me):
    results = at_once(me, [("cancel_order", {"order_id": me.tea, "reason": "no longer needed"})] * 3)

    assert [result.status for result in results] == ["error", "error", "success"]
    assert (me.payments(me.tea), me.balance()) == (["gift 36.50", "gift -36.50"], "86.50")


def test_charges_at_once_cannot_overdraw_a_gift_card(me):
    calls = [
        ("change_order_payment", {"order_id": me.kettle, "payment_method_id": "gift"}),
        ("change_order_items", swap(me.tea, "POT-GLASS", "POT-CLAY", "gift")),
        ("exchange_items", swap(me.lamp, "POT-GLASS", "POT-CLAY", "gift")),
    ]

    *refused, done = at_once(me, calls)

    assert done.status == "success"
    assert all("to spend" in result.text for result in refused)


def random_action(rng, orders, items):
    order = rng.choice(orders)
    lines = rng.sample(order.lines, rng.randint(1, len(order.lines)))
    paying = {"order_id": order.order_id, "payment_method_id": rng.choice(["gift", "gift", "card", "paypal"])}
    old = [line.item_id for line in lines]
    new = [rng.choice([item.item_id for item in items if item.product_id == line.product_id]) for line in lines]
    actions = {
        CancelOrder: {"order_id": order.order_id, "reason": "no longer needed"},
        ChangeOrderPayment: paying,
        ChangeOrderItems: paying | {"item_ids": old, "new_item_ids": new},
        ExchangeItems: paying | {"item_ids": old, "new_item_ids": new},
        ReturnItems: paying | {"item_ids": old},
    }
    [action] = rng.choices(list(actions), weights=[1, 4, 4, 4, 1])
    return action(**actions[action])


def check_the_books(account):
    orders, gift = account.orders(), account.method("gift")
    for order in orders:
        assert sum(p.amount for p in order.payments) == (0 if order.status == "cancelled" else order.total)
        assert order.status != "return requested" or 0 < -order.due <= order.total
    spent = sum(p.amount for order in orders for p in order.payments if p.method_id == "gift")
    assert gift.balance + spent == Decimal("86.50")
    assert gift.balance >= sum(max(order.due, 0) for order in orders if order.settle_with == "gift")


@pytest.mark.parametrize("seed", range(3))
def test_any_series_of_actions_keeps_the_books_balanced(tables, seed):
    rng, items, applied = random.Random(seed), read_catalogue(CATALOGUE).items, set()
    with tables.writing() as connection:
        for number in range(8):
            add_sample(connection, f"random-{seed}-{number}")
            account = Account(connection, f"random-{seed}-{number}")
            orders = account.orders()
            for _ in range(40):
                action = random_action(rng, orders, items)
                try:
                    change = action.plan(account)
                except ToolException:
                    continue
                change.apply(account)
                check_the_books(account)
                applied.add(type(action))

    assert len(applied) == 5
