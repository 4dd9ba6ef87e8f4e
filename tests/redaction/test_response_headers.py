"""What is kept of a response: which headers, in what form, and no credential that became known elsewhere."""

import pytest

from tests.support.apps import GPT, user
from tests.support.server import Reply, _Handler

KEY = "zq81" + "Vt5m" * 6


@pytest.fixture
def replayed(server, http, record, replay):
    """The headers that replay gives for a response that had `received`."""

    def replayed(received, method="GET", url="/page", options=None, **request):
        server.script(Reply(headers=received))
        for block in (record, replay):
            with block(**options or {}):
                response = http.request(method, url, **request)
        return response.headers

    return replayed


@pytest.mark.parametrize(
    ("cookie", "expected"),
    [
        ("a=1; Max-Age=0", "a=; Max-Age=0"),
        ("a=1; Max-Age=-1; Path=/", "a=; Path=/; Max-Age=0"),
        ("a=1; Expires=Mon, 01 Jan 2024 00:00:00 GMT", "a=; Max-Age=0"),
        ("a=1; Expires=Tue, 02 Jan 2024 00:00:00 GMT", "a=placeholder"),
        ("a=1; Expires=soon", "a=placeholder"),
        ("a=1; Expires=Mon, 01 Jan 99999 00:00:00 GMT", "a=placeholder"),
        ("a=b=c", "a=placeholder"),
    ],
)
def test_a_cookie_is_deleted_only_if_it_has_ended_by_the_servers_clock(cookie, expected, replayed, monkeypatch):
    monkeypatch.setattr(_Handler, "date_time_string", lambda _: "Mon, 01 Jan 2024 00:00:00 GMT")
    assert replayed({"set-cookie": cookie})["set-cookie"] == expected


def test_each_of_several_cookies_replays(replayed):
    headers = replayed({"set-cookie": "a=1", "Set-Cookie": "b=2"})
    assert headers.get_list("set-cookie") == ["a=placeholder", "b=placeholder"]


def test_keep_headers_keeps_a_cookies_plain_value(replayed):
    assert replayed({"set-cookie": "theme=dark"}, options={"keep_headers": "set-cookie"})["set-cookie"] == "theme=dark"


def test_a_model_calls_validators_are_not_kept(replayed):
    body = {"model": GPT, "messages": user("Hi")}
    assert "etag" not in replayed({"etag": '"v1"'}, "POST", "/v1/chat/completions", json=body)


def test_the_length_that_head_asks_for_replays(replayed, monkeypatch):
    def head(handler):
        handler.send_response(200)
        handler.send_header("content-length", "1234")
        handler.send_header("x-internal", "1")
        handler.end_headers()

    monkeypatch.setattr(_Handler, "do_HEAD", head, raising=False)
    headers = replayed({}, "HEAD")
    assert (headers["content-length"], "x-internal" in headers) == ("1234", False)


def test_the_length_of_a_body_is_not_stored(replayed, path):
    replayed({})
    assert "content-length" not in path.read_text()


def test_a_value_that_both_sides_send_for_their_own_reasons_is_no_echo(replayed):
    assert "x-format" not in replayed({"x-format": "text/html"}, headers={"accept": "text/html"})


def test_a_key_in_the_environment_is_removed_though_no_request_carries_it(server, http, record, path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    server.script(Reply(f"Settings: {KEY}".encode()))
    with record():
        http.get("/page")
    assert KEY not in path.read_text()


def test_a_credential_is_removed_from_a_response_that_came_before_any_request_carried_it(server, http, record, path):
    server.script(Reply(f"Use {KEY} next".encode()))
    with record():
        http.get("/first")
        http.get("/other")
        http.get("/second", headers={"authorization": f"Bearer {KEY}"})
    assert KEY not in path.read_text()
