"""A JSON Web Token replays as a token, and no placeholder leaves the machine."""

import base64
import json
import time

import httpx2
import openai
import pytest
import time_machine

from llmcassette import CassetteError, CassetteMiss
from llmcassette.base import urls
from llmcassette.base.api_keys import PLACEHOLDER
from llmcassette.commands.check import check
from tests.support import answers
from tests.support.apps import GPT, ask, user
from tests.support.server import Reply

SIGNATURE = "q7Zx4Vb9Rt6Wy3Hs5Pn8Kd2LfA1cE0gI9kM8oQ7sU6w"
KEY = "zq81" + "Vt5m" * 6


def token_with(**claims):
    parts = [json.dumps(part).encode() for part in ({"alg": "HS256", "typ": "JWT"}, claims)]
    return ".".join([*(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts), SIGNATURE])


def claims_of(token):
    header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in token.split("."))
    assert json.loads(header) == {"alg": "HS256", "typ": "JWT"}
    assert len(signature) == 32
    return json.loads(claims)


PLACES = {
    "field": (lambda token: Reply({"session": token}), lambda response: response.json()["session"]),
    "named field": (lambda token: Reply({"id_token": f"Bearer {token}"}), lambda got: got.json()["id_token"][7:]),
    "text": (lambda token: Reply(token.encode()), lambda response: response.text),
    "cookie": (lambda token: Reply(headers={"set-cookie": f"sid={token}"}), lambda got: got.cookies["sid"]),
    "redirect": (
        lambda token: Reply(status=302, headers={"location": f"/in#id_token={token}"}),
        lambda response: response.headers["location"].partition("=")[2],
    ),
    "stream": (
        lambda token: Reply(answers.sse(token[:30], token[30:]), headers={"content-type": answers.SSE}),
        lambda response: "".join(response.text.split()).replace("data:", ""),
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_token_replays_with_its_claims_and_matches_when_it_is_sent_back(place, server, http, record, replay, path):
    reply, read = PLACES[place]
    server.script(reply(token_with(sub="account-7", scope=["read"])))
    for block in (record, replay):
        with block():
            token = read(http.post("/login"))
            assert claims_of(token) == {"sub": "account-7", "scope": ["read"]}
            assert http.post(f"/me/{token}", json={"note": f"I am {token} now"}).is_success
    assert SIGNATURE not in token + path.read_text()
    assert "eyJ" not in path.read_text()
    assert check(path, None).findings == []


def test_a_token_has_as_long_to_live_as_the_real_one_had(server, http, record, replay):
    with time_machine.travel(1_700_000_000, tick=False), record():
        server.script(*[Reply({"session": token_with(iat=1_700_000_000 - 600, exp=1_700_000_000 + 3000)})] * 2)
        http.post("/login"), http.get("/session")
    with time_machine.travel(1_800_000_000, tick=False) as clock, replay():
        token = http.post("/login").json()["session"]
        clock.shift(5)
        assert http.get("/session").json()["session"] == token
    assert claims_of(token) == {"iat": 1_800_000_000 - 600, "exp": 1_800_000_000 + 3000}


def test_claims_are_redacted_and_two_tokens_stay_two(server, http, record, replay, path):
    claims = {"email": "ann@example.com", "api_key": KEY}
    server.script(Reply({"a": token_with(**claims), "b": token_with(**claims)[:-1] + "A"}))
    for block in (record, replay):
        with block(redact=[r"\w+@example\.com"]):
            tokens = http.post("/login").json()
    assert tokens["a"] != tokens["b"]
    assert all(value.startswith("__REDACTED_") for value in claims_of(tokens["b"]).values())
    assert not [secret for secret in claims.values() if secret in path.read_text()]


def test_only_a_change_of_claims_changes_the_file(server, http, record, path):
    def recorded(number, scope):
        now = int(time.time())
        server.script(Reply({"session": token_with(scope=scope, iat=now - number, exp=now + number, jti=number)}))
        with record():
            http.post("/login")
        return path.read_text()

    assert recorded(100, "read") == recorded(200, "read")
    assert "write" in recorded(300, "write")


CARRIERS = {
    "url": lambda token: {"params": {"session": token}},
    "header": lambda token: {"headers": {"authorization": f"Bearer {token}"}},
    "basic": lambda token: {"auth": ("me", token)},
    "body": lambda token: {"json": {"session": token}},
    "prompt": lambda token: {"json": {"model": GPT, "messages": user(f"Use {token}")}},
}


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("secret", [KEY, token_with(sub="account-7")], ids=["key", "token"])
def test_what_replay_gave_is_never_sent(secret, carrier, server, http, record):
    server.script(Reply({"access_key": secret}))
    with record():
        http.post("/login")
    with pytest.raises(CassetteMiss, match=r"placeholder.*`record`"), record(mode="missing"):
        http.post("/v1/chat/completions", **CARRIERS[carrier](http.post("/login").json()["access_key"]))
    assert len(server.requests) == 1


@pytest.mark.parametrize("carrier", CARRIERS)
def test_nor_is_it_sent_to_a_passthrough_host(carrier, server, http, replay, monkeypatch):
    monkeypatch.setattr(urls, "is_loopback", lambda host: False)
    with pytest.raises(CassetteMiss, match="placeholder"), replay(passthrough=["127.0.0.1"]):
        http.post("/log", **CARRIERS[carrier]("__REDACTED_1__"))
    assert not server.requests


def test_a_replayed_cookie_is_left_out_of_a_live_request(server, http, record):
    server.script(Reply(headers={"set-cookie": f"balancer={KEY}", "Set-Cookie": "lang=en"}))
    with record():
        http.get("/first")
    with record(mode="missing"), httpx2.Client(base_url=server.url, cookies={"theme": "dark"}, verify=False) as client:
        client.get("/first")
        assert client.cookies["balancer"] == "__REDACTED_1__"
        client.post("/second", content=b"hello")
    assert (server.requests[-1].headers["cookie"], server.requests[-1].content) == ("theme=dark", b"hello")


@pytest.mark.parametrize("mode", ["record", "missing"])
def test_a_judge_may_read_this_runs_redacted_calls(mode, gpt, record):
    with record(mode=mode, redact=[r"AC-\d+"]) as cassette:
        ask(gpt, "Close AC-12")
        assert ask(gpt, f"Was this polite? {cassette.calls[0].messages[0]['content']}") == "Answer 2."


def test_a_missing_key_is_named(server, record, monkeypatch):
    for name in ("OPENAI_API_KEY", "GROQ_API_KEY"):
        monkeypatch.setenv(name, PLACEHOLDER)
    with pytest.raises(CassetteError, match=r"has no recording.*\. OPENAI_API_KEY is not set"), record(mode="missing"):
        ask(openai.OpenAI(base_url=f"{server.url}/v1"))
    assert not server.requests
