"""The chat in another origin's page."""

import re
import time
from uuid import uuid4

import httpx
import jwt
import psycopg
import pytest
from playwright.sync_api import expect

from tests.standin import calls, script
from tests.web.host_site import SECRET, HostSite
from tests.web.visitor import PHONE
from treadle.errors import ConfigurationError
from treadle.server.web.bubble import read_bubble
from treadle.settings import ServiceSettings


@pytest.fixture
def shop(web):
    web.shop.user, web.shop.language = f"user-{uuid4().hex[:8]}", "en"
    (web.folder / "effects.log").unlink(missing_ok=True)
    return web.shop


def open_bubble(visitor):
    visitor.page.locator("treadle-bubble button").click()
    return visitor.page.frame_locator("treadle-bubble iframe")


def send(chat, text):
    chat.locator("#composer").fill(text)
    chat.locator(".composer button:has(.icon-arrow-up):not([aria-disabled=true])").click()


def test_a_closed_bubble_shows_that_something_is_new_until_it_is_opened(shop, visit, account):
    ana = visit(url=shop.url)
    chat = open_bubble(ana)
    send(chat, "Hello")
    expect(chat.locator(".transcript:not(.busy) .markdown")).to_be_visible()
    launcher = ana.page.locator("treadle-bubble button")
    launcher.click()
    staff = account("threads:staff")
    [thread] = staff.get("/staff/threads", params={"user_id": shop.user}).json()

    staff.post(f"/staff/threads/{thread['thread_id']}/takeover", json={}).raise_for_status()

    expect(launcher).to_have_accessible_name("Shop help: something new")
    launcher.click()
    expect(launcher).to_have_accessible_name("Shop help")


def test_a_customer_sees_the_operators_words_and_nothing_that_is_for_the_model(web, shop, visit):
    shop.language = "zh-CN"
    ana = visit(url=shop.url, **PHONE)
    chat = open_bubble(ana)
    expect(chat.get_by_role("heading")).to_have_text(["小店客服", "想了解什么？"])
    chat.get_by_role("button", name="我的订单到哪了？").click()
    expect(chat.locator(".markdown")).to_have_text(["done"])

    made = [("show", {"text": "For the model", "fails": True}), ("calculate", {"expression": "6 * 7"})]
    send(chat, script(calls(*made, ("refund", {"amount": 3}), ("buy", {"cups": 2}), think="Secret thought"), "好了"))
    expect(chat.locator(".call-name")).to_have_text(["处理步骤", "计算", "退款", "处理步骤"])
    expect(chat.locator(".approval-words")).to_have_text(["退款", "Pay 10 for small cups."])
    expect(chat.get_by_role("group", name="退款").locator("dt")).to_have_text(["金额"])
    for position in (0, 1):
        chat.locator(".call-head").nth(position).click()
    shown = " ".join(chat.locator(".step").all_text_contents())
    assert re.findall("Secret|42|Refund|refund|token|助手收到", shown) == []
    chat.get_by_role("group", name="退款").get_by_role("button", name="批准").click()
    expect(chat.get_by_role("group", name="退款").locator(".outcome")).to_have_text("已完成")
    assert web.effects() == ["refund 3"]

    chat.get_by_role("button", name="工具与我的数据").click()
    expect(chat.get_by_role("tab")).to_have_text(["记忆"])
    chat.get_by_role("dialog").get_by_role("button", name="关闭").click()
    chat.get_by_role("button", name="关闭").click()
    expect(ana.page.locator("treadle-bubble iframe")).to_be_hidden()
    expect(ana.page.locator("treadle-bubble button")).to_be_focused()


def test_a_customer_follows_a_review_until_it_expires(web, shop, visit):
    shop.language = "zh-CN"
    chat = open_bubble(visit(url=shop.url, **PHONE))
    send(chat, script(calls(("credit", {"amount": 3})), "请稍候"))
    expect(chat.locator(".outcome")).to_have_text("等待审核")
    expect(chat.locator(".call")).to_contain_text("Give you 3.")

    with psycopg.connect(web.database) as connection:
        connection.execute("UPDATE treadle.approvals SET expires_at = now() WHERE user_id = %s", [shop.user])
        connection.execute("UPDATE treadle.schedules SET due_at = now() WHERE user_id = %s", [shop.user])

    expect(chat.locator(".update-notice span")).to_have_text(["处理步骤：已过期，未执行"])
    expect(chat.locator(".outcome")).to_have_text("已过期，未执行")
    expect(chat.get_by_role("button", name="撤回")).to_have_count(0)


