"""Previews of edits, nested approvals, stopped effects, and the history that they leave."""

import re
from typing import get_args

import psycopg
import pytest
from playwright.sync_api import expect

from tests.databases import migrated_database
from tests.helpers import eventually
from tests.server.harness import Site
from tests.standin import calls, script
from tests.web.test_quality import STATIC
from tests.web.visitor import PHONE
from treadle.store.audit import AuditOutcome

BUY = calls(("buy", {"cups": 1}))


def through_clerk(*steps):
    return ("clerk", {"request": script(*steps, "Handled")})


def form(visitor, tool):
    return visitor.page.get_by_role("form", name=tool, exact=True)


@pytest.fixture
def price(web):
    """The file that holds the price of a cup."""
    yield web.folder / "price.txt"
    (web.folder / "price.txt").unlink(missing_ok=True)


@pytest.fixture(params=["separate", "grouped"])
def either_server(request, web, server, tmp_path_factory):
    """A site with approvals as separate interrupts, and one with TREADLE_GROUP_APPROVALS."""
    if request.param == "separate":
        (web.folder / "effects.log").unlink(missing_ok=True)
        yield web
        return
    # It has its own database, so that the other server's worker takes none of its runs.
    with migrated_database(server) as url, Site(url, web.standin, tmp_path_factory.mktemp("grouped")) as site:
        site.url = site.start(agent="tests.web.served:agent", module="tests.web.bundled", group_approvals="true").url
        yield site


def test_an_edit_is_approved_only_with_its_own_preview_on_screen(web, ana, price):
    ana.chat(BUY, "Settled")
    card = ana.card("buy")
    cups, preview, approve = card.get_by_label("cups"), card.get_by_role("status"), ana.button("Approve with changes")
    ana.button("Edit").click()
    expect(preview).to_contain_text("Pay 5 for small cups.")

    held = []
    ana.page.route("**/preview", lambda route: held.append(route), times=1)
    with ana.page.expect_request("**/preview"):
        cups.fill("2")
    expect(preview).not_to_contain_text("Pay")
    expect(approve).to_be_disabled()
    approve.press("Enter")
    cups.fill("3")
    expect(preview).to_contain_text("Pay 15 for")
    with ana.page.expect_response("**/preview"):
        held.pop().continue_()  # The answer for 2 cups comes last.
    expect(preview.locator("dd")).to_have_text(["3", "small"])

    cups.fill("3x")
    expect(preview).to_contain_text("cannot be read")
    expect(approve).to_be_disabled()
    cups.fill("10")
    expect(card.get_by_role("alert")).to_contain_text("Only 9 cups are in stock.")
    approve.press("Enter")

    ana.page.route("**/preview", lambda route: route.abort(), times=1)
    cups.fill("4")
    expect(card.get_by_role("alert")).to_contain_text("could not be reached")
    expect(approve).to_be_disabled()
    ana.button("Try again", card).click()
    expect(preview).to_contain_text("Pay 20 for")

    price.write_text("6")
    approve.click()
    expect(card.get_by_role("alert")).to_contain_text("has changed since it was previewed")
    expect(preview).to_contain_text("Pay 24 for")
    cups.press("Enter")
    assert ana.barriers(".call") == []
    assert web.effects() == []
    approve.press("Enter")
    expect(ana.answers).to_have_text(["Settled"])
    assert web.effects() == ["buy 4 small"]


def test_a_card_shows_what_the_server_has_recorded(web, ana, gate):
    letter = ("post", {"body": "Dear Li,", "until": str(gate)})
    ana.chat(calls(letter, ("refund", {"amount": 1}), ("buy", {"cups": 1})), "Settled")
    post, outcomes = ana.card("post"), ana.page.locator(".call .outcome")
    other_tab = ana.new_tab(stale=True)
    other_tab.button("Reject", other_tab.card("post")).click()

    ana.button("Edit", post).click()
    post.get_by_label("cc").fill("")
    post.get_by_label("footer").fill("")
    post.get_by_label("body").fill("Dear Bo,")
    expect(post.get_by_role("status").locator("dd")).to_have_text(["Dear Bo,", str(gate), "[]", '""'])
    ana.page.keyboard.press("Enter")
    ana.page.keyboard.type("Hi")
    ana.button("Approve with changes").click()
    ana.button("Reject", ana.card("refund")).click()
    ana.page.keyboard.press("Enter")
    ana.button("Approve", ana.card("buy")).click()
    eventually(web.effects)
    for is_reloaded in (False, True):
        if is_reloaded:
            ana.page.reload()
        expect(outcomes).to_have_text(["Running", "Rejected, not run", "Approved, not started"])
        expect(post.locator(".call-head")).to_contain_text(re.compile(r"body: Dear Bo,\s+Hi.*Edited"))

    gate.touch()
    expect(ana.answers).to_have_text(["Settled"])
    assert web.effects() == [r"post 'Dear Bo,\nHi' [] ''", "buy 1 small"]
    ana.card("refund").locator(".call-head").click()
    expect(ana.card("refund")).to_contain_text(f"Decided by{ana.account.user}")
    other_tab.button("Reject", other_tab.card("post")).click()
    expect(other_tab.page.get_by_role("alert")).to_contain_text(re.compile("too late.*post was approved"))


