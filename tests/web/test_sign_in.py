"""Getting in, staying apart, and being put out."""

import getpass
import os
import re
import subprocess
import sys

import httpx
import psycopg
from playwright.sync_api import expect

from tests.processes import Forked
from tests.server.harness import ROOT
from tests.standin import calls
from tests.web.relay import Relay


def test_the_printed_link_signs_the_local_user_in_once(web, visit):
    link = web.invitation.split()[-1]
    local = visit(url=link)

    expect(local.page.locator(".account")).to_contain_text(getpass.getuser())
    assert "link" not in local.page.url
    assert local.page.context.cookies() == []
    expect(local.open_tab("tools").locator("summary", has_text="refund")).to_be_visible()
    local.page.reload()
    expect(local.composer).to_be_visible()

    late = visit(url=link)
    expect(late.page.get_by_role("alert")).to_contain_text("has been used")
    assert link.partition("=")[2] not in str(web.process.log())


def test_a_second_user_finds_nothing_of_the_first(web, visit, account):
    ana, ben = account("refunds"), account()
    ana.post("/memories", json={"text": "Likes oolong"}).raise_for_status()
    visitor = visit(ana)
    visitor.chat(calls(("email", {"to": "li"})), "Sent.", text="Ana's secret")
    visitor.composer.fill("half a thought")
    address, token = visitor.page.url, visitor.page.evaluate("localStorage['treadle:/:token']")

    with visitor.page.expect_response("**/session"):
        visitor.button("Sign out").click()
    visitor.sign_in("trd_wrong")
    expect(visitor.page.get_by_role("alert")).to_contain_text("unknown")
    assert httpx.get(f"{web.url}/me", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert visitor.page.evaluate("sessionStorage.length + localStorage.length") == 0

    visitor.sign_in(ben.key)
    expect(visitor.page.get_by_text("Your chats will be listed here.")).to_be_visible()
    visitor.page.goto(address)
    expect(visitor.page.get_by_text("This chat was not found")).to_be_visible()
    expect(visitor.open_tab("audit")).to_contain_text("Nothing yet.")
    tools = visitor.open_tab("tools")
    expect(tools).to_contain_text("track")
    expect(tools).not_to_contain_text("refund")
    expect(tools.locator("summary")).to_have_count(0)  # no forms without tools:call
    assert ben.get("/memories").json() == []


def test_revoking_the_key_ends_the_session_and_keeps_the_draft(web, ana):
    def revoke_first(route):
        with psycopg.connect(web.database) as connection:
            connection.execute("UPDATE treadle.api_keys SET revoked_at = now() WHERE user_id = %s", [ana.account.user])
        route.continue_()

    # Any earlier, and a request that the page makes by itself could end the session before the message is sent.
    ana.page.route(re.compile(r"/threads$|/runs"), revoke_first, times=1)
    ana.send(text="Still there?")
    expect(ana.page.get_by_role("alert")).to_contain_text("Your session has ended")

    ana.sign_in(web.key(ana.account.user))
    expect(ana.composer).to_have_value("Still there?")


def test_what_the_page_says_of_the_server_stays_true(web, visit, account):
    with Relay(web.url) as relay:
        ana = visit(url=relay.url)
        expect(ana.page.locator("#key")).to_be_visible()
        keyless = account().get("/me").json()
        keyless["agents"][0]["model_problem"] = {"error": "ModelKeyError", "message": "Set DEEPSEEK_API_KEY."}
        ana.page.route("**/me", lambda route: route.fulfill(json=keyless), times=1)
        ana.sign_in(account().key)
        expect(ana.page.get_by_role("note")).to_contain_text("no key")
        expect(ana.page.get_by_role("note")).to_have_count(0)

        relay.cut()
        ana.page.get_by_role("searchbox").fill("tea")
        expect(ana.page.get_by_role("alert")).to_contain_text("could not be reached")
        relay.down = False
        expect(ana.page.get_by_role("alert")).to_have_count(0)

        session = {"Authorization": f"Bearer {ana.page.evaluate('localStorage[`treadle:/:token`]')}"}
        other_tab = ana.new_tab()
        expect(other_tab.composer).to_be_visible()
        relay.cut()
        ana.button("Sign out").click()
        expect(other_tab.composer).to_have_count(0)
        expect(ana.page.get_by_role("alert")).to_contain_text("has not ended it yet")
        assert ana.page.evaluate("localStorage.length") == 0
        relay.down = False
        expect(ana.page.get_by_role("alert")).to_have_count(0)
        assert httpx.get(f"{web.url}/me", headers=session).status_code == 401


def test_mounted_with_the_applications_own_sign_in_and_no_model_key(visit, database, tmp_path):
    command = [sys.executable, "-m", "uvicorn", "--factory", "tests.web.served:mounted", "--port", "0"]
    options = {"env": os.environ | {"PYTHONPATH": str(ROOT)}, "stderr": subprocess.PIPE, "text": True}
    with Forked([*command, "--no-access-log"], **options) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))
            staff = visit(url=f"{url}/help/chat", extra_http_headers={"x-staff": "mei"})
            expect(staff.page.get_by_role("note")).to_contain_text("Set DEEPSEEK_API_KEY")
            expect(staff.button("Sign out")).to_have_count(0)

            form = staff.open_tab("tools").locator("li", has_text="calculate")
            form.locator("summary").click()
            form.get_by_label("expression").fill("15*8")
            staff.button("Call", form).click()
            expect(staff.card("calculate").locator(".call-result")).to_contain_text("120")
            expect(staff.threads).to_have_text(["calculate"])

            staff.page.goto(f"{url}/help/chat/docs")
            expect(staff.page.get_by_text("/threads/{thread_id}/calls/{key}/cancel")).to_be_visible()
        finally:
            server.kill()
