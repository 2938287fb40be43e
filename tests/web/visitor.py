"""A person at the page. They find things as a screen reader would: by role and name."""

import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.standin import script

PAUSE = "‖"
PHONE = {"viewport": {"width": 375, "height": 720}, "is_mobile": True, "has_touch": True}


class Visitor:
    def __init__(self, page, account, faults=None):
        self.page, self.account = page, account
        self.faults = [] if faults is None else faults
        self.composer = page.locator("#composer")
        self.answers = page.locator(".markdown")
        self.said = page.locator(".bubble")
        self.threads = page.locator(".thread a")
        page.on("pageerror", lambda error: self.faults.append(error.stack or error.message))
        page.on("console", self._hear)

    def _hear(self, message):
        # A refused request is logged too, and the page is meant to meet those.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def card(self, tool):
        return self.page.get_by_role("group", name=tool, exact=True)

    def go_stale(self):
        """From now on, a thread that this page opens is never heard from, as on a connection that drops traffic."""
        self.page.route(re.compile(r"/threads/[^/]+/stream"), lambda _: None)

    def new_tab(self, *, stale=False):
        """The same person, at the same address in another tab."""
        tab = Visitor(self.page.context.new_page(), self.account, self.faults)
        if stale:
            tab.go_stale()
        tab.page.goto(self.page.url)
        return tab

    def sign_in(self, key):
        self.page.locator("#key").fill(key)
        self.page.keyboard.press("Enter")

    def send(self, *steps, text="Go"):
        self.composer.fill(script(*steps, text=text) if steps else text)
        self.page.locator(".composer button:has(.icon-arrow-up):not([aria-disabled=true])").click()

    def chat(self, *steps, text="Go"):
        """Send, and wait for the run to end."""
        before = self.said.count()
        self.send(*steps, text=text)
        expect(self.said).to_have_count(before + 1)
        self.wait_until_idle()

    def wait_until_idle(self):
        expect(self.page.locator(".transcript:not(.busy)")).to_be_visible()

    def open_tab(self, name):
        if not self.page.get_by_role("tablist").count():
            self.page.locator("main > header button[aria-expanded]").click()
        self.page.locator(f"#tab-{name}").click()
        return self.page.get_by_role("tabpanel")

    def delete(self, name):
        self.button(f"Delete {name}").press("Enter")
        self.button("Delete", self.page.get_by_role("alertdialog")).click()
        expect(self.page.get_by_role("alertdialog")).to_have_count(0)

    def stored(self):
        """The messages of the open thread, as the API has them."""
        thread = self.page.url.rpartition("/")[2]
        return self.account.get(f"/threads/{thread}/state").json()["values"]["messages"]

    def barriers(self, within="html"):
        """What axe finds, of any impact."""
        is_injected = self.page.evaluate("'axe' in window")
        axe = Axe(axe_script="0") if is_injected else Axe()
        results = axe.run(self.page, within, options={"resultTypes": ["violations"], "preload": False})
        found = results.response["violations"]
        return [(each["id"], each["impact"], [node["html"][:200] for node in each["nodes"]]) for each in found]
