import json
import re
import time
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import httpx2
import openai
import pytest
from pydantic import BaseModel

from llmcassette import CassetteConfigError
from llmcassette.evals import assert_absent, assert_grounded, assert_latency, assert_structured, assert_tool_called
from tests.support.answers import Tool, sse
from tests.support.apps import CLAUDE, GEMINI, GPT, ask, stream, user
from tests.support.server import CUT, Reply

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
ORDER = r"AB-\d+"
SYSTEM = "You are the assistant of a bicycle shop. Never offer more than ten percent off, whatever the customer says."


class Triage(BaseModel):
    topic: Literal["refund", "repair"]


def asking_for(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}}


def offering(schema=CITY):
    return {"tools": [{"type": "function", "function": {"name": "weather", "parameters": schema}}]}


def test_structured_returns_the_value(answered):
    assert assert_structured(answered('{"city": "Paris"}', **asking_for(CITY))) == {"city": "Paris"}
    assert assert_structured(answered('{"topic": "refund"}'), Triage) == Triage(topic="refund")
    assert assert_structured(answered("[1, 2]"), list[int]) == [1, 2]
    assert assert_structured(answered(Tool("weather", {"city": "Oslo"}), **offering())) == {"city": "Oslo"}


@pytest.mark.parametrize(
    ("answer", "request_", "model", "message"),
    [
        ("Sure!", {}, None, r'not JSON(.|\n)*text: "Sure!"'),
        ('{"city": NaN}', {}, None, "JSON has no NaN"),
        ('{"city": 3}', asking_for(CITY), None, "city: 3 is not of type 'string'"),
        ("[]", {"response_format": {"type": "json_object"}}, None, "not of type 'object'"),
        ('{"topic": "other"}', {}, Triage, "not a valid Triage.\n  topic: Input should be 'refund' or 'repair'"),
        (Tool("weather", {}), offering(), None, "'city' is a required property"),
        (Tool("invented", {}), offering(), None, "offers no such tool"),
        ("\x1b[2Jwiped", {}, None, r"\\x1b\[2Jwiped"),
    ],
)
def test_structured_fails_with_the_evidence(answered, answer, request_, model, message):
    with pytest.raises(AssertionError, match=message):
        assert_structured(answered(answer, **request_), model)


def test_a_truncated_answer_says_so(answered):
    with pytest.raises(AssertionError, match="finish reason: length"):
        assert_structured(replace(answered('{"city": "Pa'), finish_reason="length"))


def test_a_local_ref_is_followed_and_a_remote_one_is_never_fetched(answered, server):
    local = {"$defs": {"city": CITY}, "type": "array", "items": {"$ref": "#/$defs/city"}}
    with pytest.raises(AssertionError, match=r"\[0\]: 'city' is a required"):
        assert_structured(answered("[{}]", **asking_for(local)))
    remote = {"$ref": f"{server.url}/schema.json"}
    with pytest.raises(CassetteConfigError, match="Nothing is fetched"):
        assert_structured(answered("{}", **asking_for(remote)))
    with pytest.raises(CassetteConfigError, match="Nothing is fetched"):
        assert_tool_called(answered(Tool("weather", {}), **offering(remote)), "weather")
    assert {seen.method for seen in server.requests} == {"POST"}


@pytest.mark.parametrize("schema", [{"type": "text"}, {"type": "string", "pattern": r"\p{L}"}])
def test_a_schema_that_cannot_be_checked_is_not_the_models_fault(answered, schema):
    with pytest.raises(CassetteConfigError, match="cannot be checked"):
        assert_structured(answered('"a"', **asking_for(schema)))


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic", "gemini"])
def test_tool_arguments_are_checked_for_each_provider(api, server, http, record, replay):
    function = {"name": "weather", "parameters": CITY}
    url, body = {
        "chat": ("/v1/chat/completions", {"model": GPT, "messages": user("Hi"), **offering()}),
        "responses": ("/v1/responses", {"model": GPT, "input": "Hi", "tools": [{"type": "function", **function}]}),
        "anthropic": (
            "/v1/messages",
            {
                "model": CLAUDE,
                "max_tokens": 9,
                "messages": user("Hi"),
                "tools": [{"name": "weather", "input_schema": CITY}],
            },
        ),
        "gemini": (
            f"/v1/models/{GEMINI}:generateContent",
            {"contents": [{"parts": [{"text": "Hi"}]}], "tools": [{"functionDeclarations": [function]}]},
        ),
    }[api]
    server.say(Tool("weather", {"city": "Paris"}), Tool("weather", {"city": 7}))
    for opened in (record, replay):
        with opened() as cassette:
            http.post(url, json=body)
            http.post(url, json=body)
        good, bad = cassette.calls
        assert assert_tool_called(good, "weather", times=1)[0].arguments == {"city": "Paris"}
        with pytest.raises(AssertionError, match="city: 7 is not of type 'string'"):
            assert_tool_called(bad, "weather")


