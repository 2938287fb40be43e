"""Several windows on one thread, and the versions of a turn."""

from playwright.sync_api import expect

from tests.server.harness import user
from tests.standin import calls, script
from tests.web.visitor import PAUSE


def edit(visitor, position, text):
    visitor.button("Edit message").nth(position).click()
    visitor.page.get_by_role("textbox", name="Edit message").fill(text)


def test_a_second_window_follows_turns_answers_edits_and_the_threads_end(web, ana, go_on):
    ana.chat("one")
    other = ana.new_tab()
    other.composer.fill("My draft")

    ana.send(f"Half{PAUSE} and whole", text="Second")
    expect(other.answers).to_have_text(["one", "Half"])
    expect(other.said.last).to_contain_text("Second")
    go_on()
    expect(other.answers).to_have_text(["one", "Half and whole"])

    ana.wait_until_idle()
    ana.chat(calls(("refund", {"amount": 3})), "Refunded")
    other.button("Approve").click()
    expect(ana.answers.last).to_have_text("Refunded")
    expect(ana.button("Approve")).to_have_count(0)
    assert web.effects() == ["refund 3"]

    ana.wait_until_idle()
    other.wait_until_idle()
    edit(other, 1, "Half an edit")
    edit(ana, 0, script("uno"))
    ana.page.keyboard.press("Enter")
    expect(other.answers).to_have_text(["uno"])
    expect(other.composer).to_have_value("Half an edit\n\nMy draft")

    other.wait_until_idle()
    ana.account.delete(f"/threads/{ana.page.url.rpartition('/')[2]}")
    expect(other.page.get_by_role("note")).to_contain_text("My draft")


def test_a_switch_reaches_the_turns_behind_an_edit_and_the_answer_behind_a_failed_regenerate(ana):
    ana.chat("one")
    ana.chat({"attempts": [{"say": "two"}, {"status": 402}]}, text=ana.account.user)
    ana.button("Regenerate").click()
    expect(ana.page.get_by_role("alert")).to_contain_text("no credit")
    ana.button("Previous version").click()
    expect(ana.answers).to_have_text(["one", "two"])
    expect(ana.page.get_by_role("alert")).to_have_count(0)
    expect(ana.button("Previous version")).to_be_focused()

    ana.chat("three")
    expect(ana.answers).to_have_text(["one", "two", "three"])
    edit(ana, 0, script("uno"))
    ana.page.keyboard.press("Enter")
    expect(ana.answers).to_have_text(["uno"])
    ana.wait_until_idle()
    ana.page.reload()
    expect(ana.page.locator(".versions")).to_have_text(["2 / 2"])
    ana.button("Previous version").click()
    expect(ana.answers).to_have_text(["one", "two", "three"])
    expect(ana.page.locator(".versions")).to_have_text(["1 / 2", "1 / 2"])
    assert ana.barriers(".transcript") == []
    ana.button("Show the latest").click()
    expect(ana.answers).to_have_text(["uno"])


def test_search_finds_a_word_past_the_title(ana):
    for text in ("北京明天的天气", "word " * 30 + "teapot"):
        ana.account.post("/runs/wait", json={"input": user(text), "on_completion": "keep"})

    ana.page.get_by_role("searchbox").fill("北京天气")
    expect(ana.threads).to_have_text(["北京明天的天气"])
    ana.page.get_by_role("searchbox").fill("teapot")
    expect(ana.threads).to_contain_text(["word word"])


def test_demo_plays_a_tour_and_sends_nothing(ana):
    ana.send(text="/demo")
    ana.button("Reject").click()
    ana.page.keyboard.press("Enter")

    expect(ana.answers.last).to_contain_text("was not refunded")
    expect(ana.page.locator(".call .outcome")).to_have_text(["Done", "Done", "Rejected, not run"])
    ana.button("Leave the tour").click()
    expect(ana.composer).to_have_value("")
    assert ana.account.post("/threads/count", json={}).json() == 0
