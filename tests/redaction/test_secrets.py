"""Never a secret on disk, and never a miss because of that."""

import base64
import gzip
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmcassette import CassetteMiss, CassetteWarning, load
from llmcassette.base import streams
from llmcassette.base.exchange import Request, Response
from llmcassette.base.streams import Stream
from llmcassette.redaction.redactor import Redactor
from tests.support import answers
from tests.support.answers import Tool
from tests.support.apps import CLAUDE, GPT, ask, stream, user
from tests.support.server import Reply

# Put together here, so that no scanner takes this file for a leak.
KEY, OTHER_KEY = "zq81" + "Vt5m" * 6, "hw27" + "Kp3x" * 6
SHAPES = [
    "sk-" + "proj-" + "Ab1" * 12,
    "sk-" + "ant-api03-" + "x" * 40,
    "AI" + "za" + "B7c" * 12,
    "AK" + "IA" + "Q7" * 8,
    "gh" + "p_" + "a1" * 18,
    "gs" + "k_" + "Z9" * 20,
    "ya" + "29." + "a0" * 20,
    "ey" + "JhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.c2lnbmF0dXJl",
]


@pytest.fixture
def on_disk(path):
    def everything():
        files = [file for file in path.parent.rglob("*") if file.is_file()]
        return b"".join(
            gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes() for file in files
        ).decode("latin-1")

    return everything


def test_headers_are_kept_by_allow_list(server, http, record, replay, on_disk):
    headers = {
        "Set-Cookie": f"session={KEY}",
        "OpenAI-Organization": "org-acme",
        "X-Request-Id": "req_1",
        "X-Region": "north",
    }
    server.script(Reply({"session": KEY}, headers=headers))
    with record(keep_headers=["X-Region"]):
        assert http.get("/me", headers={"X-Anything": "private words"}).headers["openai-organization"] == "org-acme"
    assert not [text for text in (KEY, "org-acme", "private words") if text in on_disk()]
    with replay():
        assert {"x-request-id": "req_1", "x-region": "north"}.items() <= dict(http.get("/me").headers).items()


@pytest.mark.parametrize(
    "carry",
    [
        lambda key: {"headers": {"Authorization": f"Bearer {key}"}},
        lambda key: {"headers": {"X-Gateway-Token": key}},
        lambda key: {"headers": {"Cookie": f"lang=en; sid={key}"}},
        lambda key: {"auth": ("me", key)},
        lambda key: {"params": {"key": key}},
        lambda key: {"params": {"api_key": key}},
        lambda key: {"json": {"note": f"use {key}", "api_key": key}},
        lambda key: {"data": {"password": key}},
    ],
    ids=["bearer", "custom header", "cookie", "basic", "key", "api_key", "json", "form"],
)
def test_a_carried_credential_is_removed_everywhere_and_any_other_replays(carry, server, http, record, replay, on_disk):
    server.script(Reply({"error": f"Bad key {KEY}!", KEY: 1}, 401, {"location": f"/login/{KEY}"}))
    with record():
        assert KEY in http.post("/tool", **carry(KEY)).text
    assert KEY not in on_disk()
    with replay():
        assert http.post("/tool", **carry(OTHER_KEY)).json()["error"] == "Bad key __REDACTED_1__!"


@pytest.mark.parametrize("replay_key", [OTHER_KEY, "dummy"])
def test_a_key_in_the_prompt_or_url_causes_no_miss(replay_key, gpt, http, record, replay, on_disk):
    for block, key in ((record, KEY), (replay, replay_key)):
        with block():
            assert ask(gpt.with_options(api_key=key), f"My key is {key}.", extra_query={"key": key}) == "Answer 1."
            assert http.get("/search", params={"key": key}).is_success
    assert KEY not in on_disk()


def test_a_short_key_parameter_is_data(http, record, replay, on_disk):
    with record():
        http.get("/models", params={"key": KEY[:18]})
        http.get("/settings", params={"key": "colour"})
    with pytest.raises(CassetteMiss), replay():
        http.get("/settings", params={"key": "size"})
    assert KEY[:18] not in on_disk()