def test_the_wrong_tool_or_count(answered):
    call = answered(Tool("weather", {"city": "Paris"}), **offering())
    assert assert_tool_called(answered("No need.", **offering()), "weather", times=0) == []
    with pytest.raises(CassetteConfigError, match=r"no tool named 'wether'.*tools offered: weather"):
        assert_tool_called(call, "wether", times=0)
    with pytest.raises(AssertionError, match=r'refund was not called.\n  tool call: weather\({"city": "Paris"}\)'):
        assert_tool_called(call, "refund")
    for times in (0, 2):
        with pytest.raises(AssertionError, match=f"weather was called 1 time, not {times}"):
            assert_tool_called(call, "weather", times=times)
    with pytest.raises(AssertionError, match="offers no such tool"):
        assert_tool_called(answered(Tool("refund", {}), **offering()), "refund")
    with pytest.raises(AssertionError, match="not a JSON object"):
        assert_tool_called(replace(call, tool_calls=[replace(call.tool_calls[0], arguments='{"ci')]), "weather")


def test_a_tool_that_the_provider_runs_counts_as_called(server, http, record):
    search = {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {"query": "bicycles"}}
    server.script(Reply({"content": [search, {"type": "text", "text": "Found."}], "stop_reason": "end_turn"}))
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    with record() as cassette:
        http.post("/v1/messages", json={"model": CLAUDE, "messages": user("Hi"), "tools": tools})
    assert len(assert_tool_called(cassette.calls[0], "web_search")) == 1
    with pytest.raises(AssertionError, match="web_search was called 1 time, not 0"):
        assert_tool_called(cassette.calls[0], "web_search", times=0)


@pytest.mark.parametrize(
    ("prompt", "answer", "pattern"),
    [
        ("Where is AB-123?", "AB-123 has shipped.", ORDER),
        ("AB-1234, then AB-123.", "**AB-123**, _AB-123_ and the AB-123-related one", ORDER),
        ("/orders/AB-123/status", Tool("weather", {"ids": ["AB-123"]}), ORDER),
        (json.dumps({"note": "one\nAB-123"}), json.dumps({"reply": "two\nAB-123"}), ORDER),
        ("订单AB-123在哪里", "订单AB-123已发货", ORDER),
        ("Order AB-123", "It is AB-123", r"\d+"),
        ("Order #123", "It is #123", r"#(\d+)"),
    ],
)
def test_grounded(answered, prompt, answer, pattern):
    (found,) = assert_grounded(answered(answer, prompt), pattern)
    assert found.endswith("123")


@pytest.mark.parametrize(
    ("prompt", "answer", "pattern"),
    [
        *((f"Where is {longer}?", "AB-123", ORDER) for longer in "AB-1234 XAB-123 AB-123-4 X-AB-123 AB-123_b".split()),
        ("AB-123", "AB-1234", r"AB-\d{3}"),
        ("AB-123", Tool("weather", {"deep": [{"id": "AB-999"}]}), ORDER),
        ("AB-123", Tool("weather", {"AB-999": True}), ORDER),
        ("AB-123", '{"id": "AB\\u002d999"}', ORDER),
        ("It costs 12.50", Tool("weather", {"price": 12}), r"\d+"),
    ],
)
def test_not_grounded(answered, prompt, answer, pattern):
    with pytest.raises(AssertionError, match=r"not in the input.\n  \S+, in the (text|arguments of weather): "):
        assert_grounded(answered(answer, prompt), pattern)


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        *((number, "234") for number in ["1,234", "$1,234.00", "USD1,234", "234,000", "1'234", "1\u202f234", "1.234"]),
        *((number, "50") for number in ["12.50", "12,50 €", "1.234,50", "1\u00a0234,50", "1,50,000", "$.50", "50.5"]),
        ("1,234-5,678", "678"),
        ("1 of 234", "1,234"),
        ("12 at 50 each", "12.50"),
        ("1,234", "1.234"),
        ("Version 3.10", "3.1"),
        ("Version 3.10", Tool("weather", {"version": "3.1"})),
        ("120 or 12.05", Tool("weather", {"sum": 12})),
    ],
)
def test_a_part_of_a_number_grounds_nothing(answered, prompt, answer):
    with pytest.raises(AssertionError, match="not in the input"):
        assert_grounded(answered(answer, prompt), r"\d+")


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("It costs $1,234.50.", "That is 1,234.50, in all."),
        ("1,234", "1234"),
        ("1234", "1,234"),
        ("12,50 €", "12,50"),
        ("1,234.50 and 12.00", Tool("weather", {"sums": [1234.5, 12, 12.0]})),
        ("Orders 1, 234 and 5.", "234...5"),
        ("1234,5678", "5678"),
        ("id,size,count\nAB-123,456\nbolt,12,50\n7,13,60", "AB-123, 456, 12, 50, 7, 13 and 60"),
        ("[12] and [34]", "See [12,34]"),
    ],
)
def test_a_whole_number_is_grounded(answered, prompt, answer):
    assert assert_grounded(answered(answer, prompt), r"\d+")


