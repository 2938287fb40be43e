"""Talking: streaming, stopping, going back, and what happens when something breaks."""

from playwright.sync_api import expect

from tests.helpers import eventually
from tests.server.harness import user
from tests.standin import calls, script
from tests.web.relay import Relay
from tests.web.visitor import PAUSE

MARKDOWN = "**注意：**这里\n\n| Item | Price |\n|---|--:|\n| 绿茶 | 12.50 |\n\n```python\nprint('<hi>')\n```"


def lose_the_answer(route):
    route.fetch()
    route.abort()


def test_a_turn_shows_progress_and_then_markdown_that_can_be_copied(ana, gate):
    ana.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    ana.send(calls(("pack", {"until": str(gate)})), MARKDOWN, text="Pack it")
    card = ana.card("pack")

    for _ in ("live", "replayed"):
        expect(card).to_contain_text("Packing")
        expect(card.get_by_role("progressbar")).to_have_js_property("position", 0.75)
        expect(ana.page.get_by_role("heading", level=1)).to_contain_text("Pack it")
        ana.page.reload()
    gate.touch()
    ana.wait_until_idle()

    expect(card.locator(".outcome")).to_have_text("Done")
    expect(card.locator(".call-time")).to_contain_text("s")
    card.get_by_role("button").click()
    expect(card.locator(".call-details")).to_contain_text(f"until{gate}Resultpacked")
    expect(ana.page.get_by_text("Let me think.").first).to_be_hidden()
    expect(ana.answers.locator("strong")).to_have_text("注意：")
    for name, copied in [("Copy code", "print('<hi>')"), ("Copy table", "Item\tPrice\n绿茶\t12.50")]:
        ana.button(name).click()
        expect(ana.button(name)).to_have_count(0)
        assert ana.page.evaluate("navigator.clipboard.readText()") == copied


def test_an_answer_goes_on_after_a_reload_and_after_a_dropped_connection(web, visit, account, go_on):
    with Relay(web.url) as relay:
        ana = visit(account(), url=relay.url)
        ana.send(f"One,{PAUSE} two,{PAUSE} three.")
        expect(ana.answers).to_have_text(["One,"])

        ana.composer.fill("and next")
        ana.page.reload()
        expect(ana.answers).to_have_text(["One,"])
        expect(ana.composer).to_have_value("and next")

        relay.cut()
        expect(ana.page.get_by_text("Reconnecting")).to_be_visible()
        go_on()
        relay.down = False
        expect(ana.answers).to_have_text(["One, two,"])
        go_on()
        ana.wait_until_idle()

        expect(ana.answers).to_have_text(["One, two, three."])
        assert [message["type"] for message in ana.stored()] == ["human", "ai"]


def test_stop_and_continue(ana, go_on):
    ana.send(f"Half{PAUSE} and whole.")
    expect(ana.answers).to_have_text(["Half"])

    ana.button("Stop").click()
    expect(ana.page.get_by_text("The half-written reply is not kept.")).to_be_visible()
    go_on(2)
    ana.button("Continue").click()

    expect(ana.answers).to_have_text(["Half and whole."])
    ana.wait_until_idle()

    # This one arrives, but the page is not told so before Stop.
    arrived = []
    ana.page.route("**/runs", lambda route: arrived.append(route.fetch()))
    ana.send(f"Never{PAUSE} ends.")
    while not arrived:
        ana.page.wait_for_timeout(20)
    ana.button("Stop").click()
    expect(ana.button("Continue")).to_be_visible()
    expect(ana.said).to_have_count(2)
    expect(ana.composer).to_have_value("")


def test_edit_and_regenerate_branch_in_another_clients_thread_once_the_window_has_caught_up(web, ana):
    thread = ana.account.post("/threads").json()["thread_id"]
    for word in ("one", "two", "three", "four"):
        ana.account.post(f"/threads/{thread}/runs/wait", json={"input": user(script(word))})
    ana.go_stale()
    ana.page.goto(f"{web.url}/#/threads/{thread}")

    def edit(position, text):
        ana.button("Edit message").nth(position).click()
        ana.page.get_by_role("textbox", name="Edit message").fill(text)
        ana.page.keyboard.press("Enter")

    edit(1, script({"attempts": [{"say": "deux"}], "say": "zwei"}, text=ana.account.user))
    expect(ana.answers).to_have_text(["one", "deux"])
    ana.button("Regenerate").click()
    expect(ana.answers).to_have_text(["one", "zwei"])
    expect(ana.composer).to_be_focused()
    ana.wait_until_idle()

    ana.account.post(f"/threads/{thread}/runs/wait", json={"input": user(script("drei"))})
    ana.button("Regenerate").click()
    expect(ana.page.get_by_role("alert")).to_contain_text("gone on elsewhere")
    expect(ana.answers).to_have_text(["one", "zwei", "drei"])

    ana.account.post(f"/threads/{thread}/runs/wait", json={"input": user(script("vier"))})
    edit(0, "Stale edit")
    expect(ana.answers).to_have_text(["one", "zwei", "drei", "vier"])
    expect(ana.composer).to_have_value("Stale edit")

    ana.account.post(f"/threads/{thread}/runs/wait", json={"input": user(script("fünf"))})
    ana.composer.press("Enter")
    expect(ana.answers).to_have_text(["one", "zwei", "drei", "vier", "fünf"])
    expect(ana.composer).to_have_value("Stale edit")

    edit(0, script("uno"))
    expect(ana.answers).to_have_text(["uno"])
    ana.wait_until_idle()
    assert [message["content"] for message in ana.stored()] == [script("uno"), "uno"]


