"""The desk in Chromium, beside a customer's chat or a colleague's desk."""

import csv
import os
import re
import subprocess
import sys

import httpx
import pytest
from playwright.sync_api import expect

from tests import standin
from tests.databases import migrated_database
from tests.helpers import eventually
from tests.processes import Forked
from tests.server.harness import ROOT, Site
from tests.standin import calls
from tests.web.conftest import PATIENCE_MS
from tests.web.desk_site import APPROVER, SUPERVISOR, Account, Reviewer, run_sql
from tests.web.visitor import PHONE, Visitor
from tests.webhooks.receiver import SECRET, receiving

MARKUP = '<img src=x onerror="pwned()">'
ENTER_OF_AN_INPUT_METHOD = {"key": "Enter", "isComposing": True, "bubbles": True}


def refund(order, amount=900):
    return "refund", {"order": order, "amount": amount}


@pytest.fixture(scope="module")
def site(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    with migrated_database(server) as url, standin.serving() as model, Site(url, model, folder) as site:
        site.receiver = site.enter_context(receiving())
        settings = {"webhook_url": site.receiver.url, "webhook_secret": SECRET}
        process = site.start(
            "--permission", APPROVER, agent="tests.web.desk_served:agent", module="tests.web.bundled", **settings
        )
        site.url, site.link = process.url, process.popen.stdout.readline().split()[-1]
        yield site


@pytest.fixture
def person(site):
    """`person(name, *permissions)` is a new user. Their threads are deleted afterwards, which empties the queues."""
    accounts = []

    def person(name, *permissions):
        accounts.append(Account(site, name, *permissions))
        return accounts[-1]

    (site.folder / "effects.log").unlink(missing_ok=True)
    yield person
    for account in accounts:
        for thread in account.post("/threads/search", json={"limit": 100}).json():
            account.delete(f"/threads/{thread['thread_id']}")
        account.close()


@pytest.fixture
def open_page(browser, site):
    """`open_page(account)` is the desk in a browser of its own. No page may throw, or break its policy."""
    pages, faults = [], []

    def open_page(account=None, *, url=f"{site.url}/desk", kind=Reviewer, **options):
        context = browser.new_context(**{"locale": "en-US", "reduced_motion": "reduce"} | options)
        context.set_default_timeout(PATIENCE_MS)
        pages.append(visitor := kind(context.new_page(), account, faults))
        visitor.page.goto(url)
        if account:
            visitor.sign_in(account.key)
        return visitor

    yield open_page
    for visitor in pages:
        visitor.page.context.close()
    assert faults == []


def test_a_supervisor_decides_for_a_customer_and_takes_over_their_chat(site, person, open_page):
    ana = open_page(person("ana"), url=f"{site.url}/", kind=Visitor)
    ana.chat(*(calls(refund(order)) for order in ("A1", "A2", "A3")), "Asked.")
    last_answer = ana.page.locator(".turn").last.locator(".markdown")
    outcomes = ana.card("refund").locator(".call-head .outcome")
    sam = open_page(person("sam", *SUPERVISOR))
    expect(sam.rows).to_have_count(3)
    expect(sam.page).to_have_title("(3) Desk · Treadle")

    sam.press("j")
    expect(sam.preview).to_have_text("Refund 900 on order A1.")
    expect(sam.item).to_contain_text(ana.account.user)
    sam.act("A")
    expect(outcomes.nth(0)).to_have_text("Done")

    expect(sam.preview).to_have_text("Refund 900 on order A2.")
    sam.press("e")
    sam.page.get_by_label("amount").fill("600")
    expect(sam.item.locator(".edit-preview")).to_contain_text("Refund 600 on order A2.")
    sam.press("Escape")
    sam.act("A")
    expect(outcomes.nth(1)).to_have_text("Done")
    assert site.effects() == ["refund A1 900", "refund A2 600"]

    expect(sam.preview).to_have_text("Refund 900 on order A3.")
    run_sql(site, "UPDATE treadle.approvals SET expires_at = now(), revision = revision + 1 WHERE status = 'pending'")
    expect(outcomes.nth(2)).to_have_text("Expired, not run")
    sam.catch_up()
    expect(sam.item.get_by_role("alert")).to_have_text("This expired before anyone decided.")
    expect(sam.button("Approve")).to_have_count(0)

    expect(last_answer).to_be_visible()  # The agent tells her, unasked.
    ana.wait_until_idle()
    ana.chat(calls(("transfer", {"reason": MARKUP})), "Someone will come.")
    sam.press("2")
    sam.catch_up()
    expect(sam.rows).to_contain_text([MARKUP])
    sam.press("j")
    expect(sam.item).to_contain_text("Someone will come.")
    sam.act("T")
    expect(sam.reply).to_be_focused()

    sam.page.keyboard.insert_text(f"你好 {MARKUP}")
    with sam.page.expect_request("**/replies") as first_sent:
        sam.reply.dispatch_event("keydown", ENTER_OF_AN_INPUT_METHOD)
        sam.page.keyboard.insert_text("!")
        sam.press("Enter")
    assert first_sent.value.post_data_json["text"] == f"你好 {MARKUP}!"
    expect(ana.page.locator(".staff-words")).to_have_text(f"你好 {MARKUP}!")

    asked_before = len(site.standin.requests)
    ana.send(text="Are you **there**?")
    expect(sam.item.locator(".customer .bubble").last).to_have_text("Are you **there**?")
    assert len(site.standin.requests) == asked_before
    sam.check_quality()

    sam.press("Escape")
    sam.act("H")
    expect(sam.page.get_by_text("Nothing is waiting.")).to_be_visible()
    eventually(lambda: "你好" in str(site.standin.requests[asked_before:]))
    expect(last_answer).to_be_visible()


def test_a_decision_lands_only_on_what_was_read(site, person, open_page):
    ana = person("ana")
    thread = ana.call(*(refund(f"B{n}") for n in range(1, 6)))
    sam = open_page(person("sam", APPROVER))
    kim = open_page(person("kim", APPROVER))
    expect(sam.tabs).to_have_text([re.compile("Approvals 5"), re.compile("Audit")])

    # A race. Kim's page hears nothing of it, and her pointer rests on the second row.
    kim.rows.first.click()
    kim.rows.nth(1).hover()
    kim.page.route("**/approvals?*", lambda route: route.abort())
    sam.press("j")
    sam.act("A")
    expect(sam.preview).to_contain_text("B2")
    kim.press("r")
    kim.page.keyboard.insert_text("Too much")
    kim.press("Enter")
    expect(kim.item.get_by_role("alert")).to_have_text(f"{sam.account.user} has already approved this.")
    kim.page.unroute("**/approvals?*")
    kim.catch_up()
    expect(kim.rows.first).to_contain_text("Closed")
    kim.press("j")
    expect(kim.preview).to_contain_text("B2")
    expect(kim.page.locator(".desk-row:hover")).to_contain_text("B2")
    kim.page.close()

    # Both keys are held through the decision, and then each is struck twice.
    sam.wait_until_ready("A")
    sam.page.keyboard.down("a")
    sam.page.keyboard.down("Enter")
    expect(sam.preview).to_contain_text("B3")
    sam.wait_until_ready("A")
    for key in ("a", "Enter"):
        sam.page.keyboard.down(key)
        sam.page.keyboard.up(key)
    sam.press("Enter", "Enter", "a", "a", "r")
    sam.page.keyboard.insert_text("Too much")
    sam.press("Enter", "Enter")
    expect(sam.preview).to_contain_text("B4")

    sam.button("Approve").dblclick()
    expect(sam.preview).to_contain_text("B5")
    run_sql(site, "UPDATE treadle.approvals SET revision = revision + 1 WHERE status = 'pending'")
    sam.catch_up()
    expect(sam.item.get_by_role("alert")).to_contain_text("This request has changed")
    expect(sam.button("Approve")).to_have_count(0)
    sam.press("n")
    sam.wait_until_ready("A")

    decided = [(each["status"], each["reason"]) for each in ana.requests(thread)]
    assert decided == [("approved", ""), ("approved", ""), ("rejected", "Too much"), ("approved", ""), ("pending", "")]
    first = f"/approvals/{ana.requests(thread)[0]['id']}"
    assert [each.get(first).status_code for each in (kim.account, ana, person("bo"))] == [200, 403, 404]
    eventually(lambda: sorted(site.effects()) == ["refund B1 900", "refund B2 900", "refund B4 900"])


def test_each_tab_on_a_phone_in_chinese(site, person, open_page):
    ana = person("ana")
    long_order = "=1+" + "9" * 200
    thread = ana.call(refund(long_order), ("charge", {"order": MARKUP}), title="退款进度")
    run_sql(
        site,
        "INSERT INTO treadle.webhook_deliveries"
        " (event, user_id, thread_id, host, data, attempts, last_error, next_attempt_at)"
        " VALUES ('run.failed', %s, %s, %s, '{}', 9, 'HTTP 500', NULL)",
        *(ana.user, thread, site.receiver.host),
    )
    mei = open_page(person("mei", *SUPERVISOR), locale="zh-CN", color_scheme="dark", **PHONE)

    mei.rows.tap()
    mei.button("修改").tap()
    expect(mei.item.locator(".edit-preview")).to_contain_text(long_order)
    mei.check_quality()
    mei.page.go_back()
    mei.rows.tap()
    mei.button("批准").tap()
    expect(mei.page.get_by_text("没有待处理的事项。")).to_be_visible()

    mei.tabs.filter(has_text="待核实").tap()
    mei.rows.filter(has_text=MARKUP).tap()
    mei.button("未生效").tap()
    mei.page.get_by_label("确认未生效的依据").fill("=银行无记录")
    mei.check_quality()
    mei.button("记为失败").tap()
    expect(mei.rows).to_have_count(0)

    mei.tabs.filter(has_text="Webhook").tap()
    mei.rows.filter(has_text="run.failed").tap()
    mei.button("重新发送").tap()
    assert [event["thread_id"] for event in site.receiver.wait_for("run.failed")] == [thread]

    mei.tabs.filter(has_text="全部对话").tap()
    mei.page.get_by_role("searchbox").fill("退款")
    mei.button("搜索").tap()
    mei.rows.filter(has_text="退款进度").tap()
    mei.button("接管").tap()

    # The reply arrives, but its answer does not. The draft outlives a reload, and is sent again.
    mei.page.route("**/replies", lambda route: (route.fetch(), route.abort()))
    mei.reply.fill("已为您退款")
    mei.button("发送").tap()
    expect(mei.item.get_by_role("alert")).to_contain_text("未能连接服务器")
    mei.page.unroute("**/replies")
    mei.page.reload()
    expect(mei.reply).to_have_value("已为您退款")
    mei.button("发送").tap()
    expect(mei.reply).to_have_value("")
    updates = ana.get(f"/threads/{thread}/updates").json()
    assert [update["text"] for update in updates if update["kind"] == "staff"] == ["已为您退款"]
    with mei.page.expect_download() as download:
        mei.button("保存为用例").tap()
    assert download.value.suggested_filename == f"{thread}.yaml"
    assert "approver: refunds:approve" in download.value.path().read_text("utf-8")

    mei.button("全部对话").tap()
    mei.tabs.filter(has_text="审计").tap()
    expect(mei.page.locator(".entry", has_text="staff:takeover").first).to_be_visible()
    mei.page.get_by_label("用户").fill(ana.user)
    mei.page.get_by_label("结果").select_option("failed")
    mei.page.get_by_label("结束日期").fill(mei.page.evaluate("new Date().toLocaleDateString('sv')"))
    with mei.page.expect_download() as download:
        mei.button("下载 CSV").tap()
    expect(mei.page.locator(".entry")).to_have_count(1)
    [row] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["tool"], row["settled_by"], row["note"]) == ("charge", mei.account.user, "'=银行无记录")
    mei.page.locator(".entry").tap()
    mei.check_quality()


