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
    ana.page.locator(".composer input[type=file]").set_input_files({"name": "a.txt", "mimeType": "", "buffer": b"Tea"})
    expect(ana.page.locator(".tray > li:not(:has(progress))")).to_have_count(1)
    ana.account.delete(f"/threads/{ana.page.url.rpartition('/')[2]}")
    expect(other.page.get_by_role("note")).to_contain_text("My draft")
    ana.page.get_by_role("link", name="Take this to a new chat").click()
    ana.chat("Read")
    assert "Tea" in web.standin.sent[-1]["content"]


def test_an_answer_elsewhere_never_puts_another_approve_under_the_pointer(web, ana):
    ana.chat(calls(("refund", {"amount": 1}), ("refund", {"amount": 900})), "Refunded")
    other = ana.new_tab()
    expect(other.button("Approve")).to_have_count(2)
    # A press that was aimed at the first button lands just as the second takes its place.
    other.page.evaluate("""() => {
        const pressOnSight = new MutationObserver(() => {
            const form = document.querySelector(".approval:not([hidden])");
            if (!form?.textContent.includes("900")) return;
            pressOnSight.disconnect();
            form.querySelector(".primary").click();
        });
        pressOnSight.observe(document.body, { childList: true, subtree: true, attributes: true });
    }""")

    ana.button("Approve").first.click()
    expect(other.page.locator(".call .outcome")).to_have_text(["Done", "Waiting for you"])
    other.wait_until_idle()
    assert web.effects() == ["refund 1"]
    other.button("Approve").click()
    expect(ana.answers).to_have_text(["Refunded"])


def test_a_slow_request_never_takes_the_page_back(ana, go_on):
    def come_back_slowly(reading):
        """As when the tab is shown again. Gives the function that lets that read's answer through."""
        held = []
        ana.page.route(reading, lambda route: held.append((route, route.fetch())), times=1)
        ana.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        while not held:
            ana.page.wait_for_timeout(20)

        def let_through():
            with ana.page.expect_event("requestfinished", lambda request: request == held[0][0].request):
                held[0][0].fulfill(response=held[0][1])
            ana.page.evaluate("new Promise(done => setTimeout(done, 50))")

        return let_through

    ana.chat(calls(("refund", {"amount": 1})), "Refunded")
    let_through = come_back_slowly("**/state?select=values*")
    ana.button("Approve").click()
    expect(ana.answers).to_have_text(["Refunded"])
    ana.wait_until_idle()
    let_through()
    expect(ana.card("refund").locator(".outcome")).to_have_text("Done")

    let_through = come_back_slowly("**/runs?limit=50")
    sends = []
    ana.page.route("**/runs", lambda route: sends.append(route))
    with ana.page.expect_request("**/runs"):
        ana.send(f"Half{PAUSE} and whole")
    let_through()
    ana.page.wait_for_timeout(500)
    sends.pop().continue_()
    expect(ana.answers.last).to_have_text("Half")
    expect(ana.said).to_have_count(2)

    # Nor does a slow send erase what was typed after leaving the chat and coming back.
    go_on()
    ana.wait_until_idle()
    with ana.page.expect_request("**/runs"):
        ana.send(text="Slow")
    ana.page.get_by_role("link", name="New chat").click()
    expect(ana.said).to_have_count(0)
    ana.threads.click()
    expect(ana.composer).to_have_value("Slow")
    ana.composer.fill("Typed later")
    ana.page.route("**/runs?limit=50", lambda _: None)
    with ana.page.expect_event("requestfinished", lambda request: request.url.endswith("/runs")):
        sends.pop().continue_()
    ana.page.reload()
    expect(ana.composer).to_have_value("Typed later")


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


def test_a_stale_answer_to_one_question_does_not_answer_the_next(ana):
    ana.chat(calls(("confirm", {})))
    stale = ana.new_tab(stale=True)
    expect(stale.page.locator(".approval-words:visible")).to_have_text("Keep it?")
    ana.button("Yes").click()
    expect(ana.page.locator(".approval-words:visible")).to_have_text("Delete the rest?")
    ana.wait_until_idle()

    stale.button("Yes").click()
    expect(stale.page.get_by_role("alert")).to_contain_text("too late")
    expect(stale.page.locator(".approval-words:visible")).to_have_text("Delete the rest?")
    stale.button("No").click()
    expect(ana.answers).to_have_text(["done"])
    assert ana.stored()[-2]["content"] == "True False"


def test_an_earlier_version_says_what_became_of_an_effect_that_was_stopped(ana, gate):
    ana.send(calls(("wire", {"until": str(gate)})))
    ana.button("Approve").click()
    expect(ana.card("wire")).to_contain_text("Wiring")
    ana.button("Stop").click()
    ana.wait_until_idle()
    edit(ana, 0, script("Never mind"))
    ana.page.keyboard.press("Enter")
    expect(ana.answers).to_have_text(["Never mind"])

    ana.button("Previous version").click()
    expect(ana.card("wire").locator(".outcome")).to_have_text("Outcome unknown")
