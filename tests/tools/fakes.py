"""Strict stand-ins for Open-Meteo, SearXNG and DeepSeek's search, on loopback. The places and figures are made up."""

import contextlib
import json
import re
import threading
from datetime import UTC, date, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit
from zoneinfo import ZoneInfo

KEY = "sk-test-secret"
CHINA, US = {"en": "China", "zh": "中国"}, {"en": "United States"}
# Names, region, country, zone and population. Small places come first, as they may from the real geocoder.
PLACES = [
    ({"en": "Beijing", "zh": "北京"}, {"en": "Chongqing", "zh": "重庆市"}, CHINA, "Asia/Shanghai", 0),
    ({"en": "Beijing", "zh": "北京市"}, {"en": "Beijing", "zh": "北京市"}, CHINA, "Asia/Shanghai", 18_000_000),
    ({"en": "Hangzhou", "zh": "杭州"}, {"en": "Zhejiang", "zh": "浙江"}, CHINA, "Asia/Shanghai", 9_000_000),
    ({"en": "Chaoyang", "zh": "朝阳"}, {"en": "Liaoning", "zh": "辽宁"}, CHINA, "Asia/Shanghai", 400_000),
    ({"en": "Chaoyang", "zh": "朝阳"}, {"en": "Beijing", "zh": "北京市"}, CHINA, "Asia/Shanghai", 3_000_000),
    ({"en": "Portland"}, {"en": "Maine"}, US, "America/New_York", 66_000),
    ({"en": "Portland"}, {"en": "Oregon"}, US, "America/Los_Angeles", 650_000),
    ({"en": "Hyderabad"}, {"en": "Telangana"}, {"en": "India"}, "Asia/Kolkata", 7_000_000),
    ({"en": "Hyde"}, {"en": "England"}, {"en": "United Kingdom"}, "Europe/London", 35_000),
    ({"en": "Kiritimati"}, {}, {"en": "Kiribati"}, "Pacific/Kiritimati", 5_000),
    ({"en": "Pago Pago"}, {}, {}, "Pacific/Pago_Pago", 11_000),
    ({"en": "Atlantic Ocean"}, {}, {}, "", 0),
]
DAILY = {
    "weather_code": 61,
    "temperature_2m_min": -5.0,
    "temperature_2m_max": 10.0,
    "precipitation_sum": 0.0,
    "precipitation_probability_max": 40,
    "wind_speed_10m_max": 12.5,
}
CURRENT = {"weather_code": 0, "temperature_2m": 0.0, "apparent_temperature": -5.0, "relative_humidity_2m": 30}


def refuse(reason):
    return 400, {"error": True, "reason": reason}


def geocode(name, language="en", count="10"):
    def local(names):
        return names.get(language) or names.get("en")

    wanted, _, region = (part.strip().lower() for part in name.partition(","))
    results = []
    for number, (names, area, country, zone, population) in enumerate(PLACES, 1):
        known = [names["en"].lower(), local(names).lower()]
        matches = wanted in known or (len(wanted) > 2 and any(each.startswith(wanted) for each in known))
        if matches and region in ("", area.get("en", "").lower(), country.get("en", "").lower()):
            place = {"id": number, "name": local(names), "latitude": number, "longitude": -number, "timezone": zone}
            place |= {"admin1": local(area), "country": local(country), "population": population}
            results.append({key: value for key, value in place.items() if value})
    if not 1 <= int(count) <= 100:
        return refuse("Parameter count must be between 1 and 100.")
    return 200, {"generationtime_ms": 0.4} | ({"results": results} if results else {})


def weather(archive, latitude, longitude, timezone, start_date, end_date, daily, temperature_unit, current=""):
    now = datetime.now(ZoneInfo(timezone))
    ahead = (date.fromisoformat(start_date) - now.date()).days
    reach = (date.fromisoformat(start_date) - datetime.now(UTC).date()).days
    if start_date != end_date or not (start_date >= "1940" and reach <= 0 if archive else -92 <= reach <= 15):
        return refuse("Parameter 'start_date' is out of allowed range")
    if temperature_unit not in ("celsius", "fahrenheit") or (archive and (current or "probability" in daily)):
        return refuse("Cannot initialize from invalid String value")

    def figure(known, name):
        if ahead > -5 if archive else ahead < -60:
            return None
        return known[name] * 1.8 + 32 if "temperature" in name and temperature_unit == "fahrenheit" else known[name]

    reply = {"daily": {"time": [start_date]} | {name: [figure(DAILY, name)] for name in daily.split(",")}}
    if current:
        reply["current"] = {"time": f"{now:%Y-%m-%d}T09:15"} | {n: figure(CURRENT, n) for n in current.split(",")}
    return 200, reply


def searxng(accept_language, q, format, language="auto"):
    if not accept_language:
        return 429, "Too Many Requests"
    if format != "json":
        return 403, "Forbidden"
    if any(word.startswith("!!") for word in q.split()):
        return 302, ""
    if not re.fullmatch(r"[a-z]{2,3}(-[a-zA-Z]{2})?", language):
        return 400, {"error": "Invalid value for parameter language"}
    pages = [
        {"url": f"https://example.com/{n}", "title": f"标题 {n}", "content": f"摘要\n{n}", "publishedDate": None}
        for n in range(1, 26)
    ]
    return 200, {"query": q, "results": pages, "unresponsive_engines": []}


def deepseek(authorization, query, count=10, need_content=False):
    if authorization != f"Bearer {KEY}":
        return 401, {"error": {"message": f"Your api key {authorization} is invalid"}}
    if not (1 <= len(query) <= 128 and 1 <= count <= 50):
        return 400, {"error": {"message": "invalid query or count"}}
    page = {"title": "新闻", "snippet": "短", "summary": "长" * 800, "content": "", "date": "2026-10-20T08:00:00Z"}
    return 200, {"results": [page | {"url": f"https://example.com/{n}"} for n in range(count)]}


class Handler(BaseHTTPRequestHandler):
    """An unknown path, parameter or variable is an error. `server.instead[path]` replaces a reply."""

    def respond(self):
        url = urlsplit(self.path)
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        params = json.loads(raw) if raw else dict(parse_qsl(url.query))
        self.server.requests.append(SimpleNamespace(path=url.path, params=params, headers=self.headers))
        routes = {
            "GET /geocoding/v1/search": lambda: geocode(**params),
            "GET /forecast/v1/forecast": lambda: weather(False, **params),
            "GET /archive/v1/archive": lambda: weather(True, **params),
            "GET /searxng/search": lambda: searxng(self.headers["Accept-Language"], **params),
            "POST /v1/tools/search": lambda: deepseek(self.headers["Authorization"], **params),
        }
        route = routes.get(f"{self.command} {url.path}", lambda: (404, "Not found"))
        status, body = self.server.instead.get(url.path) or route()
        if status is None:
            return
        self.send_response(status)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for piece in body() if callable(body) else [body if isinstance(body, str) else json.dumps(body)]:
                self.wfile.write(piece.encode())

    do_GET = do_POST = respond

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.instead = f"http://127.0.0.1:{server.server_port}", [], {}
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
