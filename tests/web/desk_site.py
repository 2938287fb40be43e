"""A server for the desk's tests, its customers, and the people at its desk."""

from uuid import uuid4

import httpx
import psycopg
from playwright.sync_api import expect

from tests.server.harness import user
from tests.standin import calls, script
from tests.web.visitor import Visitor

APPROVER = "refunds:approve"
SUPERVISOR = (APPROVER, "threads:staff", "effects:settle")
OVERFLOWING = """[...document.querySelectorAll(
    'html, .split-item, .split-rows, .scroller, .audit, .overview, .timeline')]
    .filter(e => e.scrollWidth > e.clientWidth).map(e => e.className)"""


class Account(httpx.Client):
    """A new user, over HTTP."""

    def __init__(self, site, name, *permissions):
        self.user = f"{name}-{uuid4().hex[:4]}"
        self.key = site.key(self.user, *permissions)
        super().__init__(base_url=site.url, headers={"x-api-key": self.key}, timeout=30)

    def call(self, *made, text="Go", title=None):
        """Have the model make these calls, one after another, in a new thread. Return the thread's id."""
        thread = self.post("/threads", json={"title": title} if title else {}).raise_for_status().json()["thread_id"]
        message = script(*(calls(each) for each in made), "One **moment**.", text=text)
        run = {"assistant_id": "agent", "input": user(message)}
        self.post(f"/threads/{thread}/runs/wait", json=run).raise_for_status()
        return thread

    def requests(self, thread):
        return self.get(f"/threads/{thread}/approvals").json()


def run_sql(site, statement, *params):
    with psycopg.connect(site.database, autocommit=True) as connection:
        connection.execute(statement, params)


class Reviewer(Visitor):
    """A person at the desk."""

    def __init__(self, page, account, faults):
        super().__init__(page, account, faults)
        self.rows = page.locator(".desk-row")
        self.item = page.locator(".split-item")
        self.preview = self.item.locator(".approval-words").first
        self.tabs = page.get_by_role("navigation").get_by_role("link")
        self.reply = page.locator("#reply")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def wait_until_ready(self, key):
        expect(self.page.locator(f"button[aria-keyshortcuts={key}]")).to_be_enabled()

    def act(self, key):
        """Press the button that has this key."""
        self.wait_until_ready(key)
        self.press(key.lower(), "Enter")

    def catch_up(self):
        """Have the page poll now, as it does when its tab is shown."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def check_quality(self):
        assert self.barriers() == []
        assert self.page.evaluate(OVERFLOWING) == []