def test_the_overview_leads_to_a_threads_timeline_and_its_rating(site, person, open_page):
    ana = person("ana")
    thread = ana.call(("charge", {"order": "C1"}), (MARKUP, {}), title="Twice charged")
    answer = ana.get(f"/threads/{thread}/state").json()["values"]["messages"][-1]["id"]
    rating = "INSERT INTO treadle.ratings VALUES (%s, %s, %s, 'agent', -1, %s)"
    run_sql(site, rating, thread, answer, ana.user, MARKUP)
    run_sql(site, "UPDATE treadle.operations SET cost = NULL, currency = NULL WHERE thread_id = %s", thread)
    sam = open_page(person("sam", "threads:staff"), url=f"{site.url}/desk#/overview", timezone_id="Asia/Shanghai")
    page = sam.page

    expect(page.locator(".of-cost .figure-total a")).to_have_text("Unknown")
    expect(page.get_by_role("region", name="Errors")).to_contain_text("No run failed in this period.")
    page.get_by_label("Period").select_option("30")
    expect(page.locator(".of-turns .plot-bars > *")).to_have_count(30)
    page.locator(".of-ratings summary").press("Enter")
    expect(page.locator(".of-ratings td")).to_have_text("0% good · 0 good, 1 bad")
    sam.check_quality()

    page.locator(".of-ratings .plot-bars a").click()
    expect(sam.rows).to_contain_text("Twice charged")
    sam.press("j")
    page.reload()
    expect(sam.item.locator(".rated.bad")).to_contain_text(MARKUP)
    sam.press("b")
    expect(page.get_by_label("Period")).to_have_value("30")

    page.set_viewport_size(PHONE["viewport"])
    page.get_by_role("link", name="charge").click()
    sam.rows.click()
    expect(sam.item.locator(".of-tool .outcome")).to_have_text(["Outcome unknown", "No such tool"])
    expect(sam.item.locator(".of-model").first).to_contain_text("cost Unknown")
    sam.check_quality()


