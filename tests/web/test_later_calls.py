"""Calls that outlast their turn, in the chat and at the desk, and the mark on a thread that has something new."""

from playwright.sync_api import expect

from tests.helpers import eventually
from tests.standin import calls, script
from tests.web.desk_site import Reviewer, run_sql
from tests.web.test_updates import act, thread_of


def key_of(visitor, room):
    entries = visitor.account.get("/audit").json()
    return next(each["key"] for each in entries if each["args"].get("room") == room and not each["undo_of"])


def test_a_card_follows_its_call_to_a_result_a_timeout_or_a_cancel(ana, account, gate):
    inner = script(calls(("reserve", {"room": "attic"})), "Asked.")
    rooms = [("reserve", {"room": "single"}), ("reserve", {"room": "late", "seconds": 0.1})]
    ana.chat(calls(*rooms, ("report", {"until": str(gate)}), ("clerk", {"request": inner})), "Under way.")
    single, late, nested = (ana.card("reserve").nth(at) for at in range(3))
    report = ana.card("report")
    expect(single.locator(".approval-words")).to_have_text("<b>The hotel</b> has been asked. It answers soon.")
    expect(ana.card("clerk").locator(".nested-call .outcome")).to_have_text("Waiting for the result")
    expect(report.locator(".call-progress")).to_contain_text("3 / 4")
    expect(late).to_contain_text("No result came in time")
    expect(ana.page.locator(".transcript")).not_to_contain_text("Do not call it again")
    assert ana.barriers() == []

    ana.button("Cancel", report).click()
    operator = account("effects:settle")
    for room, outcome in [("single", "succeeded"), ("late", "succeeded"), ("attic", "failed")]:
        finding = {"outcome": outcome, "result": f"About the {room}"}
        operator.post(f"/effects/{key_of(ana, room)}/settle", json=finding).raise_for_status()
    for _ in ("live", "reloaded"):
        for card, outcome in [(single, "Done"), (late, "Done"), (nested, "Failed"), (report, "Cancelled")]:
            expect(card.locator(".outcome")).to_have_text(outcome)
        expect(ana.page.locator(".update-notice")).to_have_count(5)
        ana.page.reload()
    single.locator(".call-head").click()
    expect(single.locator(".call-result")).to_have_text("About the single")


def test_the_desk_settles_a_waiting_call_undoes_it_and_lets_it_stand(web, visit, account):
    ana = visit(account(), locale="zh-CN")
    ana.chat(calls(("reserve", {"room": "suite"})), "已申请。")
    outcome = ana.card("reserve").locator(".outcome")
    expect(outcome).to_have_text("等待结果")
    visitor = visit(url=f"{web.url}/desk#/audit")
    sam = Reviewer(visitor.page, account("effects:settle", "effects:undo"), visitor.faults)
    sam.sign_in(sam.account.key)

    entry = sam.page.locator(".rows > li").filter(has_text=ana.account.user).last
    entry.locator("summary").click()
    sam.button("It took effect").click()
    sam.page.get_by_label("The result").fill("Suite 1")
    sam.page.get_by_label("How do you know").fill("They rang.")
    sam.check_quality()
    sam.press("Enter")
    expect(outcome).to_have_text("已完成")
    sam.button("Undo", entry).click()
    sam.button("Yes, undo it").click()
    expect(outcome).to_have_text("撤销失败")

    sam.press("1")
    sam.catch_up()
    sam.rows.filter(has_text=ana.account.user).click()
    expect(sam.item).to_contain_text("A suite is not refundable.")
    expect(sam.item.locator(".buttons button")).to_contain_text(["Try again", "Undone by hand", "Let it stand"])
    sam.press("n")
    sam.page.get_by_label("Why may it stand?").fill("She keeps it.")
    sam.press("Enter")
    expect(sam.page.locator(".split-notice")).to_contain_text("stands")
    assert ana.account.user not in sam.account.get("/desk/outcomes").text
    assert ana.account.get(f"/threads/{thread_of(ana)}/updates").json()[0]["text"] == "Suite 1"


def test_a_thread_is_marked_until_its_news_has_been_seen(ana, account):
    staff = account("threads:staff")
    ana.chat("Hello.", text="First")
    thread = thread_of(ana)
    assert ana.account.get("/unread").json() == []
    act(staff, ana, "takeover")
    expect(ana.page.locator(".handoff-banner")).to_be_visible()

    ana.page.get_by_role("link", name="New chat").click()
    expect(ana.said).to_have_count(0)
    staff.post(f"/staff/threads/{thread}/replies", json={"text": "Are you there?"}).raise_for_status()
    ana.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(ana.threads.locator(".unread-mark")).to_have_text("New")
    assert staff.get("/unread").json() == []
    ana.account.post(f"/threads/{thread}/read", json={"at": "2001-01-01T00:00:00Z"}).raise_for_status()
    assert [each["thread_id"] for each in ana.account.get("/unread").json()] == [thread]

    ana.threads.click()
    eventually(lambda: ana.account.get("/unread").json() == [])


def test_reminders_are_listed_cancelled_and_shown_and_a_delayed_run_waits_apart(web, ana, gate):
    ana.chat(calls(*(("set_reminder", {"text": text, "in_minutes": 60}) for text in ("<i>Tea</i>", "Gym"))), "Set.")
    thread = thread_of(ana)
    expect(ana.page.locator(".reminder")).to_have_count(2)
    ana.button("Cancel the reminder: Gym").click()
    expect(ana.page.locator(".reminder .clipped")).to_have_text(["<i>Tea</i>"])
    assert ana.barriers("nav") == []

    delayed = {"assistant_id": "agent", "input": {"messages": [["user", "Later"]]}, "after_seconds": 3600}
    ana.account.post(f"/threads/{thread}/runs", json=delayed).raise_for_status()
    ana.page.reload()
    ana.wait_until_idle()
    ana.send(calls(("pack", {"until": str(gate)})), "Packed.")
    expect(ana.card("pack")).to_contain_text("Packing")
    ana.button("Stop").click()
    ana.wait_until_idle()

    make_due = "UPDATE treadle.schedules SET due_at = now(), planned_at = now() WHERE thread_id = %s AND kind = %s"
    ana.page.get_by_role("link", name="New chat").click()
    expect(ana.said).to_have_count(0)
    assert ana.account.get("/unread").json() == []
    run_sql(web, make_due, thread, "run")
    eventually(lambda: ana.account.get("/unread").json())
    ana.threads.click()
    run_sql(web, make_due, thread, "reminder")
    expect(ana.page.get_by_role("group", name="Reminder", exact=True)).to_contain_text("<i>Tea</i>")
    expect(ana.page.locator(".reminder")).to_have_count(0)