@pytest.mark.parametrize("secret", SHAPES, ids=lambda secret: secret[:5])
def test_well_known_shapes(secret, server, gpt, record, replay, on_disk):
    server.say(Tool("save", {"text": f"line\n{secret}"}))
    for block in (record, replay):
        with block():
            ask(gpt, f"Found {secret}.")
    assert secret not in on_disk()
    with pytest.raises(CassetteMiss) as raised, replay():
        ask(gpt, f"Lost {secret}.")
    assert secret not in str(raised.value)


def test_what_only_looks_like_a_secret_is_spared(server, claude, record, path):
    signature = "Ab3" * 80 + "/sk-" + "Ab3" * 20
    schema = {"type": "object", "properties": {"password": {"type": "string"}, "api_key": {"type": "string"}}}
    text = "A test of task-force-alpha-2024-review and sk-learn-style-estimators-for-all"
    server.say(Tool("log_in", {"password": "hunter2"}))
    with record():
        messages = [
            *user(text),
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": signature}]},
        ]
        claude.messages.create(
            model=CLAUDE, max_tokens=9, messages=messages, tools=[{"name": "log_in", "input_schema": schema}]
        )
    assert "REDACTED" not in path.read_text()


@pytest.mark.parametrize("size", [1, 5, 100])
@pytest.mark.parametrize("secret", [KEY, SHAPES[0]], ids=["carried", "shape"])
def test_a_secret_split_over_stream_events(secret, size, server, gpt, record, replay, on_disk):
    text = f'Say "é"\n{secret} now'
    chunks = answers.chat_chunks(GPT, [text[at : at + size] for at in range(0, len(text), size)])
    server.script(Reply(answers.sse(*chunks, "[DONE]"), headers={"content-type": answers.SSE}))
    with record():
        assert "".join(stream(gpt.with_options(api_key=KEY))) == text
    assert secret[:10] not in on_disk()
    with replay():
        assert "".join(stream(gpt)) == 'Say "é"\n__REDACTED_1__ now'


@given(st.data())
def test_a_secret_is_found_however_it_is_split_over_events_of_any_shape(data):
    text = f'a ": {KEY}\\ b'
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=12)))
    envelope = data.draw(st.sampled_from([{}, {"id": "c1", "created": 1}, {"a": 'x",\\', "b": None}]))
    extras = st.dictionaries(st.sampled_from("ab"), st.sampled_from([None, 0, "b", ":", 'q"', {"type": "t"}]))
    spacing = data.draw(st.sampled_from([(",", ":"), (", ", ": ")]))
    payloads = [
        {**envelope, "before": data.draw(extras), "text": text[start:end], "after": data.draw(extras)}
        for start, end in pairwise([0, *cuts, len(text)])
    ]
    events = [f"data: {json.dumps(payload, separators=spacing)}\n\n" for payload in payloads]
    redactor = Redactor()
    redactor.learn([KEY])
    response = redactor.response(Response(200, {}, Stream("sse", [*events, "data: [DONE]\n\n"])), Request("GET", "/"))
    assert "".join(payload["text"] for payload in response.body.payloads()) == text.replace(KEY, "__REDACTED_1__")


def test_a_secret_split_over_interleaved_choices_plain_events_and_aws_frames(server, http, record, replay):
    halves = [KEY[:12], KEY[12:]]
    choices = [{"index": index, "text": text} for half in halves for index, text in enumerate([half, " and "])]
    frames = [streams.encode(f':event-type=chunk\n\n{{"bytes":base64({{"text":"{half}"}})}}') for half in halves]
    server.script(
        Reply(answers.sse(*choices), headers={"content-type": answers.SSE}),
        Reply(answers.sse(*halves), headers={"content-type": answers.SSE}),
        Reply(iter(frames), headers={"content-type": "application/vnd.amazon.eventstream"}),
    )
    for block in (record, replay):
        with block():
            bodies = [http.get(f"/{number}", headers={"x-api-key": KEY}).content for number in range(3)]
    for text in (bodies[0].decode(), bodies[1].decode(), "".join(streams.decode_aws_events(bodies[2]))):
        assert "__REDACTED_1__" in text
        assert not [half for half in halves if half in text]