def test_the_desk_uses_the_chats_session_until_a_key_or_a_link_gives_it_its_own(site, person, open_page):
    ana = open_page(person("ana"), url=f"{site.url}/")
    expect(ana.composer).to_be_visible()
    policy = ana.page.goto(f"{site.url}/desk").headers["content-security-policy"]
    assert policy == ana.account.get("/").headers["content-security-policy"]
    expect(ana.page.get_by_role("main")).to_contain_text(f"You are signed in as {ana.account.user}.")
    expect(ana.tabs).to_have_count(0)
    ana.check_quality()

    ana.button("Use another key").click()
    ana.sign_in(person("sam", "effects:settle").key)
    expect(ana.tabs).to_have_text([re.compile("Unknown outcomes"), re.compile("Audit")])
    ana.button("Sign out").click()
    ana.page.reload()
    expect(ana.page.locator("#key")).to_be_visible()

    ana.page.goto(site.link.replace("/#", "/desk#"))
    expect(ana.tabs).to_have_text([re.compile("Approvals"), re.compile("Audit")])
    assert "link" not in ana.page.url
    chat_token = ana.page.evaluate("localStorage['treadle:/:token']")
    chat_user = httpx.get(f"{site.url}/me", headers={"Authorization": f"Bearer {chat_token}"}).json()
    assert chat_user["user_id"] == ana.account.user