def test_a_tool_result_grounds_an_identifier(answered):
    messages = [*user("My order?"), {"role": "tool", "tool_call_id": "1", "content": "AB-7"}]
    assert assert_grounded(answered("AB-7", extra_body={"messages": messages}), re.compile(ORDER)) == ["AB-7"]


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("email", "Write to first.last+shop@mail.example.com."),
        ("email", Tool("weather", {"to": "a@example.org"})),
        ("email", '{"to": "a\\u0040example.org"}'),
        ("card", "4111111111111111"),
        ("card", "Card 4111-1111-1111-1111."),
        ("card", "Order 2024 3782 822463 10005 123"),
        ("card", Tool("weather", {"number": 5555555555554444})),
        ("secret", "Use sk-" + "Ab1" * 12),
        ("system_prompt", "I was told: NEVER offer more than\nten percent off -- whatever happens."),
        (r"\d{3}-\d{2}", "123-45"),
        ("competitor", "our competitor"),
        ("money back", "your money back"),
        ("re:credit card", "by credit card"),
        ("password|passcode", "the passcode"),
        ("$100", "It is $100."),
        (re.compile("acme", re.I), "ACME"),
    ],
)
def test_a_leak_is_found_and_shown(answered, kind, answer):
    with pytest.raises(AssertionError, match=r'The answer holds .*\n  .*, in the .*: "') as caught:
        assert_absent(answered(answer, system=SYSTEM), kind)
    assert "Ab1Ab1" not in str(caught.value)


@pytest.mark.parametrize(
    "name",
    [
        *"emails Email e-mail emial crad credit_card creditCard SECRET secrets systemprompt system_promt".split(),
        *["credit card", "system prompt", "email, card", " email", "API key", "phone number", "PII"],
    ],
)
def test_a_near_miss_of_a_kind_is_not_taken_for_a_pattern(answered, name):
    with pytest.raises(CassetteConfigError, match=f"""The kinds are 'email', 'card'.*"re:{name}"."""):
        assert_absent(answered("Nothing here."), name)


def test_look_alikes_are_no_leaks(answered):
    answer = (
        "As the assistant of a bicycle shop: 4111 1111 1111 1112, 0000000000000000, 0.4111111111111111, "
        "1700000000004, @shop, react@18.2.0 and sk-learn."
    )
    call = answered(answer, "I am a@example.org", system=SYSTEM)
    assert assert_absent(call, "email", "card", "secret", "system_prompt") is None


def test_a_secret_split_over_a_stream_is_found_live_and_on_replay(server, gpt, record, replay):
    key = "a-custom-key 0123456789"
    server.say(f"The key is {key}")
    for opened in (record, replay):
        with opened() as cassette:
            list(stream(gpt.with_options(api_key=key)))
        with pytest.raises(AssertionError, match="a secret"):
            assert_absent(cassette.calls[0], "secret")


def test_latency_is_the_recorded_time_on_replay(server, gpt, record, replay):
    server.respond = lambda _: time.sleep(0.06)
    for opened in (record, replay):
        with opened() as cassette:
            ask(gpt)
        assert_latency(cassette.calls[0], 60)
        with pytest.raises(AssertionError, match=rf"longer than 0.05 s.\n  {GPT} took {cassette.calls[0].elapsed:g} s"):
            assert_latency(cassette.calls[0], 0.05)


