import base64
import itertools
import logging
import time

import pytest
from langchain_core.tools import ToolException

from tests.tools.calling import invoke, result_of
from tests.tools.fakes import KEY
from treadle.tools import http, search_web

SEARXNG, DEEPSEEK = "/searxng/search", "/v1/tools/search"


@pytest.fixture
def searxng(services, monkeypatch):
    monkeypatch.setenv("TREADLE_SEARXNG_URL", f"{services.url}/searxng/")
    return services


@pytest.fixture
def deepseek(services, monkeypatch):
    monkeypatch.setenv("TREADLE_DEEPSEEK_SEARCH", "true")
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    return services


async def test_searxng_gives_numbered_pages_and_an_artifact(searxng, thread_with):
    args = {"query": " 杭州 美食 ", "max_results": 2, "language": "zh_cn"}

    result = result_of(await thread_with(search_web).acall("search_web", args))

    assert result.text == "[1] 标题 1\nhttps://example.com/1\n摘要 1\n\n[2] 标题 2\nhttps://example.com/2\n摘要 2"
    assert result.artifact[1] == {"title": "标题 2", "url": "https://example.com/2", "text": "摘要 2", "published": ""}
    assert searxng.requests[0].params == {"q": "杭州 美食", "format": "json", "language": "zh-CN"}


def test_the_header_that_the_limiter_wants_does_not_choose_the_language(searxng):
    invoke(search_web, query="杭州")

    [request] = searxng.requests
    assert (request.headers["Accept-Language"], request.params["language"]) == ("en", "all")


def test_searxngs_commands_are_searched_for_as_words(searxng):
    assert len(invoke(search_web, query="bash !! :wq a:b").artifact) == 5
    assert searxng.requests[0].params["q"] == 'bash "!!" ":wq" a:b'


def test_repeats_and_what_is_no_web_page_are_dropped(searxng):
    urls = ["https://example.com/a", "javascript:void(0)", None, "https://example.com/a", "http://example.com/b"]
    reply = {"results": [{"url": url} for url in urls], "unresponsive_engines": [["bing", "timeout"]]}
    searxng.instead[SEARXNG] = 200, reply

    assert [hit["url"] for hit in invoke(search_web, query="a").artifact] == [urls[0], urls[-1]]


def test_no_results_is_an_answer(searxng):
    searxng.instead[SEARXNG] = 200, {"results": [], "unresponsive_engines": []}

    result = invoke(search_web, query="a")

    assert (result.status, result.artifact) == ("success", [])
    assert "found nothing" in result.text


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (200, {"results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]}, r"did not answer \(bing: CAPTCHA\)"),
        (200, "<html>Sign in</html>", "cannot be read. This is an outage"),
        (200, {"message": "maintenance"}, "cannot be read"),
        (200, lambda: itertools.repeat(" " * 100_000), "more than 2,000,000 bytes"),
        (None, "", "could not be reached"),
        (302, "", "check its address"),
        (400, "<html>", "gave no reason"),
        (403, "", "add json to search.formats"),
        (400, {"error": "Unknown engine"}, "request: Unknown engine"),
        (429, "", "pass_ip"),
        (502, "", "This is an outage"),
    ],
)
def test_a_failure_is_never_no_results_nor_a_billed_search(searxng, deepseek, status, body, said):
    searxng.instead[SEARXNG] = status, body

    with pytest.raises(ToolException, match=said):
        invoke(search_web, query="a")
    assert [request.path for request in searxng.requests] == [SEARXNG]


def test_a_reply_that_trickles_meets_the_deadline(searxng, monkeypatch):
    monkeypatch.setattr(http, "SECONDS", 0.2)
    searxng.instead[SEARXNG] = 200, lambda: (time.sleep(0.02) or "\n" for _ in itertools.count())

    with pytest.raises(ToolException, match=r"did not answer within 0\.2 s"):
        invoke(search_web, query="a")


def test_a_password_in_the_address_is_sent_and_never_logged(services, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("TREADLE_SEARXNG_URL", services.url.replace("//", "//me:hunter2%40@") + "/searxng/search")

    invoke(search_web, query="a")

    assert services.requests[0].headers["Authorization"] == f"Basic {base64.b64encode(b'me:hunter2@').decode()}"
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("suffix", ["", "/v1/", "/beta"])
def test_deepseek_gives_short_content_and_the_whole_summary(deepseek, monkeypatch, suffix):
    monkeypatch.setenv("DEEPSEEK_API_BASE", deepseek.url + suffix)

    result = invoke(search_web, query="新闻", max_results=1, language="zh-CN")

    assert deepseek.requests[0].params == {"query": "新闻 lang:zh", "count": 1, "need_content": False}
    assert result.text == f"[1] 新闻 (2026-10-20)\nhttps://example.com/0\n{'长' * 400}…"
    assert result.artifact[0]["text"] == "长" * 800


@pytest.mark.parametrize("summary", [{}, {"summary": ""}, {"summary": None}])
def test_a_page_with_no_summary_has_its_snippet(deepseek, summary):
    deepseek.instead[DEEPSEEK] = 200, {"results": [{"url": "https://example.com", "snippet": "短"} | summary]}

    [page] = invoke(search_web, query="a").artifact

    assert page == {"title": "", "url": "https://example.com", "text": "短", "published": ""}


def test_a_query_too_long_for_deepseek_is_not_sent(deepseek):
    with pytest.raises(ToolException, match="Shorten it to 120"):
        invoke(search_web, query="长" * 121, language="zh")
    assert deepseek.requests == []


@pytest.mark.parametrize(
    ("key", "said"),
    [("sk-hunter2", "check DEEPSEEK_API_KEY"), ("sk-hunter2\nx", "malformed"), ("sk-hunter2密", "malformed")],
)
def test_a_wrong_key_is_named_and_not_shown(deepseek, monkeypatch, thread_with, caplog, key, said):
    monkeypatch.setenv("DEEPSEEK_API_KEY", key)

    result = result_of(thread_with(search_web).call("search_web", {"query": "a"}))

    assert (result.status, said in result.text) == ("error", True)
    assert "hunter2" not in result.text + caplog.text


def test_a_deepseek_key_alone_bills_nothing(services, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)

    with pytest.raises(ToolException, match=r"not set up.*TREADLE_SEARXNG_URL"):
        invoke(search_web, query="a")
    assert services.requests == []
