"""Languages, themes, sizes, the keyboard, and a long thread."""

import re

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from playwright.sync_api import expect

from tests.server.harness import ROOT
from tests.standin import calls, script
from tests.web.test_attachments import pick
from tests.web.test_conversation import MARKDOWN
from tests.web.visitor import PAUSE, PHONE
from treadle import Agent

STATIC = ROOT / "treadle/server/web/static"
OVERFLOWING = (
    "[...document.querySelectorAll('html, .scroller, .panel-body')].filter(e => e.scrollWidth > e.clientWidth)"
)


@pytest.mark.parametrize(
    ("options", "waiting"),
    [({}, "Waiting for you"), (PHONE | {"locale": "zh-CN", "color_scheme": "dark"}, "等待确认")],
    ids=["desktop, English, light", "phone, Chinese, dark"],
)
def test_axe_finds_nothing_and_nothing_overflows(visit, account, options, waiting):
    def check():
        assert ana.barriers() == []
        assert ana.page.evaluate(f"{OVERFLOWING}.length") == 0

    ana = visit(**options)
    expect(ana.page.locator("#key")).to_be_visible()
    check()
    ana.sign_in(account("tools:call").key)
    expect(ana.composer).to_be_visible()

    shown = [("show", {"text": "x" * 300, "fails": True}), ("show", {"text": "1", "artifact": [{"a": "y" * 300}]})]
    shown.append(("a_long_name_" * 5, {}))
    pick(ana, "a_long_name_" * 10 + ".txt", b"Words")
    ana.chat(calls(*shown, ("charge", {}), ("ship", {"to": "Li", "order": 1}), say=MARKDOWN))
    expect(ana.card("ship").locator(".outcome")).to_have_text(waiting)
    ana.card("ship").locator("[name=edit]").click()
    check()
    for tab, loaded in {"tools": "li", "memory": "form", "documents": ".empty", "usage": "td", "audit": "li"}.items():
        expect(ana.open_tab(tab).locator(loaded).first).to_be_visible()
        assert ana.barriers(".panel") == []


def test_by_keyboard_alone(web, ana):
    def tab_to(target, key="Tab"):
        for _ in range(30):
            ana.page.keyboard.press(key)
            if target.evaluate("element => element === document.activeElement"):
                return ana.page.keyboard.press("Enter")
        pytest.fail(f"{key} never reached {target}")

    expect(ana.composer).to_be_focused()
    ana.page.keyboard.insert_text(script(calls(("refund", {"amount": 7})), "Refunded."))
    ana.page.keyboard.press("Enter")
    expect(ana.button("Approve")).to_be_visible()
    tab_to(ana.button("Approve"), "Shift+Tab")
    expect(ana.answers).to_have_text(["Refunded."])
    expect(ana.card("refund").locator(".call-head")).to_be_focused()
    assert web.effects() == ["refund 7"]

    tab_to(ana.button("Tools and your data"), "Shift+Tab")
    expect(ana.page.get_by_role("tab", name="Tools")).to_be_focused()
    ana.page.keyboard.press("ArrowLeft")
    expect(ana.page.get_by_role("tabpanel", name="Audit")).to_contain_text("refund")
    tab_to(ana.button("Close"))
    expect(ana.button("Tools and your data")).to_be_focused()

    tab_to(ana.page.locator(".account .icon-button").first, "Shift+Tab")
    ana.page.keyboard.press("Enter")
    tab_to(ana.button("中文"), "Shift+Tab")
    ana.page.reload()
    expect(ana.button("重新生成")).to_be_visible()
    expect(ana.page.locator("html")).to_have_css("color-scheme", "dark")


def test_a_thread_of_a_thousand_messages_opens_at_its_end_and_stays_where_it_is_scrolled(web, ana, go_on):
    thread = ana.account.post("/threads").json()["thread_id"]
    messages = [m for n in range(500) for m in (HumanMessage(f"Q{n}", id=f"q{n}"), AIMessage(f"**A{n}**", id=f"a{n}"))]
    with Agent(database=web.database) as agent:
        agent.graph.update_state({"configurable": {"thread_id": thread}}, {"messages": messages}, as_node="model")

    ana.page.goto(f"{web.url}/#/threads/{thread}")
    expect(ana.said).to_have_count(500)
    expect(ana.answers.last).to_be_in_viewport()

    ana.send(f"More,{PAUSE} and more.")
    expect(ana.answers.last).to_have_text("More,")
    ana.page.locator(".scroller").evaluate("scroller => scroller.scrollTo(0, 0)")
    expect(ana.page.locator(".to-end")).to_be_visible()
    go_on()
    ana.wait_until_idle()
    expect(ana.answers.first).to_be_in_viewport()

    ana.page.locator(".to-end").click()
    expect(ana.answers.last).to_be_in_viewport()


def test_every_string_that_the_page_names_is_in_both_languages():
    table = (STATIC / "base/strings.js").read_text("utf-8")
    pairs = {name: pair for name, *pair in re.findall(r'^  "?([\w.]+)"?: \[\s*"(.+?)",\s*"(.+?)",?\s*\]', table, re.M)}
    sources = [path.read_text("utf-8") for path in STATIC.rglob("*.js") if "vendor" not in path.parts]
    named = {name for source in sources for name in re.findall(r'\bt\("([\w.]+)"', source)}

    assert len(named) > 50
    assert named <= pairs.keys()
    for english, chinese in pairs.values():
        assert sorted(re.findall(r"{\w+}", english)) == sorted(re.findall(r"{\w+}", chinese))
