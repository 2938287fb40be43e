"""Search, new accounts, and the agent as a whole."""

import getpass
from decimal import Decimal

import pytest

from examples.shop import build_agent
from examples.shop.tools.search import Page
from tests.examples.shopper import ADDRESS
from tests.helpers import results
from tests.standin import calls, script

NEW = {"user_id": "new", "name": "示例顾客", "email": "new@example.com", "address": ADDRESS, "tags": ["VIP", " vip"]}


def test_search_finds_by_every_filter(me):
    searches = [
        ({"keyword": "茶壶"}, "POT-GLASS POT-CLAY POT-IRON"),
        ({"keyword": "ＴＥＡＰＯＴＳ　紫砂"}, "POT-CLAY"),
        ({"keyword": "%"}, "SHIRT-L SHIRT-M SHIRT-XL"),
        ({"keyword": "c_p"}, ""),
        ({"keyword": "tea", "category": "厨具", "max_price": 68}, "POT-GLASS POT-CLAY"),
        ({"category": "TEA", "min_price": 16.8, "max_price": 18.2}, "OOLONG-100 OOLONG-DARK"),
        ({"product_id": "CUP"}, "CUP-WHITE CUP-BLUE"),
    ]
    for args, found in searches:
        page = Page.model_validate(me.call("search_products", args).artifact)
        assert [item.item_id for item in page.items] == found.split(), args


def test_pages_cover_the_catalogue_once(me):
    *filled, beyond = [me.call("search_products", {"page": page, "page_size": 10}) for page in (1, 2, 3)]

    items = {item.item_id: item for result in filled for item in Page.model_validate(result.artifact).items}
    assert len(items) == beyond.artifact["total"] == 19
    assert items["SHIRT-M"].price == Decimal("19.99")
    assert beyond.text == "There is no page 3. The last is page 2."


def test_a_bad_search_says_what_to_try(me):
    assert "Kitchen 厨具" in me.call("search_products", {"category": "Cars"}).text
    assert "min_price is above" in me.call("search_products", {"min_price": 2, "max_price": 1}).text


def test_staff_open_an_account_once(shop, me):
    assert "permission" in me.call("create_user", NEW).text
    assert "no account" in shop.thread(user="new").call("query_account").text
    threads = [shop.thread(user="staff", permissions={"customers:create"}) for _ in range(2)]
    asked = [
        thread.call("create_user", NEW | {"user_id": user})
        for thread, user in zip(threads, ["new", "twin"], strict=True)
    ]

    first, second = (thread.resume({turn.pending[0].id: True}) for thread, turn in zip(threads, asked, strict=True))

    assert first.text == "Opened the account new."
    assert "already" in second.text
    assert "already" in threads[0].call("create_user", NEW | {"user_id": "x", "email": "NEW@example.com"}).text
    assert shop.thread(user="new").call("query_account").messages[-1].artifact["tags"] == ["vip"]


@pytest.mark.parametrize(
    ("wrong", "why"),
    [
        ({"email": "new@example"}, "email: write an email as"),
        ({"address": ADDRESS | {"zip": "123"}}, "address: a zip in China has 6 digits"),
        ({"address": ADDRESS | {"city": " "}}, "address.city:"),
        ({"name": "Two\nlines"}, "name:"),
    ],
)
def test_a_new_account_is_validated(shop, wrong, why):
    assert why in shop.thread(user="staff", permissions={"customers:create"}).call("create_user", NEW | wrong).text


def test_a_transfer_puts_the_thread_in_the_queue_of_the_staff(me, tables):
    assert "passed to our staff" in me.call("transfer_to_human", {"summary": "要开发票"}).text
    with tables.reading() as connection:
        queue = connection.execute("SELECT reason FROM treadle.handoffs WHERE user_id = %s", [me.id]).fetchall()
    assert queue == [("要开发票",)]


def test_a_model_serves_the_os_user_on_an_empty_database(database, standin, sql):
    cancel = ("cancel_order", {"order_id": "#s1002", "reason": "no longer needed"})
    with build_agent(sample=True) as agent:
        assert sql("SELECT * FROM pg_tables WHERE schemaname = 'shop'") == []
        thread = agent.thread(user=getpass.getuser())

        turn = thread.run(script(calls(("query_account", {}), ("search_products", {})), calls(cancel), "已取消"))
        turn = thread.resume({call.id: True for call in turn.pending})

    assert turn.text == "已取消"
    assert [result.status for result in results(turn.messages)] == ["success"] * 3
    assert sql("SELECT order_id FROM shop.orders WHERE status = 'cancelled'") == [{"order_id": "S1002"}]
    assert "create_user" not in standin.offered
    assert standin.offered["cancel_order"]["description"].startswith("Cancel a pending order")
    assert set(standin.offered["cancel_order"]["parameters"]["properties"]) == {"order_id", "reason"}
