"""The customer's side of reviews and handoffs. The other person acts over HTTP."""

import re
from uuid import uuid4

import psycopg
from playwright.sync_api import expect

from tests.standin import calls


def thread_of(visitor):
    return visitor.page.url.rpartition("/")[2]


def decide(approver, visitor, decision):
    """Decide the thread's request for the least amount. Parallel calls make their requests in any order."""
    requests = [each for each in approver.get("/approvals").json() if each["thread_id"] == thread_of(visitor)]
    request = min(requests, key=lambda each: each["args"]["amount"])
    approver.post(f"/approvals/{request['id']}", json=decision).raise_for_status()


def act(staff, visitor, action, text=None):
    body = {"text": text, "id": str(uuid4())} if text else {}
    staff.post(f"/staff/threads/{thread_of(visitor)}/{action}", json=body).raise_for_status()


def test_a_card_follows_its_review_to_the_outcome(web, ana, account):
    boss = account("credits:approve")
    ana.chat(calls(*(("credit", {"amount": amount}) for amount in (10, 20, 30))), "They await review.")
    cards = ana.card("credit")
    expect(cards.locator(".outcome")).to_have_text(["Awaiting review"] * 3)
    expect(cards.first).to_contain_text("Expires")
    expect(ana.button("Approve")).to_have_count(0)

    # The card above it changes and a reply comes below, while the mouse rests on this button.
    ana.page.set_viewport_size({"width": 1000, "height": 500})
    withdraw = ana.button("Withdraw", cards.last)
    withdraw.hover()
    place = withdraw.bounding_box()["y"]
    decide(boss, ana, {"type": "edit", "edited_action": {"args": {"amount": 7}}})
    expect(ana.answers).to_have_count(2)
    ana.wait_until_idle()
    assert abs(withdraw.bounding_box()["y"] - place) < 2

    withdraw.click()
    expect(cards.last.locator(".outcome")).to_have_text("Withdrawn, not run")
    decide(boss, ana, {"type": "reject", "message": "<b>Too much</b>"})
    for _ in ("live", "reloaded"):
        expect(cards.locator(".outcome")).to_have_text(["Done", "Rejected, not run", "Withdrawn, not run"])
        expect(cards.first).to_contain_text(f"Approved with these changes by {boss.user}")
        expect(cards.first.get_by_role("cell")).to_have_text(["V-7"])
        expect(cards.nth(1)).to_contain_text("Reason: <b>Too much</b>")
        expect(ana.page.locator(".update-notice")).to_have_count(3)
        expect(ana.said).to_have_count(1)
        ana.page.reload()
    assert web.effects() == ["credit 7"]


def test_a_review_that_pauses_the_turn_can_only_be_withdrawn(web, ana, account):
    ana.chat(calls(("compensate", {})), "Compensated.")
    card = ana.card("compensate")
    expect(card.locator(".outcome")).to_have_text("Awaiting review")
    expect(card.locator(".buttons button")).to_have_text(["Withdraw"])
    ana.composer.fill("Never mind")
    expect(ana.page.locator(".composer-note")).to_contain_text("withdraws the request")

    decide(account("credits:approve"), ana, {"type": "approve"})
    expect(ana.answers).to_have_text(["Compensated."])

    ana.chat(calls(("compensate", {})), "Not this time.")
    ana.button("Withdraw").click()
    expect(ana.answers).to_have_text(["Compensated.", "Not this time."])
    assert web.effects() == ["credit 5"]


def test_staff_hold_a_thread_whose_call_is_pending(web, visit, account):
    staff = account("threads:staff")
    ana = visit(account("refunds"), locale="zh-CN")
    ana.chat(calls(("refund", {"amount": 1})), "已退款。")
    notices, replies = ana.page.locator(".update-notice span"), ana.page.locator(".staff-words")

    act(staff, ana, "takeover")
    act(staff, ana, "replies", "<i>您好</i>")
    expect(replies).to_have_count(1)
    ana.chat(text="在吗")
    for _ in ("live", "reloaded"):
        expect(ana.page.locator(".handoff-banner")).to_contain_text("人工客服正在为你服务")
        expect(ana.page.locator(".update-notice span, .staff-words, .bubble")).to_have_text(
            [re.compile("Go"), "人工客服已接入。", "<i>您好</i>", "你：在吗"]
        )
        expect(ana.card("refund")).to_contain_text("人工客服接待期间")
        expect(ana.button("批准")).to_be_disabled()
        expect(ana.button("编辑消息")).to_be_disabled()  # There is one: a message that was kept has none.
        expect(ana.page.locator(".working, .status .callout")).to_have_count(0)
        ana.page.reload()
    expect(replies).to_have_count(1)
    assert ana.barriers() == []

    act(staff, ana, "replies", "请点批准")
    act(staff, ana, "handback")
    expect(ana.page.locator(".handoff-banner")).to_have_count(0)
    ana.button("批准").click()
    expect(ana.answers).to_have_count(1)
    ana.wait_until_idle()
    expect(notices).to_have_text(["人工客服已接入。", "对话已交还给助手。"])
    expect(replies).to_have_count(2)
    expect(ana.said).to_have_count(2)
    assert web.effects() == ["refund 1"]
    expect(ana.open_tab("audit")).to_contain_text("客服接入了对话")


def test_a_message_goes_from_a_window_that_has_missed_updates(web, visit, account):
    staff = account("threads:staff")
    ana = visit(account("threads:staff"))
    ana.go_stale()
    ana.chat("Hello.")
    with ana.account.stream("GET", f"/threads/{thread_of(ana)}/stream?stream_mode=state_update") as stream:
        act(staff, ana, "takeover")
        act(staff, ana, "replies", "From staff")
        act(staff, ana, "handback")
        assert any("returned" in line and "messages" in line for line in stream.iter_lines())

    ana.chat("Welcome back.")
    expect(ana.answers).to_have_text(["Hello.", "Welcome back."])
    expect(ana.page.locator(".staff-words")).to_have_text(["From staff"])
    expect(ana.page.get_by_role("alert")).to_have_count(0)

    with psycopg.connect(web.database) as connection:
        connection.execute(
            "INSERT INTO treadle.thread_updates"
            " (id, number, thread_id, user_id, kind, text, data, message_id, wants_reply)"
            " VALUES (%s, nextval('treadle.thread_update_numbers'), %s, %s,"
            " 'new-kind', 'Your tea is ready.', '{}', 'm', false)",
            [uuid4(), thread_of(ana), ana.account.user],
        )
    ana.page.reload()
    expect(ana.page.locator(".update-notice span").last).to_have_text("Your tea is ready.")
    expect(ana.page.get_by_role("link", name="Open the desk")).to_have_attribute("href", "desk")