def test_a_tools_form_warns_of_a_pending_call_until_that_has_expired(web, ana):
    ana.chat(BUY, "Settled")
    panel = ana.open_tab("tools")
    panel.locator("summary", has_text="Book a table").click()
    expect(form(ana, "book")).to_contain_text("Calling this tool declines it.")
    expect(ana.button("Decline it and call")).to_be_visible()

    with psycopg.connect(web.database) as connection:
        connection.execute("UPDATE treadle.approvals SET expires_at = now() WHERE user_id = %s", [ana.account.user])
    ana.page.reload()
    expect(ana.card("buy").locator(".outcome")).to_have_text("Expired, not run")
    expect(ana.button("Approve")).to_have_count(0)

    ana.button("Continue").click()
    expect(ana.answers).to_have_text(["Settled"])
    expect(ana.card("buy").locator(".outcome")).to_have_text("Expired, not run")
    assert web.effects() == []


def test_an_edit_with_no_preview_says_so_and_can_be_sent(web, ana):
    ana.chat(calls(("stamp", {})), "Settled")
    ana.button("Edit").click()
    ana.page.get_by_label("copies").fill("2")
    expect(form(ana, "press")).to_contain_text("cannot be previewed")
    ana.button("Approve with changes").click()
    expect(ana.answers).to_have_text(["Settled"])
    assert web.effects() == ["press 2"]


def test_each_nested_approval_is_answered_on_its_callers_card(either_server, visit, gate):
    ana = visit(url=f"{either_server.url}/")
    ana.sign_in(either_server.key(f"ana-{gate.parent.name}", "refunds"))
    asking = calls(("refund", {"amount": 1}), ("buy", {"cups": 1}), ("wire", {"until": str(gate)}))
    ana.chat(calls(through_clerk(asking, calls(("pack", {"until": str(gate)}))), ("refund", {"amount": 7})), "Settled")
    clerk = ana.card("clerk")
    for _ in range(2):
        expect(clerk.locator(".approval-tool .call-name")).to_have_count(3)
        expect(ana.button("Approve")).to_have_count(4)
        expect(ana.button("Continue")).to_have_count(0)
        ana.page.reload()

    ana.button("Approve", ana.card("refund")).click()
    expect(ana.card("refund").locator(".outcome")).to_have_text("Done")
    ana.button("Reject", form(ana, "wire")).click()
    ana.page.keyboard.press("Enter")
    expect(ana.button("Approve")).to_have_count(2)
    ana.wait_until_idle()
    ana.page.reload()
    expect(ana.button("Approve")).to_have_count(2)
    ana.button("Edit", form(ana, "buy")).click()
    clerk.get_by_label("cups").fill("2")
    expect(clerk.get_by_role("status")).to_contain_text("Pay 10 for")
    ana.button("Approve with changes").click()
    ana.button("Approve", form(ana, "refund")).click()

    expect(clerk.locator(".call-progress")).to_contain_text("Packing")
    expect(ana.button("Approve")).to_have_count(0)
    gate.touch()
    expect(ana.answers).to_have_text(["Settled"])
    assert sorted(either_server.effects()) == ["buy 2 small", "refund 1", "refund 7"]


def test_an_approval_that_a_hook_asks_for_is_named_and_previewed(web, ana):
    ana.chat("Settled", text="Buy first")
    ana.button("Edit", form(ana, "buy")).click()
    ana.page.get_by_label("cups").fill("2")
    expect(form(ana, "buy")).to_contain_text("Pay 10 for")
    ana.button("Approve with changes").click()
    expect(ana.answers).to_have_text(["Settled"])
    assert web.effects() == ["buy 2 small"]