def test_a_failure_says_why_and_a_retry_sends_nothing_twice(ana):
    steps = {"attempts": [{"status": 402}], "say": "Paid up."}
    ana.page.route("**/runs", lose_the_answer)
    ana.send(steps, text=ana.account.user)
    expect(ana.page.get_by_role("alert")).to_contain_text("The server could not be reached")
    expect(ana.composer).to_have_value(script(steps, text=ana.account.user))

    ana.page.unroute("**/runs")
    ana.button("Try again").click()
    expect(ana.page.get_by_role("alert")).to_contain_text("no credit")
    ana.page.reload()
    ana.button("Try again").click()

    expect(ana.answers).to_have_text(["Paid up."])
    expect(ana.composer).to_have_value("")
    ana.wait_until_idle()
    assert [message["type"] for message in ana.stored()] == ["human", "ai"]


def test_a_bad_connection_loses_no_text_and_sends_nothing_twice(web, visit, account):
    with Relay(web.url) as relay:
        ana = visit(account(), url=relay.url)
        page, alert = ana.page, ana.page.get_by_role("alert")
        page.clock.install()
        ana.go_stale()  # Otherwise the page might hear of the thread's deletion before the last send.

        # A new chat's first message arrives, and the page is reloaded before it has heard so.
        page.route("**/runs", lose_the_answer)
        with page.expect_event("requestfailed"):
            ana.send(text="One")
        page.reload()
        page.unroute("**/runs")
        expect(ana.answers).to_have_count(1)
        expect(ana.composer).to_have_value("")
        ana.wait_until_idle()

        # Stop gives the text back. After a reload it is the same request, which a timeout repeats.
        relay.frozen = True
        with page.expect_request("**/runs") as stopped:
            ana.send(text="Two")
        eventually(lambda: b'"Two"' in relay.dropped)
        ana.button("Stop").click()
        page.clock.fast_forward(2_000)
        expect(alert).to_contain_text("Stopped before the server had answered")
        expect(ana.composer).to_have_value("Two")
        relay.frozen = False
        page.reload()
        expect(ana.said).to_have_count(1)
        relay.frozen, relay.dropped = True, b""
        with page.expect_request("**/runs") as repeated:
            ana.composer.press("Enter")
        assert repeated.value.headers["idempotency-key"] == stopped.value.headers["idempotency-key"]
        eventually(lambda: b'"Two"' in relay.dropped)
        relay.frozen = False
        page.clock.fast_forward(10_000)
        expect(ana.answers).to_have_count(2)
        ana.wait_until_idle()
        assert [message["content"] for message in ana.stored()] == ["One", "done", "Two", "done"]

        # An edit is sent offline while the box holds a draft, and then the thread is deleted elsewhere.
        ana.composer.fill("Draft")
        ana.button("Edit message").last.click()
        page.get_by_role("textbox", name="Edit message").fill("Deux")
        relay.cut()
        page.keyboard.press("Enter")
        expect(ana.composer).to_have_value("Deux\n\nDraft")
        relay.down = False
        ana.account.delete(f"/threads/{page.url.rpartition('/')[2]}").raise_for_status()
        ana.composer.press("Enter")
        page.get_by_role("link", name="Take this to a new chat").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("New chat")
        expect(ana.composer).to_have_value("Deux\n\nDraft")


def test_enter_sends_only_once_composition_is_over(ana):
    ana.composer.focus()
    chrome = ana.page.context.new_cdp_session(ana.page)
    chrome.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    chrome.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    chrome.send("Input.insertText", {"text": "你好"})
    ana.composer.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})  # as Safari ends one
    ana.page.keyboard.press("Shift+Enter")
    ana.page.keyboard.insert_text("世界")
    ana.page.keyboard.press("Enter")

    expect(ana.answers).to_have_text(["done"])
    assert ana.stored()[0]["content"] == "你好\n世界"


def test_threads_are_listed_searched_renamed_and_deleted(visit, account):
    client = account()
    for title in [*(f"Old {number}" for number in range(50)), "退货 100% refund", "Tea order"]:
        client.post("/threads", json={"title": title}).raise_for_status()
    ana = visit(client)
    expect(ana.threads).to_have_count(50)
    ana.button("Show more").click()
    expect(ana.threads).to_have_count(52)

    ana.page.get_by_role("searchbox").fill("REFUND 退货")
    expect(ana.threads).to_have_text(["退货 100% refund"])
    ana.threads.click()
    ana.button("Rename 退货 100% refund").click()
    ana.page.get_by_role("textbox", name="Title").fill("退货 refund, done")
    ana.page.keyboard.press("Enter")
    expect(ana.button("Rename 退货 refund, done")).to_be_focused()
    expect(ana.page).to_have_title("退货 refund, done · Treadle")

    ana.delete("退货 refund, done")
    expect(ana.page.get_by_text("No chat has those words.")).to_be_visible()
    expect(ana.page.get_by_role("heading", level=1)).to_have_text("New chat")
    assert client.post("/threads/count", json={}).json() == 51


def test_a_reply_that_is_refused_after_it_has_streamed_leaves_the_page(ana, go_on):
    ana.send({"say": f"Here is how{PAUSE} to", "finish": "content_filter"})
    expect(ana.answers).to_have_text(["Here is how"])
    go_on()

    expect(ana.page.get_by_role("alert")).to_contain_text("refused the content")
    expect(ana.answers).to_have_count(0)

    expect(ana.button("Try again")).to_have_count(0)
    ana.button("Change my message").click()
    ana.page.get_by_role("textbox", name="Edit message").fill(script("Gladly.", text="Something else"))
    ana.page.keyboard.press("Enter")
    expect(ana.answers).to_have_text(["Gladly."])
    expect(ana.said).to_have_count(1)
