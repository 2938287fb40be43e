"""Tool calls as cards: approvals, outcomes, artifacts and forms."""

from playwright.sync_api import expect

from tests.standin import calls
from tests.web.visitor import PHONE

LONG = 2**60 + 1  # JavaScript's own numbers would round it


def test_several_pending_calls_are_approved_edited_and_rejected(web, ana):
    refunds = [("refund", {"amount": amount}) for amount in (1, 2, 3)]
    ana.chat(calls(("ship", {"to": "Li", "order": LONG}), *refunds), "All settled.")
    ana.page.reload()
    ship, (first, second, third) = ana.card("ship"), (ana.card("refund").nth(n) for n in range(3))
    expect(ship).to_contain_text("Send Li a parcel.")
    expect(ship.locator("dd")).to_have_text(["Li", str(LONG), "slow"])

    ana.button("Approve", first).dblclick()
    expect(first.locator(".outcome")).to_have_text("Done")
    ana.wait_until_idle()
    assert web.effects() == ["refund 1"]
    # After an answer the cards move, so the second click may land on another's button.
    ana.button("Approve", second).dispatch_event("click", {"detail": 2})

    ana.button("Edit", third).click()
    third.get_by_label("amount").fill("0.5")
    expect(third.get_by_role("alert")).to_contain_text("still pending")
    expect(ana.button("Approve with changes", third)).to_be_disabled()
    third.get_by_label("amount").fill("３０")
    ana.button("Approve with changes", third).click()

    ana.button("Edit", ship).click()
    ship.get_by_label("speed").select_option(label="fast")
    ana.button("Approve with changes", ship).click()

    ana.button("Reject", second).click()
    ana.page.keyboard.type("Too little")
    ana.page.keyboard.press("Enter")

    expect(ana.answers).to_have_text(["All settled."])
    expect(ana.page.locator(".call .outcome")).to_have_text(["Done", "Done", "Rejected, not run", "Done"])
    expect(ship).to_contain_text("Edited")
    assert sorted(web.effects()) == ["refund 1", "refund 30", f"ship Li {LONG} fast"]
    assert "Too little" in str(ana.stored())
    expect(ana.open_tab("audit").locator(".outcome")).to_have_count(4)


def test_a_new_message_declines_and_a_tools_own_question_is_answered(web, ana):
    ana.chat(calls(("refund", {"amount": 5})))
    ana.composer.fill("Never mind")
    expect(ana.page.get_by_text("Sending a message declines")).to_be_visible()

    ana.chat(calls(("ask", {"question": "Which colour?"})), "Noted.")
    expect(ana.card("refund").locator(".outcome")).to_have_text("Declined, not run")
    ana.card("A question for you").get_by_label("Your answer").fill("blue")
    ana.button("Answer").click()

    expect(ana.answers).to_have_text(["Noted."])
    assert "They said blue" in str(ana.stored())
    assert web.effects() == []


def test_each_outcome_and_each_kind_of_artifact_looks_like_itself(ana):
    page = {"items": [{"name": "Teapot", "price": "24.00"}, {"name": "Cup", "price": "6.10"}], "total": 2}
    shown = [
        {"text": "2 found", "artifact": page},
        {"text": "ok", "artifact": {"a": [1]}},
        {"text": "No.", "fails": True},
    ]
    ana.chat(calls(*(("show", args) for args in shown), ("charge", {})))
    table, other, failed = (ana.card("show").nth(n) for n in range(3))

    expect(table.get_by_role("cell")).to_have_text(["Teapot", "24.00", "Cup", "6.10"])
    other.get_by_role("button").click()
    expect(other.locator("pre")).to_have_text('{ "a": [ 1 ] }')
    expect(failed.locator(".outcome, .call-error")).to_have_text(["Failed"])
    failed.get_by_role("button").click()
    expect(failed).to_contain_text("What the assistant was toldNo.")

    [doubted] = ana.account.get("/audit", params={"outcome": "unknown"}).json()
    expect(ana.card("charge").locator(".outcome")).to_have_text("Outcome unknown")
    expect(ana.card("charge")).to_contain_text(
        f"Have it checked before you ask for it again.Reference: {doubted['key']}"
    )


def test_a_form_made_from_a_schema_calls_the_tool_without_the_model(web, ana):
    asked = len(web.standin.requests)
    ana.open_tab("tools").locator("summary", has_text="book").click()
    form = ana.page.get_by_role("form", name="book")
    for label, text in {"guests": "two", "city": "杭州", "floor": "3", "dishes": "fish\ntea", "price": ".5"}.items():
        form.get_by_label(label).fill(text)
    form.get_by_label("outside").select_option(label="true")
    ana.button("Call", form).click()
    expect(form.get_by_label("guests")).to_have_js_property("validationMessage", "Enter a number.")

    form.get_by_label("guests").fill("2")
    ana.button("Call", form).dblclick()

    expect(ana.page.locator(".call-result")).to_have_text(["2 in 杭州, floor 3: fish+tea, True, 0.5"])
    ana.wait_until_idle()
    expect(ana.card("book")).to_have_count(1)
    assert len(web.standin.requests) == asked


def test_on_a_phone_a_form_takes_blanks_and_lists_keeps_its_fields_and_back_closes_it(visit, account):
    ana = visit(account("tools:call"), **PHONE)
    ana.open_tab("tools").locator("summary", has_text="deliver").click()
    form = ana.page.get_by_role("form", name="deliver")
    for number, city in enumerate(["北京", "杭州"], 1):
        ana.button("Add to stops").click()
        form.get_by_role("group", name=f"stops {number}").get_by_label("city").fill(city)
    ana.button("Remove stops 1").click()
    form.get_by_label("floor").fill("1.5")
    ana.button("Call", form).click()
    expect(ana.card("deliver").locator(".outcome")).to_have_text("Failed")
    ana.wait_until_idle()

    ana.open_tab("tools")
    expect(form.get_by_label("city")).to_have_value("杭州")
    form.get_by_label("floor").fill("2")
    ana.button("Call", form).click()
    expect(ana.page.locator(".call-result")).to_have_text(["plain, None, [], [('杭州', 2)]"])

    ana.button("Chats").click()
    ana.page.go_back()
    expect(ana.page.get_by_role("dialog")).to_have_count(0)
    expect(ana.card("deliver")).to_have_count(2)
    ana.button("Chats").click()
    ana.page.get_by_role("link", name="New chat").click()
    expect(ana.page.get_by_text("How can I help?")).to_be_visible()
    ana.page.go_back()
    expect(ana.card("deliver")).to_have_count(2)

    ana.chat(calls(("show", {"text": "wide", "artifact": [{f"column {n}": n for n in range(31)}]})))
    expect(ana.card("show")).to_contain_text("First 30 of 31 columns · Scroll sideways for more")
