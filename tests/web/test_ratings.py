"""Rating an answer in the page, and what the page says of all that has expired."""

from playwright.sync_api import expect

from tests.pictures import square
from tests.standin import calls
from tests.web.test_attachments import pick, wait_for_uploads
from treadle import loops
from treadle.settings import Settings
from treadle.store import ledger
from treadle.store.database import Database

COMMENT = "<b>Wrong</b> city"


def stored(visitor):
    thread = visitor.page.url.rpartition("/")[2]
    return [(each["score"], each["comment"]) for each in visitor.account.get(f"/threads/{thread}/feedback").json()]


def test_an_answer_is_rated_by_keyboard_and_the_rating_outlasts_a_reload_until_it_is_taken_back(ana):
    ana.chat("In Suzhou")
    ana.button("Bad answer").press("Enter")
    expect(ana.page.get_by_text("Staff can read your rating and comment")).to_be_visible()
    ana.button("Add a comment").press("Enter")
    ana.page.get_by_label("Your comment").fill(COMMENT)
    ana.page.keyboard.press("Enter")
    expect(ana.button("Edit your comment")).to_be_focused()

    ana.page.reload()
    expect(ana.button("Bad answer")).to_have_attribute("aria-pressed", "true")
    expect(ana.page.locator(".rating-comment")).to_have_text(COMMENT)
    assert ana.barriers(".actions") == []

    ana.button("Good answer").click()
    expect(ana.button("Good answer")).to_have_attribute("aria-pressed", "true")
    assert stored(ana) == [(1, COMMENT)]
    ana.button("Good answer").press("Enter")
    expect(ana.page.locator(".rating")).to_be_empty()
    assert stored(ana) == []


def test_the_page_says_that_files_and_arguments_have_expired(web, visit, account):
    ana = visit(account(), locale="zh-CN")
    pick(ana, "订单.txt", b"Order 7")
    pick(ana, "a.png", square())
    wait_for_uploads(ana, 2)
    ana.chat(calls(("email", {"to": "bo"})), "已发送")

    # A sweep would reach the other tests' users too.
    database = Database(Settings(), web.database)
    keys = [entry["key"] for entry in ana.account.get("/audit").json()]
    loops.call(database.run(lambda connection: ledger.remove_arguments(connection, keys)))
    loops.call(
        database.fetch("UPDATE attachments SET data = NULL, scaled = NULL WHERE user_id = %s", [ana.account.user])
    )
    loops.call(database.close())
    ana.page.reload()

    expect(ana.page.locator(".attachments .hint")).to_have_text(["已过期删除"] * 2)
    expect(ana.open_tab("audit").locator("summary")).to_contain_text("参数已超过保留期限")