def test_two_secrets_stay_two(gpt, record, replay, path):
    with record():
        ask(gpt, f"{SHAPES[0]} {SHAPES[1]} {SHAPES[0]}")
    assert load(path).calls[0].messages == user("__REDACTED_1__ __REDACTED_2__ __REDACTED_1__")
    with pytest.raises(CassetteMiss), replay():
        ask(gpt, f"{SHAPES[0]} {SHAPES[0]} {SHAPES[0]}")


def test_a_secret_that_comes_back_in_the_history_causes_no_miss(server, gpt, record, replay):
    server.say(f"You said {SHAPES[1]} and {SHAPES[0]}")
    for block in (record, replay):
        with block():
            reply = ask(gpt, f"Keep {SHAPES[0]}")
            assert ask(gpt, f"Keep {SHAPES[0]} and {SHAPES[1]}. {reply}") == "Answer 2."


def test_secrets_in_uploads_failed_recordings_remembered_values_and_earlier_calls(server, http, record, on_disk):
    server.script(Reply({"issued": KEY}))
    with pytest.raises(ZeroDivisionError), record() as cassette:
        http.get("/new-key")
        cassette.remember("key", lambda: KEY)
        http.post("/upload", files={"file": b"\xff\0" * 2000 + KEY.encode()}, headers={"api-key": KEY})
        raise ZeroDivisionError
    assert "new-key" in on_disk()
    assert KEY not in on_disk()


def test_a_secret_in_a_base64_text_document(gpt, record, replay, on_disk):
    def app(key):
        document = base64.b64encode(f"{'filler ' * 400}KEY={key}".encode()).decode()
        return ask(
            gpt.with_options(api_key=key),
            [{"type": "file", "file": {"file_data": f"data:text/plain;base64,{document}"}}],
        )

    with record():
        app(KEY)
    assert KEY not in on_disk()
    with replay():
        assert app(OTHER_KEY) == "Answer 1."


def test_own_patterns_even_when_added_later(gpt, record, replay, on_disk):
    with record():
        ask(gpt, "Account AC-1234")
    for mode in ("replay", "missing", "replay"):
        with replay(mode=mode, redact=[r"AC-\d+"]):
            assert ask(gpt, "Account AC-1234", user=mode) == "Answer 1."
    assert "AC-1234" not in on_disk()


def test_a_token_exchange_is_live_whenever_anything_is_and_is_never_stored(server, gpt, http, record, replay, on_disk):
    issued = iter([KEY, OTHER_KEY])
    server.respond = lambda seen: seen.path == "/token" and Reply({"access_token": next(issued), "expires_in": 3599})

    def app(*prompts):
        token = http.post("/token", data={"grant_type": "client_credentials", "client_secret": "s3cret"}).json()[
            "access_token"
        ]
        return [ask(gpt.with_options(api_key=token), prompt) for prompt in prompts]

    with record():
        app("one")
    with record(mode="missing"):
        live = app("one", "two")
    assert server.requests[-1].headers["authorization"] == f"Bearer {OTHER_KEY}"
    assert not [secret for secret in (KEY, OTHER_KEY, "s3cret") if secret in on_disk()]
    with replay(on_unused="fail"):
        assert app("one", "two") == live
    with replay(on_unused="fail"):  # an earlier test has cached the token
        assert [ask(gpt, "one"), ask(gpt, "two")] == live


def test_replay_needs_no_recorded_token_exchange(http, replay):
    with replay():
        assert json.loads(http.post("/token", data={"grant_type": "refresh_token"}).text)["access_token"]


