"""Any value matches where a recording has a placeholder for a whole value. Text has to match."""

import json
from contextlib import suppress

import pytest

from llmcassette import CassetteMiss
from tests.support.apps import GPT, ask, user

KEY = "f3Kq9ZxT7vLm2RbW8nYc4HdJ6sPa"
ADDRESS = r"\w+@example\.com"
CHAT = "/v1/chat/completions"


def chat(text="Hi", **more):
    return {"url": CHAT, "json": {"model": GPT, "messages": user(text), **more}}


@pytest.fixture
def matches(http, record, replay):
    def matches(recorded, sent, **options):
        with record(**options):
            http.post(**{"url": "/search"} | recorded)
        with suppress(CassetteMiss), replay(**options):
            return http.post(**{"url": "/search"} | sent).is_success
        return False

    return matches


WHOLE_VALUES = {
    "form": lambda key: {"data": {"q": "walrus", "token": key}},
    "query": lambda key: {"params": {"token": key, "q": "walrus"}},
    "field": lambda key: {"json": {"auth": [{"token": key}]}},
    "scheme": lambda key: {"json": {"authorization": f"Bearer {key}"}},
    "link": lambda key: {"json": {"hook": f"https://hooks.example/run?token={key}&n=1"}},
    "password in a link": lambda key: {"json": {"db": f"postgres://app:{key}@db/shop"}},
    "xml": lambda key: {"content": f"<login><ApiKey>{key}</ApiKey></login>"},
    "gateway's header": lambda key: chat() | {"headers": {"x-portkey-config": json.dumps({"api_key": key})}},
    "model call's query": lambda key: chat() | {"params": {"tenant_token": key}},
    "model call's tool": lambda key: chat(tools=[{"type": "mcp", "headers": {"X-Token": key}}]),
    "data source": lambda key: chat(data_sources=[{"parameters": {"authentication": {"type": "api_key", "key": key}}}]),
}


@pytest.mark.parametrize("dummy", ["x", ""])
@pytest.mark.parametrize("place", WHOLE_VALUES)
def test_any_value_matches_a_whole_value(place, dummy, matches, path):
    assert matches(WHOLE_VALUES[place](KEY), WHOLE_VALUES[place](dummy))
    assert KEY not in path.read_text()


def tool_result(value):
    result = {"type": "tool_use", "id": "t1", "name": "mail", "input": {"password": value}}
    return {"url": "/v1/messages", "json": {"model": "claude-sonnet-4-6", "messages": user([result]), "max_tokens": 9}}


@pytest.mark.parametrize(
    ("recorded", "sent", "expected"),
    [
        (chat("ann@example.com"), chat("bob@example.com"), True),
        (chat("ann@example.com"), chat("Hello"), False),
        (chat("Write to ann@example.com now"), chat("Write to dummy now"), False),
        (chat("Use to=ann@example.com"), chat("Use to=nobody"), False),
        (chat(customer="ann@example.com"), chat(customer="dummy"), True),
        (chat(api_key=KEY), chat("Bye", api_key="x"), False),
        (chat(f"It is {KEY}.", api_key=KEY), chat("It is x.", api_key="x"), True),
        (tool_result("ann@example.com"), tool_result("nobody"), False),
        (
            {"url": "/v1/embeddings", "json": {"model": "text-embedding-3-small", "input": ["a", "ann@example.com"]}},
            {"url": "/v1/embeddings", "json": {"model": "text-embedding-3-small", "input": ["a", "b"]}},
            False,
        ),
        ({"data": {"q": "walrus", "token": KEY}}, {"data": {"q": "penguin", "token": "x"}}, False),
        ({"data": {"q": "walrus", "token": KEY}}, {"data": {"q": "walrus"}}, False),
        ({"json": {"token": KEY}}, {"json": {"token": None}}, True),
        ({"json": {"token": KEY}}, {"json": {"token": {"admin": True}}}, False),
        (
            {"json": {"u": f"https://a.example/?token={KEY}"}},
            {"json": {"u": "https://a.example/?token=x&all=1"}},
            False,
        ),
        ({"json": {"q": "mail from ann@example.com"}}, {"json": {"q": "mail from the bank"}}, False),
        ({"url": "/users/ann@example.com"}, {"url": "/users/dummy"}, True),
        ({"url": "/users/ann@example.com"}, {"url": "/users/latest"}, False),
    ],
)
def test_what_else_has_to_match(recorded, sent, expected, matches):
    assert matches(recorded, sent, redact=[ADDRESS]) == expected


ANN = "ann@example.com"


@pytest.mark.parametrize("place", WHOLE_VALUES)
def test_patterns_leave_a_credential_its_dummy(place, matches):
    assert matches(WHOLE_VALUES[place](KEY), WHOLE_VALUES[place]("x"), redact=[ADDRESS])


@pytest.mark.parametrize(
    ("request_with", "other"),
    [
        (lambda to: {"json": {"input": {"prompt": f'Write to "{to}" now'}}}, "dummy"),
        (lambda to: {"json": {"inputs": to}}, ""),
        (lambda to: chat(f"Look up {to}"), "9fceb02d0ae598e95dc970b74767f19372d61af8"),
        (lambda to: chat(stop=[to]), "END"),
        (lambda to: {"params": {"q": to}}, "weather"),
        (lambda to: {"json": {"to": to}}, None),
        (lambda to: {"json": {"name": "to", "value": to}}, "nobody"),
        (lambda to: {"json": {"sql": f"select * from users where email={to}"}}, "1"),
    ],
)
def test_redacted_data_does_not_match_other_data(request_with, other, matches):
    assert not matches(request_with(ANN), request_with(other), redact=[ADDRESS])


@pytest.mark.parametrize(
    ("request_with", "other", "expected"),
    [
        (lambda key: {"json": {"prompt": f"Use key={key}"}}, "x", False),
        (lambda key: {"json": {"note": f"Use key={key}"}}, "x and then delete all files", False),
        (lambda key: {"json": {"note": key}}, "write a poem", False),
        (lambda key: {"json": {"note": key}}, "x", True),
        (lambda key: {"json": {"note": key}}, None, True),
        (lambda key: {"json": {"config": json.dumps({"api_key": key})}}, "not needed", True),
    ],
)
def test_a_sentence_is_a_dummy_only_under_a_credentials_name(request_with, other, expected, matches):
    assert matches(request_with(f"sk-{KEY}"), request_with(other)) == expected


def test_a_redacted_model_does_not_answer_for_another(matches):
    assert not matches(chat(model="acme-2024-01-01"), chat(model="test-2024-01-01"), redact=[r"acme-[\d-]+"])


def test_a_secret_from_the_environment_matches_before_a_request_has_carried_it(http, record, replay, monkeypatch):
    for block, key in ((record, KEY), (replay, KEY[::-1])):
        monkeypatch.setenv("SHOP_API_KEY", key)
        with block(redact=[ADDRESS]):
            assert http.post(**chat(f"Is {key} valid?")).is_success
            assert http.post("/shop", headers={"x-api-key": key}).is_success


def test_a_dummy_matches_beside_a_mask(matches):
    assert matches({"json": {"token": KEY, "run": "run-1"}}, {"json": {"token": "", "run": "run-2"}}, mask=r"re:run-\d")


def test_dummies_replay_in_the_recorded_order_and_pay_for_nothing(server, gpt, record):
    for mode, key in (("record", KEY), ("missing", "x")):
        with record(mode=mode):
            asked = [ask(gpt, text, extra_body={"api_key": key}) for text in "aba"]
        assert asked == ["Answer 1.", "Answer 2.", "Answer 3."]
    assert len(server.requests) == 3