def test_a_stopped_effect_is_never_offered_again_and_a_late_answer_is_refused(web, ana, visit, gate):
    ana.chat(calls(("wire", {"until": str(gate)})), "Settled")
    other_tab = visit(ana.account)
    other_tab.go_stale()
    other_tab.page.goto(ana.page.url)
    other_tab.button("Reject").click()

    card = ana.card("wire")
    ana.button("Approve").click()
    expect(card).to_contain_text("Wiring")
    ana.button("Stop").click()
    expect(card.locator(".outcome")).to_have_text("Outcome unknown")
    [entry] = ana.account.get("/audit").json()
    for _ in range(2):
        expect(card).to_contain_text(f"Reference: {entry['key']}")
        expect(ana.button("Approve")).to_have_count(0)
        ana.page.reload()

    other_tab.button("Reject").click()
    expect(other_tab.card("wire").locator(".outcome")).to_have_text("Outcome unknown")
    expect(other_tab.page.get_by_role("alert")).to_contain_text("wire was approved, and has already started")
    expect(other_tab.button("Try again")).to_have_count(0)

    gate.touch()
    while not ana.account.get("/audit", params={"outcome": "succeeded"}).json():
        ana.page.wait_for_timeout(50)
    ana.page.reload()
    expect(card.locator(".outcome")).to_have_text("Done")
    ana.button("Continue").click()
    expect(ana.answers).to_have_text(["Settled"])
    assert web.effects() == ["wire"]


def test_a_call_that_is_stopped_before_it_starts_is_offered_again(web, ana):
    ana.chat(BUY, "Settled")
    expect(ana.button("Approve")).to_be_visible()

    (web.folder / "quote.wait").touch()
    try:
        ana.button("Approve").click()
        eventually((web.folder / "quote.waiting").exists)
        ana.button("Stop").click()
        expect(ana.button("Approve")).to_be_enabled()
    finally:
        (web.folder / "quote.wait").unlink()
    ana.page.reload()
    assert web.effects() == []

    ana.button("Approve").click()
    expect(ana.answers).to_have_text(["Settled"])
    assert web.effects() == ["buy 1 small"]


def test_a_stopped_nested_effect_is_unknown_on_its_callers_card(web, ana, gate):
    ana.chat(calls(through_clerk(calls(("wire", {"until": str(gate)})))), "Settled")
    card = ana.card("clerk")

    ana.button("Approve").click()
    eventually(web.effects)
    ana.button("Stop").click()

    expect(card.locator(".outcome")).to_have_text("Outcome unknown")
    [entry] = ana.account.get("/audit").json()
    expect(card).to_contain_text(f"Reference: {entry['key']}")
    expect(ana.button("Approve")).to_have_count(0)


def test_a_lapse_is_shown_on_the_card_and_in_the_audits_history(web, ana, price):
    ana.chat(calls(("buy", {"cups": 1, "size": "<b>big</b>"})), "Settled")
    panel = ana.open_tab("audit")
    expect(panel.locator(".outcome")).to_have_text("Awaits a decision")
    price.write_text("6")
    ana.button("Approve").click()
    expect(ana.page.locator(".outcome")).to_have_text(["Lapsed, not run"] * 2)

    panel.locator("summary").click()
    expect(panel).to_contain_text(f"Decided by{ana.account.user}")
    history = panel.get_by_role("list", name="History").get_by_role("listitem")
    expect(history).to_contain_text(["Pay 5 for <b>big</b> cups.", f"Approved{ana.account.user}", "Lapsed"])
    assert ana.barriers("[role=tabpanel]") == []
    assert web.effects() == []


def test_a_nested_edit_on_a_phone_in_chinese(web, visit, account):
    li = visit(account(), locale="zh-CN", **PHONE)
    li.chat(calls(through_clerk(BUY)), "好了")
    expect(form(li, "buy")).to_contain_text("请求调用 buy")
    li.button("修改").click()
    li.page.get_by_label("cups").fill("２")
    expect(li.page.get_by_role("status", name="修改后")).to_contain_text("Pay 10 for")
    li.button("按修改批准").click()
    expect(li.answers).to_have_text(["好了"])

    panel = li.open_tab("audit")
    panel.locator("summary").click()
    expect(panel.locator(".history strong")).to_have_text(["请求确认", "已按修改批准", "开始执行", "已完成"])
    assert web.effects() == ["buy 2 small"]


def test_every_outcome_of_the_audit_has_words_and_an_icon():
    strings = (STATIC / "base/strings.js").read_text("utf-8")
    icons = (STATIC / "widgets/outcome.js").read_text("utf-8")
    assert set(get_args(AuditOutcome)) <= set(re.findall(r'"outcome\.(\w+)":', strings))
    assert set(get_args(AuditOutcome)) <= set(re.findall(r"^  (\w+):", icons, re.M))