def test_mounted_under_a_prefix(site, person, open_page):
    thread = person("ana").call(("transfer", {"reason": "Wants a person"}))
    command = [sys.executable, "-m", "uvicorn", "--factory", "tests.web.desk_served:mounted", "--port", "0"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TREADLE_DATABASE_URL": site.database}
    with Forked([*command, "--no-access-log"], env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))
            mei = open_page(url=f"{url}/help/desk/#/handoffs/{thread}", extra_http_headers={"x-staff": "mei"})
            expect(mei.item.locator(".markdown strong")).to_have_text("moment")
            expect(mei.button("Sign out")).to_have_count(0)
        finally:
            server.kill()


def test_every_string_that_the_desk_names_is_in_both_languages():
    folder = ROOT / "treadle/server/web/static/desk"
    table = (folder / "strings.js").read_text("utf-8")
    pairs = {name: pair for name, *pair in re.findall(r'^  "?([\w.]+)"?: \[\s*"(.+?)",\s*"(.+?)",?\s*\]', table, re.M)}
    named = {
        name for path in folder.rglob("*.js") for name in re.findall(r'\bsay\("([\w.]+)"', path.read_text("utf-8"))
    }

    assert len(named) > 50
    assert named <= pairs.keys()
    for english, chinese in pairs.values():
        assert sorted(re.findall(r"{\w+}", english)) == sorted(re.findall(r"{\w+}", chinese))
