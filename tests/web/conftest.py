"""Chromium against a real `treadle serve`. Tests share both, each as users of its own."""

import threading
from uuid import uuid4

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests import standin
from tests.databases import migrated_database
from tests.server.harness import Site
from tests.web import chromium
from tests.web.host_site import SECRET, HostSite
from tests.web.visitor import PAUSE, Visitor

PATIENCE_MS = 20_000
BUBBLE = """
name = { en = "Shop help", zh = "小店客服" }
greeting = { en = "What would you like to know?", zh = "想了解什么？" }
suggestions = [{ en = "Where is my order?", zh = "我的订单到哪了？" }]
colour = "#5f3dc4"
panels = ["memory"]
tools.refund = { en = "Refund", zh = "退款" }
arguments.amount = { en = "Amount", zh = "金额" }
"""


@pytest.fixture(scope="session")
def web(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    with migrated_database(server) as url, standin.serving() as model, Site(url, model, folder) as site:
        site.shop = site.enter_context(HostSite())
        (folder / "bubble.toml").write_text(f'origins = ["{site.shop.url}"]{BUBBLE}', "utf-8")
        settings = {
            "module": "tests.web.bundled",
            "bubble_file": "bubble.toml",
            "jwt_secret": SECRET,
            "daily_cost": 1000,
        }
        site.process = site.start("--permission", "refunds", agent="tests.web.served:agent", **settings)
        site.shop.chat_url = site.process.url
        site.url, site.invitation = site.process.url, site.process.popen.stdout.readline()
        yield site


# Not for the whole session: while Playwright is up, its event loop counts as running, and async tests cannot start.
@pytest.fixture(scope="package")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium.find(), args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def account(web):
    """`account(*permissions)` is an HTTP client for a new user, with `user` and `key`."""
    clients = []

    def account(*permissions):
        user = f"user-{uuid4().hex[:8]}"
        key = web.key(user, *permissions)
        clients.append(client := httpx.Client(base_url=web.url, headers={"x-api-key": key}, timeout=30))
        client.user, client.key = user, key
        return client

    (web.folder / "effects.log").unlink(missing_ok=True)
    yield account
    for client in clients:
        client.close()


@pytest.fixture
def visit(browser, web):
    """`visit(account)` is a browser of its own, signed in. The test fails if a page throws, or breaks its policy."""
    visitors = []

    def visit(account=None, *, url=f"{web.url}/", **options):
        context = browser.new_context(**{"locale": "en-US", "reduced_motion": "reduce"} | options)
        context.set_default_timeout(PATIENCE_MS)
        visitors.append(visitor := Visitor(context.new_page(), account))
        visitor.page.goto(url)
        if account:
            visitor.sign_in(account.key)
            expect(visitor.composer).to_be_visible()
        return visitor

    yield visit
    for visitor in visitors:
        visitor.page.context.close()
    assert [fault for visitor in visitors for fault in visitor.faults] == []


@pytest.fixture
def ana(visit, account):
    return visit(account("refunds", "tools:call"))


@pytest.fixture
def gate(tmp_path):
    """The file that the `pack` tool waits for."""
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()


@pytest.fixture
def go_on(monkeypatch):
    """The model falls silent at each PAUSE in its reply, until this is called."""
    allowed, deltas = threading.Semaphore(0), standin.deltas

    def pausing(message, *counts):
        first, *rest = message["content"].split(PAUSE)
        yield from deltas(message | {"content": first}, *counts)
        for part in rest:
            allowed.acquire()
            yield {"content": part}

    monkeypatch.setattr(standin, "deltas", pausing)
    yield allowed.release
    allowed.release(100)