def test_a_token_is_renewed_and_a_change_of_user_leaves_nothing_of_the_last(web, shop, visit):
    ana = visit(url=shop.url)
    chat = open_bubble(ana)
    send(chat, script("First"))
    expect(chat.locator(".markdown")).to_have_text(["First"])
    entries = ana.page.evaluate("history.length")
    ana.page.reload()
    expect(chat.locator(".markdown")).to_have_text(["First"])

    def with_expired_token(route):
        expired = jwt.encode({"sub": shop.user, "exp": time.time() - 60}, SECRET)
        route.continue_(headers=route.request.headers | {"authorization": f"Bearer {expired}"})

    given = shop.tokens_given
    ana.page.route("**/runs", with_expired_token, times=1)
    send(chat, script("Second"))
    expect(chat.locator(".markdown")).to_have_text(["First", "Second"])
    assert shop.tokens_given == given + 1
    chat.get_by_role("link", name="New chat").click()
    expect(chat.get_by_role("heading", name="What would you like to know?")).to_be_visible()
    assert ana.page.evaluate("history.length") == entries

    # The next message is refused, and by then the site has another user, who must not become its sender.
    shop.user = f"user-{uuid4().hex[:8]}"
    ana.page.route("**/runs", with_expired_token, times=1)
    with (
        ana.page.expect_event("framenavigated", lambda frame: "/bubble" in frame.url),
        ana.page.expect_response("**/me"),
    ):
        send(chat, "Private words")
    expect(chat.locator("#composer")).to_have_value("")
    headers = {"x-api-key": web.key(shop.user)}
    assert httpx.post(f"{web.url}/threads/count", json={}, headers=headers).json() == 0

    # The site fails to answer once, which must not leave the chat with the user who has signed out.
    shop.user = None
    ana.page.route("**/token", lambda route: route.fulfill(status=500), times=1)
    ana.page.evaluate("treadleBubble.refresh()")
    expect(chat.get_by_role("status")).to_contain_text("Sign in to this site")

    # A site that makes up a guest for each token, and signs with the wrong secret.
    def wrongly_signed(route):
        route.fulfill(body=jwt.encode({"sub": uuid4().hex, "exp": time.time() + 600}, SECRET.upper()))

    ana.page.route("**/token", wrongly_signed)
    chat.get_by_role("button", name="Try again").click()
    expect(chat.get_by_role("status")).to_contain_text("could not sign you in")


def test_another_origin_can_neither_frame_the_chat_nor_sign_it_in(web, shop, visit):
    framing = "src => document.body.append(Object.assign(document.createElement('iframe'), { src }))"
    with HostSite() as stranger:
        stranger.chat_url, stranger.user = web.url, "mallory"
        mallory = visit(url=stranger.url)
        with mallory.page.expect_console_message(lambda message: "frame-ancestors" in message.text):
            mallory.page.evaluate(framing, f"{web.url}/bubble?site={shop.url}")
        expect(mallory.page.locator("treadle-bubble")).to_have_count(0)
        mallory.faults[:] = [fault for fault in mallory.faults if "frame-ancestors" not in fault]

    # This stands for any window but the site's own, such as an advertisement's frame.
    shop.user = None
    ana = visit(url=shop.url)
    ana.page.route("**/token", lambda _: None)
    chat = open_bubble(ana)
    expect(chat.get_by_role("heading")).to_have_text("Shop help")
    forge = """token => new Promise(done => {
        addEventListener("message", () => setTimeout(done));
        postMessage({ type: "treadle:token", request: 1, token }, "*");
    })"""
    ana.page.frames[1].evaluate(forge, jwt.encode({"sub": "mallory", "exp": time.time() + 600}, SECRET))
    ana.page.evaluate("""document.querySelector("treadle-bubble").shadowRoot.querySelector("iframe")
        .contentWindow.postMessage({ type: "treadle:token", request: 1, token: null }, "*")""")
    expect(chat.get_by_role("status")).to_contain_text("Sign in to this site")
    assert "frame-ancestors 'none'" in httpx.get(web.url).headers["content-security-policy"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"origins": ["*"]}, "not an origin"),
        ({"origins": ["https://a.example; script-src *"]}, "not an origin"),
        ({"origins": ["https://a.example/shop"]}, "not an origin"),
        ({"colour": "red;}"}, "bubble.colour"),
        ({"color": "#112233"}, "bubble.color"),
        ({"name": {"fr": "Aide"}}, "bubble.name"),
        ({"agent": "other"}, "not one of: agent"),
    ],
)
def test_a_wrong_setting_is_named(given, cause):
    with pytest.raises(ConfigurationError, match=cause):
        read_bubble(given, ServiceSettings(), ["agent"])


def test_an_origin_is_read_as_a_browser_writes_it():
    assert read_bubble({"origins": [" HTTPS://Shop.example:443/"]}, ServiceSettings(), []).origins == [
        "https://shop.example"
    ]
