"""Picking, pasting and dropping files."""

from playwright.sync_api import expect

from tests.pictures import phone_photo, square
from tests.web.relay import Relay

GIVE_FILE = """([type, name, text]) => {
    const data = new DataTransfer();
    data.items.add(new File([text], name));
    const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
    const Kind = type === "paste" ? ClipboardEvent : DragEvent;
    document.getElementById("composer").dispatchEvent(new Kind(type, options));
}"""
MARKUP = "<img src=x onerror=pwned()>.txt"


def pick(visitor, name, data):
    visitor.page.locator(".composer input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": data})


def wait_for_uploads(visitor, count):
    expect(visitor.page.locator(".tray > li:not(.refused, :has(progress))")).to_have_count(count)


def test_files_are_picked_pasted_and_dropped_and_outlast_a_reload_and_a_regenerate(web, ana):
    pick(ana, "photo.jpg", phone_photo())
    ana.page.evaluate(GIVE_FILE, ["paste", MARKUP, "Pasted words"])
    ana.page.evaluate(GIVE_FILE, ["drop", "orders.csv", "id;total\n7;19,90"])
    wait_for_uploads(ana, 3)
    ana.page.reload()
    ana.chat("Seen")
    ana.button("Regenerate").click()
    expect(ana.page.locator(".versions")).to_have_text("2 / 2")

    sent = web.standin.sent[-1]["content"]
    assert [block["type"] for block in sent] == ["text", "text", "image_url", "text", "text"]
    assert ("Pasted words" in sent[3]["text"], "id | total\n7 | 19,90" in sent[4]["text"]) == (True, True)
    expect(ana.page.locator(".tray")).to_have_count(0)
    expect(ana.page.locator(".attachments .clipped")).to_have_text([MARKUP, "orders.csv"])
    expect(ana.page.locator(".picture img")).to_have_js_property("naturalWidth", 1341)
    assert ana.barriers(".transcript") == []

    ana.button("photo.jpg").click()
    with ana.page.expect_download() as download:
        ana.page.get_by_role("dialog").get_by_title("Download").click()
    assert (download.value.suggested_filename, download.value.path().read_bytes()) == ("photo.jpg", phone_photo())


def test_a_message_never_goes_without_a_file_that_is_beside_it(web, visit, account):
    with Relay(web.url) as relay:
        ana = visit(account(), url=relay.url, locale="zh-CN")
        ana.composer.fill("看看这个")
        pick(ana, "订单.txt", square())
        expect(ana.page.get_by_role("alert").locator("p").first).to_have_text("请将文件另存为 UTF-8 编码的文本后重试。")
        ana.composer.press("Enter")
        ana.button("移除 订单.txt").click()

        relay.frozen = True
        pick(ana, "a.png", square())
        expect(ana.page.get_by_role("progressbar", name="a.png")).to_be_visible()
        ana.composer.press("Enter")
        expect(ana.composer).to_have_value("看看这个")
        relay.cut()
        relay.frozen = False
        expect(ana.button("重试", ana.page.locator(".tray"))).to_be_visible()
        relay.down = False
        ana.button("重试", ana.page.locator(".tray")).click()
        wait_for_uploads(ana, 1)

        relay.cut()
        ana.composer.press("Enter")
        expect(ana.page.locator(".status").get_by_role("alert")).to_contain_text("未能连接服务器")
        wait_for_uploads(ana, 1)
        relay.down = False
        ana.composer.press("Enter")
        expect(ana.answers).to_have_text(["done"])
        assert [block["type"] for block in ana.stored()[0]["content"]] == ["text", "image"]
