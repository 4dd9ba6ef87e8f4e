"""What is in the key, and what is not."""

import copy
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmcassette import CassetteMiss, CassetteWarning
from llmcassette.base.exchange import WireRequest
from llmcassette.base.paths import leaves
from llmcassette.matching.canonical import request_key
from llmcassette.matching.decoding import decode_request
from tests.support.apps import GPT, ask, user
from tests.support.strategies import json_values

URL = "https://api.example/v1/chat/completions"
BASE = {"model": GPT, "messages": user("Hi"), "temperature": 0}


def key(body=BASE, url=URL, method="POST", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return request_key(decode_request(WireRequest(method, url, headers, json.dumps(body).encode())))


@pytest.mark.parametrize(
    "change",
    [
        {"model": "gpt-4o-2024-11-20"},
        {"temperature": 0.5},
        {"seed": 1},
        {"messages": user("hi")},
        {"messages": user([{"type": "text", "text": "Hi"}])},
        {"tools": [{"type": "web"}]},
        {"max_tokens": 5},
        {"stream": True},
        {"n": 2},
        {"n": True},
        {"response_format": {"type": "json_object"}},
        {"never_heard_of": 1},
        {"nested": {"a": None}},
    ],
    ids=str,
)
def test_what_can_change_the_answer_changes_the_key(change):
    assert key(BASE | change) != key()


@pytest.mark.parametrize(
    "change",
    [
        {"temperature": 0.0},
        {"stream": False},
        {"n": 1},
        {"stop": None},
        {"user": "u1"},
        {"metadata": {"run": 5}},
        {"prompt_cache_key": "k"},
        {"messages": [{"content": "Hi", "role": "user", "cache_control": {"type": "ephemeral"}}]},
    ],
    ids=str,
)
def test_what_cannot_leaves_it_alone(change):
    assert key(BASE | change) == key()


def test_only_headers_and_query_values_that_change_the_answer_count():
    assert key(authorization="Bearer x", user_agent="y", traceparent="z", x_stainless_retry_count="1") == key()
    assert key(anthropic_beta="a, b") == key(anthropic_beta="b,a") != key(anthropic_beta="a") != key()
    assert key(url=f"{URL}?api-version=1") != key(url=f"{URL}?api-version=2")


def test_a_model_calls_place_is_not_in_the_key_but_another_calls_is():
    vertex = "https://{0}-aiplatform.googleapis.com/v1/projects/{1}/locations/{0}/publishers/google/models/{2}:generateContent"
    body = {"contents": [{"parts": [{"text": "Hi"}]}]}
    assert (
        key(body, vertex.format("us", "a", "m1"))
        == key(body, vertex.format("eu", "b", "m1"))
        != key(body, vertex.format("eu", "b", "m2"))
    )
    assert key({}, "http://127.0.0.1:1/x?a=1&b=2") == key({}, "http://localhost:2/x?b=2&a=1")
    others = [
        "https://a.example/x",
        "https://b.example/x",
        "https://a.example:8/x",
        "https://a.example/x?q=1",
        "https://a.example/x/y",
        "https://a.example/x%2Fy",
    ]
    assert len({key({}, url) for url in others} | {key({}, others[0], "PUT"), key({"user": "u"}, others[0])}) == 8


def tool_turn(first, second, answered):
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}}
        for id, name in ((first, "a"), (second, "b"))
    ]
    results = [{"role": "tool", "tool_call_id": id, "content": text} for id, text in zip(answered, "xy", strict=True)]
    return BASE | {"messages": [{"role": "assistant", "tool_calls": calls}, *results]}


def test_a_tool_call_ids_spelling_does_not_count_but_its_pairing_does():
    assert key(tool_turn("1", "2", "12")) == key(tool_turn("p", "q", "pq")) != key(tool_turn("p", "q", "qp"))
    assert key(tool_turn("1", "2", "34")) != key(tool_turn("1", "2", "56"))


def test_a_tools_own_fields_count_whatever_they_are_called():
    def turn(**arguments):
        return BASE | {"messages": user([{"type": "tool_use", "id": "t", "name": "n", "input": arguments}])}

    assert key(turn(cache_control="a")) != key(turn(cache_control="b"))
    assert key(turn(cache_control={"a": 1})) != key(turn())
    assert key(turn(tool_calls=[{"id": "1"}])) != key(turn(tool_calls=[{"id": "2"}]))


def reordered(value):
    if isinstance(value, dict):
        return {name: reordered(value[name]) for name in reversed(value)}
    return (
        [reordered(item) for item in value]
        if isinstance(value, list)
        else float(value)
        if type(value) is int and abs(value) < 2**53
        else value
    )


@given(json_values)
def test_equal_requests_have_equal_keys(value):
    body = BASE | {"extra": [value]}
    assert key(reordered(body)) == key(body)


@given(json_values, st.data())
def test_a_change_to_any_value_changes_the_key(value, data):
    body = BASE | {"tools": [{"parameters": [value, 0]}]}
    path, leaf = data.draw(st.sampled_from(list(leaves(body))))
    changed = parent = copy.deepcopy(body)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = data.draw(
        st.sampled_from(
            [other for other in (f"{leaf}x", 7, True, [leaf]) if repr(other) != repr(leaf) and not (other == 7 == leaf)]
        )
    )
    assert key(changed) != key(body)


