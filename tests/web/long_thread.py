"""Measure the page on a thread of 1,000 messages: `python -m tests.web.long_thread`."""

import statistics
import tempfile
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from playwright.sync_api import sync_playwright

from tests import standin
from tests.server.harness import Site
from tests.web import chromium
from tests.web.visitor import Visitor
from treadle import Agent
from treadle.testing import temporary_database

TURNS = 250
ANSWER = "**Order** 已发货。" + "Some words here. " * 25 + "\n\n| a | b |\n|-|-|\n|1|2|\n|3|4|\n\n```py\nprint(1)\n```"

OPEN = """async turns => {
    const began = performance.now(), times = [];
    location.hash = '#/threads/long';
    for (const wanted of [1, turns]) {
        while (document.getElementsByClassName('turn').length < wanted) await new Promise(requestAnimationFrame);
        times.push(await new Promise(requestAnimationFrame) - began);
    }
    return times;
}"""
FRAMES = """async step => {
    const times = [];
    while (times.length <= 300) {
        document.querySelector('.scroller').scrollTop -= step;
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, at) => time - times[at]);
}"""


def turn(n):
    rows = [{"parcel": parcel, "city": "杭州"} for parcel in range(3)]
    return [
        HumanMessage(f"问题 {n}: where is my order?", id=f"q{n}"),
        AIMessage("", id=f"c{n}", tool_calls=[{"name": "track", "args": {"order": n}, "id": f"k{n}"}]),
        ToolMessage("In Hangzhou", id=f"t{n}", tool_call_id=f"k{n}", artifact=rows),
        AIMessage(ANSWER, id=f"a{n}"),
    ]


def report(name, page, step):
    """Frame times suffer on a busy machine, so the page's own CPU time is given too."""
    chrome = page.context.new_cdp_session(page)
    chrome.send("Performance.enable", {"timeDomain": "threadTicks"})
    frames = page.evaluate(FRAMES, step)
    spent = next(m["value"] for m in chrome.send("Performance.getMetrics")["metrics"] if m["name"] == "TaskDuration")
    chrome.detach()
    cuts = statistics.quantiles(frames, n=20)
    print(f"{name}: median frame {cuts[9]:.0f} ms, 95th percentile {cuts[18]:.0f} ms", end=", ")
    print(f"{1000 * spent / len(frames):.1f} ms of CPU a frame")


def measure(site, page):
    with Agent(database=site.database) as agent:
        agent.thread("long", user="ana").call("calculate", {"expression": "1"})
        messages = [message for n in range(TURNS) for message in turn(n)]
        agent.graph.update_state({"configurable": {"thread_id": "long"}}, {"messages": messages}, as_node="model")
    visitor = Visitor(page, None)
    page.goto(site.start(agent="tests.web.served:agent").url)
    visitor.sign_in(site.key("ana"))
    visitor.composer.wait_for()

    print("Opening: the end shows in {:.0f} ms, and all is drawn in {:.0f} ms".format(*page.evaluate(OPEN, TURNS + 1)))
    report("Scrolling 100 px a frame", page, 100)
    visitor.send({"say": "word 你好 " * 600, "chunks": 600, "pace": 0.02})
    visitor.answers.nth(TURNS).wait_for()
    report("Streaming a reply", page, 0)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        temporary_database() as url,
        standin.serving() as model,
        Site(url, model, Path(folder)) as site,
        sync_playwright() as playwright,
    ):
        measure(site, playwright.chromium.launch(executable_path=chromium.find(), args=["--disable-gpu"]).new_page())
