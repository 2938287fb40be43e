"""Text from a user, the model, a tool or a document stays text, and nothing is loaded from elsewhere."""

from playwright.sync_api import expect

from tests.standin import calls
from tests.web.relay import Relay
from tests.web.test_panel import file

MARKUP = "<img src=x onerror=pwned()><marquee>m"


def test_markup_in_every_field(visit, account, gate):
    client = account("tools:call")
    client.post("/memories", json={"text": MARKUP})
    client.put("/store/items", json={"namespace": ["preferences"], "key": MARKUP, "value": {"value": MARKUP}})
    ana = visit(client)

    def stays_text(*places):
        for place in places:
            expect(ana.page.locator(place).first).to_contain_text(MARKUP)
        expect(ana.page.locator("marquee, img:not([src='web/icon.svg']), body script, iframe")).to_have_count(0)

    ana.open_tab("documents").locator("input").set_input_files(file(f"{MARKUP}.txt", f"teapot {MARKUP}"))
    expect(ana.page.get_by_text("1 passage")).to_be_visible()
    stays_text(".row-text")

    made = [
        ("pack", {"until": str(gate), "message": MARKUP}),
        ("show", {"text": MARKUP, "artifact": [{MARKUP: MARKUP}]}),
        ("show", {"text": MARKUP, "artifact": [{"url": "javascript:pwned()", "title": MARKUP, "text": MARKUP}]}),
        ("show", {"text": MARKUP, "fails": True}),
        ("search_knowledge", {"query": "teapot"}),
        ("ship", {"to": f"{MARKUP}\u202e", "order": 1}),
    ]
    ana.send(calls(*made, say=f"{MARKUP}\n\n| {MARKUP} |\n|-|\n\n```{MARKUP}\n{MARKUP}\n```"), text=MARKUP)
    stays_text(".call-progress")
    gate.touch()
    ana.wait_until_idle()
    ana.card("show").first.locator(".call-head").click()
    ana.card("show").last.locator(".call-head").click()
    stays_text("h1", ".thread", ".bubble", ".markdown p", ".markdown th", ".markdown pre", ".call th", ".call td")
    stays_text(".call-result", ".call pre", ".call-error", ".passages summary", ".passages blockquote", ".approval dd")
    expect(ana.card("search_knowledge")).to_contain_text(f"teapot {MARKUP}")
    expect(ana.page.locator(".approval-words")).to_have_text(f"Send {MARKUP}\\u{{202e}} a parcel.")
    expect(ana.page.locator(".transcript a")).to_have_count(0)

    ana.button("Reject").click()
    ana.page.keyboard.insert_text(MARKUP)
    ana.page.keyboard.press("Enter")
    ana.open_tab("audit")
    stays_text(".entry", ".entry-body .fields + .fields")
    ana.open_tab("memory")
    stays_text(".row .hint", "[aria-label=Memories] .row")
    expect(ana.open_tab("tools")).to_contain_text("<img src=x")
    stays_text()


def test_no_image_loads_and_only_web_links_are_links(web, ana):
    with Relay(web.url) as elsewhere:
        image = f"{elsewhere.url}secret.png"
        ana.chat(f"![chart]({image}) [a](javascript:pwned()) [b](/me) [c](#link=x) ![d](data:image/png;base64,AA) a.py")

        expect(ana.answers.locator("img")).to_have_count(0)
        expect(ana.answers.locator("a")).to_have_text(["Image not loaded: chart"])
        expect(ana.answers.locator("a")).to_have_attribute("rel", "noopener noreferrer")
        assert ana.faults == []

        # The policy holds by itself too, should markup ever get through.
        load = "src => new Promise(done => Object.assign(new Image(), {src, onerror: () => done('error')}))"
        assert ana.page.evaluate(load, image) == "error"
        assert (
            ana.page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } }")
            == "TypeError"
        )
        assert elsewhere.clients == []
        ana.page.close()
        ana.faults.clear()


def test_tex_is_typeset_and_prices_are_not(ana):
    formulas = "\\(a_1 \\times b_2\\) and $$x^2$$\n\n$$\na\n=\n- b \\label{composer} \\ref{composer}\n$$"
    others = r"$5 or $10, $$ or $$$, \[1\], `\(code\)`, \(\href{https://a.example}{x}\), \(\frac{<marquee>\)"
    ana.chat(f"{formulas}\n\n{others}")

    expect(ana.answers.locator("math")).to_have_text(["a1×b2", "x2", "a=−b"])
    expect(ana.answers.locator("p").last).to_have_text(
        r"$5 or $10, $$ or $$$, [1], \(code\), \href{https://a.example}{x}, \frac{<marquee>"
    )
    expect(ana.answers.locator("[id], [href], marquee")).to_have_count(0)