def test_adding_ignore_needs_no_new_recording(gpt, record, replay):
    def app(**extra):
        return gpt.chat.completions.create(model=GPT, messages=[{"role": "user", "content": "Hi", **extra}]).id

    with record():
        live = app()
    with pytest.raises(CassetteMiss, match=re.escape("ignore=['messages[*].name']")), replay():
        app(name="ann")
    with replay(ignore=["messages[*].name"]):
        assert app(name="ann") == live


@pytest.mark.parametrize(
    ("mask", "recorded", "same", "other"),
    [
        (
            "timestamp",
            "At 2021-03-04T05:06:07.123+01:00 go",
            "At 2022-11-12T13:14:15Z go",
            "At 2022-11-12T13:14:15Z stop",
        ),
        ("timestamp", "Thursday, March 4, 2021 at 5:06 PM.", "Saturday, May 21st, 2022 at 11:59 AM.", "Someday."),
        ("timestamp", "Thu, 04 Mar 2021 05:06:07 GMT", "Sat, 21 May 2022 11:59:00 +0200", "never"),
        ("timestamp", "Thu Mar  4 05:06:07 2021", "Sat May 21 11:59:00 2022", "never"),
        ("timestamp", "datetime.datetime(2021, 3, 4, 5, 6, 7, 89)", "datetime.datetime(2022, 11, 12, 13, 0)", "None"),
        (
            "timestamp",
            "log_20210304_050607.txt 1614834367",
            "log_20221112_131415.txt 1668258855.5",
            "log_20221112_131415.csv 1668258855",
        ),
        ("uuid", "id 123e4567-e89b-12d3-a456-426614174000", "id 00000000-0000-4000-8000-00000000000A", "id 5"),
        (
            "tmp_path",
            "Read /tmp/pytest-of-ci/pytest-3/test_a0/in.txt",
            r"Read C:\Users\Dev User\AppData\Local\Temp\pytest-of-dev\pytest-71\popen-gw1\test_a1\in.txt",
            "Read /tmp/pytest-of-ci/pytest-3/test_a0/out.txt",
        ),
        (
            "tmp_path",
            "Read /tmp/tmpab_12xyz/in.txt.",
            "Read /private/var/folders/k1/x_9/T/tmp0000zzzz/in.txt.",
            "Read /home/in.txt.",
        ),
        ("re:run-\\d+", "run-1 ok", "run-22 ok", "run-22 bad"),
        (re.compile("RUN", re.IGNORECASE), "run", "Run", "walk"),
    ],
)
def test_adding_a_mask_needs_no_new_recording(mask, recorded, same, other, gpt, record, replay):
    with record():
        ask(gpt, recorded)
    with replay(mask=[mask]):
        assert ask(gpt, same) == "Answer 1."
    with pytest.raises(CassetteMiss), replay(mask=[mask]):
        ask(gpt, other)


def test_a_mask_never_lets_one_snapshot_answer_for_another(gpt, record, replay):
    with record():
        ask(gpt)
    with pytest.raises(CassetteMiss), replay(mask="timestamp"):
        ask(gpt, model="gpt-4o-2024-11-20")


def test_an_exact_match_beats_a_masked_one(gpt, record, replay):
    with record():
        ask(gpt, "run-1"), ask(gpt, "run-2")
    with replay(mask=[r"re:run-\d"]):
        assert [ask(gpt, "run-2"), ask(gpt, "run-9")] == ["Answer 2.", "Answer 1."]


def test_the_stored_request_is_the_truth_and_not_the_stored_key(gpt, record, replay, path):
    with record():
        ask(gpt, "old words")
    path.write_text(path.read_text().replace("old words", "new words"))
    with replay():
        assert ask(gpt, "new words") == "Answer 1."
    with pytest.raises(CassetteMiss), replay():
        ask(gpt, "old words")


def test_warns_when_a_response_echoes_a_masked_value_that_replay_will_not_replace(server, gpt, record):
    server.say("Your number is 2024.")
    with pytest.warns(CassetteWarning, match="repeats the masked value '2024'"), record(mask=[r"re:\d{4}"]):
        ask(gpt, "I am 2024")


def test_warns_when_a_mask_makes_concurrent_requests_alike(gpt, record):
    with pytest.warns(CassetteWarning, match="in flight together"), record(mask=[r"re:run-\d+"]):
        streams = [gpt.chat.completions.create(model=GPT, messages=user(f"run-{n}"), stream=True) for n in (1, 2)]
        assert [len(list(one)) for one in streams] == [4, 4]


def test_a_masked_match_does_not_cost_a_later_request_its_exact_one(gpt, record, replay):
    with record():
        ask(gpt, "run-1"), ask(gpt, "run-2")
    with replay(mask=[r"re:run-\d"]):
        assert [ask(gpt, f"run-{n}") for n in (9, 1, 2)] == ["Answer 1.", "Answer 1.", "Answer 2."]


def test_a_phone_number_or_a_seed_is_not_a_timestamp(gpt, record, replay):
    with record():
        ask(gpt, "Call 2125551234", seed=1600000000)
    for text, seed in (("Call 3105559876", 1600000000), ("Call 2125551234", 1600000001)):
        with pytest.raises(CassetteMiss), replay(mask="timestamp"):
            ask(gpt, text, seed=seed)


def test_a_model_that_the_path_picks_counts():
    assert len({key(url=f"https://a.example/models/{name}/v1/chat/completions") for name in ("a/8B", "b/8B")}) == 2
