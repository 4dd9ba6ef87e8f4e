from functools import partial

import pytest

from llmcassette import CassetteDrift, CassetteMiss, CassetteWarning, llm_cassette
from tests.support import answers
from tests.support.answers import Tool
from tests.support.apps import CLAUDE, GEMINI, GPT, ask, user
from tests.support.server import Reply

pytestmark = pytest.mark.filterwarnings("error::llmcassette.CassetteWarning")


@pytest.fixture
def verify(path):
    return partial(llm_cassette, path, mode="verify")


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture(params=["chat", "responses", "anthropic", "gemini", "ollama"])
def send(request, streamed, gpt, claude, http):
    contents = {"contents": [{"parts": [{"text": "Hi"}]}]}
    action = "streamGenerateContent?alt=sse" if streamed else "generateContent"
    send = {
        "chat": lambda: gpt.chat.completions.create(model=GPT, messages=user("Hi"), stream=streamed),
        "responses": lambda: gpt.responses.create(model=GPT, input="Hi", stream=streamed),
        "anthropic": lambda: claude.messages.create(model=CLAUDE, max_tokens=9, messages=user("Hi"), stream=streamed),
        "gemini": lambda: http.post(f"/v1beta/models/{GEMINI}:{action}", json=contents).iter_lines(),
        "ollama": lambda: http.post(
            "/api/chat", json={"model": "m:1b", "messages": user("Hi"), "stream": streamed}
        ).iter_lines(),
    }[request.param]
    return lambda: list(send())


def test_rewording_passes_and_another_tool_call_fails(server, record, verify, send, path):
    server.say("Let me see.", Tool("weather", {"city": "Paris"}))
    with record():
        send(), send()
    before = path.read_bytes()
    server.say("One moment, please.", Tool("weather", {"city": "Paris"}))
    with verify():
        send(), send()
    server.say("Let me see.", Tool("weather", {"city": "Lyon"}))
    with pytest.raises(CassetteDrift, match=r"call 2, tool call weather\(city\): \[-Paris-\]\{\+Lyon\+\}"), verify():
        send(), send()
    assert len(server.requests) == 6
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_another_output_shape_fails(server, record, verify, gpt):
    server.say('{"why": "It came with a bent wheel."}', '{"why": "The wheel was bent."}', '{"reason": "Bent."}')
    with record():
        ask(gpt)
    with verify():
        ask(gpt)
    with pytest.raises(CassetteDrift, match=r"(?s)output why.*LLMCASSETTE_MODE=record"), verify():
        ask(gpt)


def test_another_verdict_fails_and_another_greeting_does_not(server, record, verify, gpt):
    server.say("Hello", "yes", "Hi", "Yes.", "Hi", "no")
    for opened in (record, verify):
        with opened():
            ask(gpt), ask(gpt, "Is it spam?")
    with pytest.raises(CassetteDrift, match=r"call 2, answer: \[-yes-\]\{\+no\+\}"), verify():
        ask(gpt), ask(gpt, "Is it spam?")


def test_a_new_served_model_and_fingerprint_are_reported(server, record, verify, gpt):
    with record():
        ask(gpt)
    server.script(Reply(answers.chat({"model": "gpt-4o-2024-11-20"}, "Hi")[0] | {"system_fingerprint": "fp_2"}))
    with pytest.warns(CassetteWarning, match=r"(?s)served model.*2024-11-20.*fingerprint.*fp_2"), verify():
        ask(gpt)


def test_an_edited_prompt_is_reported_and_what_a_tool_fetches_is_not(server, record, verify, gpt, http):
    server.say("Fine, thanks.", "Rain.", "Fine, thanks.", "Sun.", "Fine, thanks.")
    with record():
        ask(gpt), http.get("/weather")
    with verify():
        ask(gpt), http.get("/weather")
    with pytest.warns(CassetteWarning, match="does not ask what it asked"), verify():
        ask(gpt, "Hello again")


def test_with_no_recording_it_does_not_pass(verify, gpt):
    with pytest.raises(CassetteMiss, match="nothing to verify against"), verify():
        ask(gpt)


def test_a_renamed_test_is_verified_against_what_it_borrows(server, record, verify, gpt, path):
    with record():
        ask(gpt), ask(gpt, "More")
    path.write_text(path.read_text().replace("::test_", "::test_old_"))
    server.say("Answer 1.")
    with verify():
        ask(gpt)
    server.say(Tool("wave", {}))
    with pytest.raises(CassetteDrift), verify():
        ask(gpt)