def test_credentials_in_xml_and_in_a_compressed_request(server, http, record, replay, on_disk):
    server.script(
        Reply(f"<SecretAccessKey>{OTHER_KEY}</SecretAccessKey>".encode(), headers={"content-type": "text/xml"})
    )
    for block, clock in ((record, 1), (replay, 2)):
        with block():
            content = gzip.compress(json.dumps({"api_key": KEY}).encode(), mtime=clock)
            assert http.post("/sts", content=content, headers={"content-encoding": "gzip"}).is_success
    assert "api_key: __REDACTED_1__" in on_disk().replace('"', "")
    assert OTHER_KEY not in on_disk()


@pytest.mark.parametrize(
    "body",
    [
        {"data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": KEY}}}]},
        {"tools": [{"type": "mcp", "server_url": f"https://mcp.example/sse?api_key={KEY}"}]},
        {"tools": [{"type": "mcp", "headers": {"X-Goog-Api-Key": KEY}}]},
        {"tools": [{"type": "mcp", "headers": {"Authorization": f"Bearer {KEY}"}}]},
        {"metadata": {"api_key": KEY}},
        {"aws_secret_access_key": KEY},
        {"note": f"Connect to postgres://app:{KEY}@db/shop"},
    ],
    ids=lambda body: json.dumps(body)[2:60].replace(KEY[:6], ""),
)
def test_a_credential_inside_a_model_call(body, gpt, record, replay, on_disk):
    with record():
        ask(gpt, extra_body=body)
    assert KEY not in on_disk()
    with replay():
        assert ask(gpt, extra_body=json.loads(json.dumps(body).replace(KEY, OTHER_KEY))) == "Answer 1."


def test_other_places_for_a_credential(server, http, record, on_disk):
    server.script(
        Reply(json.dumps({"accessToken": OTHER_KEY}).encode(), headers={"content-type": "text/plain"}),
        Reply(b"Not correcthorse!"),
    )
    with record(redact=[r"4111\d{12}"]):
        http.post("/token", data={"grant_type": "authorization_code", "code": "one-time"})
        http.post("/pay", params={"api_token": KEY}, auth=("me", "correcthorse"), json={"card": 4111111111111111})
    assert not [secret for secret in (KEY, OTHER_KEY, "one-time", "correcthorse", "4111111") if secret in on_disk()]


def test_ordinary_data_under_a_suggestive_name_is_kept(server, gpt, http, record, path):
    name = "reports/2024/q1-summary.pdf"
    server.script(
        Reply({"key": name, "assertion": "The sky is blue", "authorization": "approved", "token": "0x" + "6B17" * 10})
    )
    with record():
        http.get("/object", params={"key": name}, headers={"x-portkey-trace-id": "order-12345"})
        ask(
            gpt.with_options(api_key="llama3.1"),
            "order-12345 https://news.example/sk-hynix-q3-2024-earnings-report",
            model="llama3.1:8b",
        )
    assert "REDACTED" not in path.read_text()


def test_warns_of_requests_that_differ_only_in_a_secret(http, record):
    with pytest.warns(CassetteWarning, match="differ only in a secret"), record():
        for password in ("right", "wrong"):
            http.post("/login", json={"password": password})


def test_the_same_answers_do_not_keep_a_secret_in_the_file(server, gpt, record, on_disk):
    for patterns in ([], [r"ACME-\d+"]):
        server.say("Same.")
        with record(redact=patterns):
            ask(gpt, user="ACME-777")
    assert "ACME-777" not in on_disk()


def test_a_credential_that_only_a_later_request_carries_causes_no_miss(gpt, record, replay, on_disk):
    for block in (record, replay):
        with block():
            assert ask(gpt, f"Config: {KEY}") == "Answer 1."
            ask(gpt.with_options(api_key=KEY))
    assert KEY not in on_disk()
    with pytest.raises(CassetteMiss), replay():
        ask(gpt, "Config: none-of-your-business")
