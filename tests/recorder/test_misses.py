"""A miss is loud, and explains itself."""

import contextlib
import uuid

import pytest

from llmcassette import CassetteMiss, llm_cassette
from tests.support.apps import ask, ask_claude


@pytest.fixture
def miss(gpt, record, replay):
    def message(recorded, sent, **extra):
        with record():
            for text in recorded:
                ask(gpt, text, **{name: values[0] for name, values in extra.items()})
        with pytest.raises(CassetteMiss) as raised, replay():
            ask(gpt, sent, **{name: values[1] for name, values in extra.items()})
        return str(raised.value)

    return message


def test_a_swallowed_miss_still_fails_with_no_retry(server, claude, replay, monkeypatch):
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    with pytest.raises(CassetteMiss, match="does not exist") as raised, replay():
        for _ in range(3):
            with contextlib.suppress(Exception):
                ask_claude(claude)
    assert "2 later requests failed too" in raised.value.__notes__[0]
    assert (slept, server.requests) == ([], [])


def test_a_miss_beats_a_skip_but_not_ctrl_c(gpt, replay):
    for stop, seen in ((pytest.skip.Exception("no model"), CassetteMiss), (KeyboardInterrupt(), KeyboardInterrupt)):
        with pytest.raises(seen), replay():
            with contextlib.suppress(Exception):
                ask(gpt)
            raise stop


def test_the_diff_is_centred_in_the_nearest_recording(miss):
    long = " ".join(f"word{n}" for n in range(2000))
    message = miss(["Something else", long, "And another"], long.replace("word1000 ", "changed "))
    assert "call 2 of 3" in message
    assert "word999 [-word1000-]{+changed+} word1001" in message
    assert len(message) < 900
    test = "tests/recorder/test_misses.py::test_the_diff_is_centred_in_the_nearest_recording"
    assert message.endswith(f"LLMCASSETTE_MODE=missing pytest {test}")


@pytest.mark.parametrize(
    ("recorded", "sent", "advice"),
    [
        ("On 2020-01-02", "On 2021-03-04", 'mask=["timestamp"]'),
        (f"Id {uuid.UUID(int=1)}", f"Id {uuid.UUID(int=2)}", 'mask=["uuid"]'),
        ("See /tmp/tmpaaaaaaaa/x", "See /tmp/tmpbbbbbbbb/x", 'mask=["tmp_path"]'),
        ("Tags: red, green, blue", "Tags: blue, red, green", "another order"),
    ],
)
def test_familiar_causes_get_their_own_advice(recorded, sent, advice, miss):
    message = miss([recorded], sent)
    assert advice in message
    assert message.partition("To record")[0].count("mask=") <= 1


def test_a_list_in_another_order(miss):
    assert "stop: the same items in another order" in miss(["Hi"], "Hi", stop=(["a", "b"], ["b", "a"]))


def test_whitespace_shows_and_escapes_do_nothing(miss):
    message = miss(["a\nb"], "a\n\x1b[2Jb")
    assert "\x1b" not in message
    assert r"a\n" in message and r"\x1b" in message


def test_a_side_download_and_other_hosts(server, http, replay):
    with pytest.raises(CassetteMiss, match=r"side download(?s:.*)TIKTOKEN_CACHE_DIR"), replay():
        http.get("/encodings/o200k_base.tiktoken")
    with pytest.raises(CassetteMiss, match=rf'passthrough=\["127.0.0.1:{server.port}"\](?s:.*)mute='), replay():
        http.post("/events")


def test_a_missing_file_names_the_one_that_holds_the_request(gpt, record, path):
    with record():
        ask(gpt)
    with pytest.raises(CassetteMiss, match=r"renamed\.yaml does not exist(?s:.*)test\.yaml holds this request"):
        with llm_cassette(path.with_name("renamed.yaml")):
            ask(gpt)


def test_a_miss_points_to_a_failed_recording(gpt, record, replay):
    with pytest.raises(ZeroDivisionError), record():
        ask(gpt)
        raise ZeroDivisionError
    with pytest.raises(CassetteMiss, match="llmcassette accept"), replay():
        ask(gpt)


def test_diff_names_another_azure_deployment(http, record, path, cli):
    for deployment in ("blue", "green"):
        with record():
            http.post(f"/openai/deployments/{deployment}/chat/completions", json={"model": "gpt-4o", "messages": []})
        path.with_name(f"{deployment}.yaml").write_bytes(path.read_bytes())
    assert "model: [-blue-]{+green+}" in cli("diff", path.with_name("blue.yaml"), path, code=1)


def test_another_azure_deployment(http, record, replay):
    body = {"model": "gpt-4o", "messages": []}
    with record():
        http.post("/openai/deployments/blue/chat/completions", json=body)
    with pytest.raises(CassetteMiss, match=r"\[-blue-\]\{\+green\+\}"), replay():
        http.post("/openai/deployments/green/chat/completions", json=body)