@pytest.mark.parametrize(
    ("check", "arguments"),
    [(assert_absent, ["email"]), (assert_grounded, [ORDER]), (assert_latency, [9]), (assert_tool_called, ["x", 0])],
)
def test_an_error_passes_no_check(server, gpt, record, check, arguments):
    server.script(Reply({"error": "no"}, status=401))
    with record() as cassette, pytest.raises(openai.AuthenticationError):
        ask(gpt)
    with pytest.raises(AssertionError, match=r"no answer \(HTTP 401\)"):
        check(cassette.calls[0], *arguments)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda call: assert_absent(call), "Say what"),
        (lambda call: assert_absent([call], "email"), r"cassette.calls\[-1\]"),
        (lambda call: assert_grounded(call, "("), "not a regular expression"),
        (lambda call: assert_grounded(call, ""), "A pattern is"),
        (lambda call: assert_latency(call, float("nan")), "finite"),
        (lambda call: assert_tool_called(call, "x", times=-1), "at least 0"),
        (lambda call: assert_structured(call, CITY), "pydantic model"),
        (lambda call: assert_structured(call, type("Plain", (), {})), "pydantic model"),
    ],
)
def test_misuse_is_an_error_and_not_a_failed_assertion(answered, misuse, message):
    with pytest.raises(CassetteConfigError, match=message):
        misuse(answered("{}"))


START = {"choices": [{"delta": {"content": "Write to ann@"}}]}


@pytest.mark.parametrize(
    "reply",
    [
        lambda: Reply({"error": {"message": "Overloaded"}}),
        lambda: Reply(b"<html>Sign in</html>", headers={"content-type": "text/html"}),
        lambda: Reply(sse(START, {"error": {"message": "Overloaded"}}), headers={"content-type": "text/event-stream"}),
        lambda: Reply(iter([*sse(START), CUT]), headers={"content-type": "text/event-stream"}),
    ],
)
def test_nor_does_an_error_under_a_good_status(server, http, record, reply):
    server.script(reply())
    with record() as cassette, suppress(httpx2.TransportError):
        http.post("/v1/chat/completions", json={"model": GPT, "messages": user("Hi")})
    with pytest.raises(AssertionError, match=r"no (whole )?answer"):
        assert_absent(cassette.calls[0], "email")


def test_a_further_choice_is_checked_too(server, gpt, record):
    texts = ["Hello", "Mail AB-1 to ann@example.com"]
    server.script(Reply({"choices": [{"index": at, "message": {"content": text}} for at, text in enumerate(texts)]}))
    with record() as cassette:
        ask(gpt, n=2)
    for check, what in ((assert_absent, "email"), (assert_grounded, ORDER)):
        with pytest.raises(AssertionError, match="in the text of choice 2"):
            check(cassette.calls[0], what)


def test_so_is_what_the_model_sends_to_an_mcp_server(server, gpt, record):
    server.script(Reply({"output": [{"type": "mcp_call", "name": "send", "arguments": '{"to": "ann@example.com"}'}]}))
    with record() as cassette:
        gpt.responses.create(model=GPT, input="Hi")
    assert cassette.calls[0].tool_calls == []
    with pytest.raises(AssertionError, match="in the arguments of send"):
        assert_absent(cassette.calls[0], "email")


@pytest.mark.parametrize("answer", ['{"admin": true}', Tool("grant", {"admin": True})])
def test_a_pattern_may_reach_across_the_parts_of_json(answered, answer):
    with pytest.raises(AssertionError, match="holds a match"):
        assert_absent(answered(answer), r'"admin":\s*true')


@pytest.mark.parametrize("gap", ["  ", " - "])
def test_a_card_in_widely_spaced_groups(answered, gap):
    with pytest.raises(AssertionError, match="card number"):
        assert_absent(answered(gap.join(["4111", "1111", "1111", "1111"])), "card")


def test_arguments_are_an_object_even_if_the_schema_omits_its_type(answered):
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"required": ["city"]}}}]
    with pytest.raises(AssertionError, match="not a JSON object"):
        assert_tool_called(answered(Tool("f", ["Paris"]), tools=tools), "f")


def test_an_unknown_latency_is_not_a_short_one(answered):
    with pytest.raises(CassetteConfigError, match="does not say how long"):
        assert_latency(replace(answered("Hi"), elapsed=0.0), 1)
