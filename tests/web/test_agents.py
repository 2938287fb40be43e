"""Choosing an agent, and chatting with graphs that Treadle did not build."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.server.harness import Site
from tests.standin import calls
from tests.web.visitor import PAUSE, PHONE

PROJECT = Path(__file__).parents[1] / "cli" / "stock" / "langgraph.json"


@pytest.fixture(scope="module")
def project(web, tmp_path_factory):
    with Site(web.database, web.standin, tmp_path_factory.mktemp("project")) as site:
        yield site.start(agent=str(PROJECT))


def choose(visitor, name):
    visitor.page.get_by_role("radio", name=name).check()


def test_a_thread_keeps_the_agent_that_was_chosen_for_it(project, visit, account, go_on):
    ana = visit(account(), url=project.url)
    expect(ana.page.get_by_role("radio", name="front Answers questions about orders")).to_be_checked()
    assert ana.barriers() == []

    ana.send(f"It has{PAUSE} left")
    expect(ana.answers).to_have_text(["It has"])  # This streams from a subgraph.
    go_on()
    expect(ana.answers).to_have_text(["It has left", "Signed, 西湖店"])
    ana.wait_until_idle()
    first = ana.page.url

    ana.page.get_by_role("link", name="New chat").click()
    choose(ana, "Returns Desk")
    ana.chat(text="Return it")
    expect(ana.card("A question for you")).to_contain_text("Take it back?")
    ana.button("No").click()
    expect(ana.page.get_by_text("Paused before collect.")).to_be_visible()
    ana.button("Continue").click()
    expect(ana.answers).to_have_text(["You said False", "Collected"])
    ana.wait_until_idle()

    ana.page.goto(first)
    expect(ana.page.locator("main > header")).to_contain_text("front")
    expect(ana.said).to_have_count(1)
    ana.chat(calls(("refund", {"order": "42"})), "Refunded")
    expect(ana.card("A question for you")).to_contain_text("Wants to call refund")  # It waits within the subgraph.
    ana.button("Approve").click()
    expect(ana.answers).to_have_text(["It has left", "Signed, 西湖店", "Refunded", "Signed, 西湖店"])
    expect(ana.card("refund")).to_contain_text("Done")


def test_a_graph_without_messages_is_explained(project, visit, account):
    ana = visit(account(), url=project.url, locale="zh-CN", **PHONE)
    choose(ana, "sums")
    expect(ana.page.get_by_role("note")).to_contain_text("无法与 sums 对话")
    expect(ana.composer).to_have_count(0)

    run = {"assistant_id": "sums", "input": {"numbers": [20, 22]}, "if_not_exists": "create"}
    ana.account.post(f"{project.url}/threads/{ana.account.user}/runs/wait", json=run).raise_for_status()
    ana.page.goto(f"{project.url}/#/threads/{ana.account.user}")
    expect(ana.page.get_by_role("region", name="当前状态").first).to_contain_text('"total": 42')
    assert ana.barriers() == []
