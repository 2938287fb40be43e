"""What stands beside the chat."""

import psycopg
from playwright.sync_api import expect

from tests.standin import calls


def file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def test_preferences_and_memories_are_read_changed_and_deleted(web, ana):
    item = {"namespace": ["preferences"], "key": "guests"}
    ana.account.put("/store/items", json=item | {"value": {"value": 2}}).raise_for_status()
    panel = ana.open_tab("memory")

    def change(name, text):
        ana.button(f"Change {name}").click()
        ana.page.get_by_role("textbox", name=f"Change {name}").fill(text)
        ana.page.keyboard.press("Enter")

    change("guests", "4")
    panel.get_by_label("Something to remember").fill("Likes tea")
    expect(ana.button("Change guests")).to_be_visible()
    ana.page.keyboard.press("Enter")
    change("Likes tea", "喜欢乌龙茶")
    expect(panel.locator(".row-text")).to_have_text(["guests4", "喜欢乌龙茶"])
    assert ana.account.get("/store/items?namespace=preferences&key=guests").json()["value"] == {"value": 4}
    assert [memory["text"] for memory in ana.account.get("/memories").json()] == ["喜欢乌龙茶"]

    ana.delete("guests")
    ana.delete("喜欢乌龙茶")
    expect(panel.locator(".row")).to_have_count(0)


def test_a_document_is_uploaded_cited_and_removed_and_the_tokens_are_charted(ana):
    panel, held = ana.open_tab("documents"), []
    ana.page.route("**/documents?*", lambda route: held.append(route), times=1)
    files = [
        file("退货 #1.md", "# 期限\n\n商品可在三十天内退货。![](a.png)"),
        file("empty.txt", " "),
        file("a.exe", "MZ"),
    ]
    with ana.page.expect_request("**/documents?*"):
        panel.locator("input").set_input_files(files)
    expect(panel.get_by_role("progressbar")).to_have_count(2)
    held.pop().continue_()

    expect(panel.get_by_role("alert")).to_contain_text(["It has no text.", "cannot be read"])
    expect(panel).to_contain_text("1 passage")
    expect(panel.get_by_role("note")).to_have_text("Not read: images (1)")
    assert ana.account.get("/documents").json()[0]["unread"] == [{"kind": "image", "count": 1, "places": []}]
    ana.chat(calls(("search_knowledge", {"query": "退货"})))
    ana.card("search_knowledge").get_by_text("退货 #1.md").click()
    expect(ana.page.get_by_role("blockquote")).to_contain_text("商品可在三十天内退货。")

    ana.delete("退货 #1.md")
    expect(panel).not_to_contain_text("1 passage")

    [day] = ana.account.get("/usage").json()
    figures = [day["cached_tokens"], day["input_tokens"] - day["cached_tokens"], day["output_tokens"]]
    expect(ana.open_tab("usage").locator("td.align-right")).to_have_text([f"{figure:,}" for figure in figures])
    expect(panel.get_by_role("img").locator("rect")).to_have_count(3)
    expect(panel.locator(".budget strong")).to_have_text("100%")
    assert "cost" not in day
    assert ana.account.get("/usage/budgets").json() == [{"agent": "agent", "kind": "cost", "share_left": 1}]


def test_staff_see_their_cost_and_their_budget_in_money(web, visit, account):
    sam = visit(account("threads:staff"))
    sam.chat("Hello")
    with psycopg.connect(web.database) as connection:
        connection.execute("UPDATE treadle.model_usage SET cost = 250.5 WHERE user_id = %s", [sam.account.user])
        connection.execute("INSERT INTO treadle.usage VALUES (%s, current_date - 3, 9, 1, 0)", [sam.account.user])

    panel = sam.open_tab("usage")

    expect(panel.locator(".budget strong")).to_have_text("$749.50 of $1,000.00")
    expect(panel.locator(".figures .wide dd")).to_have_text("$250.50 + unknown")
    expect(panel.get_by_role("table").last.locator("td:last-child")).to_have_text(["$250.50", "Unknown"])


def test_the_panel_neither_erases_nor_replaces_anything_unasked(ana):
    item = {"namespace": ["preferences"], "key": "teas", "value": {"value": ["green", "oolong"]}}
    ana.account.put("/store/items", json=item).raise_for_status()
    panel, held = ana.open_tab("memory"), []
    ana.button("Change teas").click()
    ana.button("Save").click()

    ana.page.route("**/store/preferences", lambda route: held.append(route), times=1)
    panel.get_by_label("Name", exact=True).fill("city")
    panel.get_by_label("Value").fill("Hangzhou")
    with ana.page.expect_request("**/store/preferences"):
        ana.page.keyboard.press("Enter")
    panel.get_by_label("Name", exact=True).fill("units")
    held.pop().continue_()
    expect(panel.get_by_label("Value")).to_have_value("")
    expect(panel.get_by_label("Name", exact=True)).to_have_value("units")
    assert ana.account.get("/store/items?namespace=preferences&key=teas").json()["value"] == item["value"]
    ana.delete("teas")
    expect(panel).to_be_focused()

    ana.account.put("/documents?name=a.txt", content="old").raise_for_status()
    ana.open_tab("documents")
    for answer, size in (("Keep the old one", 3), ("Replace it", 5)):
        panel.locator("input").set_input_files(file("a.txt", "newer"))
        ana.button(answer).click()
        expect(panel.locator(".row")).to_have_count(1)
        assert [document["size"] for document in ana.account.get("/documents").json()] == [size]
