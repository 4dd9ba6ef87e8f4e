"""Record and replay through the real SDKs."""

import gzip
import json
import os

import anthropic
import groq
import httpx
import httpx2
import ollama
import openai
import pytest
import respx
import yaml
from google import genai
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.testclient import TestClient

from llmcassette import (
    CassetteError,
    CassetteMiss,
    CassetteWarning,
    ToolCall,
    Usage,
    current_cassette,
    llm_cassette,
    load,
)
from tests.support.answers import Tool
from tests.support.apps import CLAUDE, GEMINI, GPT, ask, ask_async, ask_claude, stream, user
from tests.support.server import Reply


def openai_chat(url, text):
    return ask(openai.OpenAI(base_url=f"{url}/v1", api_key="test"), text)


def openai_chat_stream(url, text):
    return "".join(stream(openai.OpenAI(base_url=f"{url}/v1", api_key="test"), text))


def openai_responses(url, text):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="test").responses.create(model=GPT, input=text).output_text


def openai_responses_stream(url, text):
    events = openai.OpenAI(base_url=f"{url}/v1", api_key="test").responses.create(model=GPT, input=text, stream=True)
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


def azure(url, text):
    return ask(openai.AzureOpenAI(azure_endpoint=url, api_key="test", api_version="2024-10-21"), text, model="gpt-4o")


def anthropic_messages(url, text):
    return ask_claude(anthropic.Anthropic(base_url=url, api_key="test"), text)


def anthropic_stream(url, text):
    client = anthropic.Anthropic(base_url=url, api_key="test")
    with client.messages.stream(model=CLAUDE, max_tokens=50, messages=user(text)) as events:
        return "".join(events.text_stream)


def gemini(url, text):
    with genai.Client(api_key="test", http_options={"base_url": url}) as client:
        return client.models.generate_content(model=GEMINI, contents=text).text


def gemini_stream(url, text):
    with genai.Client(api_key="test", http_options={"base_url": url}) as client:
        return "".join(chunk.text for chunk in client.models.generate_content_stream(model=GEMINI, contents=text))


def groq_chat(url, text):
    return ask(groq.Groq(base_url=url, api_key="test"), text, model="llama-3.3-70b-versatile")


def ollama_chat(url, text):
    return ollama.Client(host=url).chat(model="llama3:70b", messages=user(text)).message.content


def ollama_stream(url, text):
    parts = ollama.Client(host=url).chat(model="llama3:70b", messages=user(text), stream=True)
    return "".join(part.message.content for part in parts)


APPS = [
    openai_chat,
    openai_chat_stream,
    openai_responses,
    openai_responses_stream,
    azure,
    anthropic_messages,
    anthropic_stream,
    gemini,
    gemini_stream,
    groq_chat,
    ollama_chat,
    ollama_stream,
]


@pytest.mark.parametrize("app", APPS)
def test_records_replays_without_the_server_and_misses_on_one_word(app, server, record, replay, path):
    answer = 'Déjà vu: "no"\n\nand 🚲.'
    server.say(answer)
    with record() as recorded:
        assert app(server.url, "Be brief please") == answer
    server.stop()
    with replay() as replayed:
        assert app(server.url, "Be brief please") == answer
    (call,) = replayed.calls
    assert (call.text, call.finish_reason, call.usage) == (answer, "stop", Usage(10, 5))
    assert call.messages == user("Be brief please")
    assert recorded.calls == replayed.calls == load(path).calls
    assert 'Déjà vu: "no"' in path.read_text(encoding="utf-8")
    with pytest.raises(CassetteMiss, match=r"Be \[-brief-\]\{\+thorough\+\} please"), replay():
        app(server.url, "Be thorough please")


async def test_async_plain_and_streamed(server, async_gpt, record, replay):
    async def app():
        chunks = await async_gpt.chat.completions.create(model=GPT, messages=user("Go on"), stream=True)
        return [chunk.choices[0].delta.content async for chunk in chunks], await ask_async(async_gpt)

    async with record():
        live = await app()
    server.stop()
    async with replay():
        assert await app() == live == (["", "Answer", " 1.", None], "Answer 2.")


def test_a_tool_loop(server, gpt, record, replay):
    def app():
        message = gpt.chat.completions.create(model=GPT, messages=user("Weather?")).choices[0].message
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "sunny"}
        gpt.chat.completions.create(model=GPT, messages=[*user("Weather?"), message, result])

    server.say(Tool("weather", {"city": "Paris"}), "Sunny.")
    with record():
        app()
    with replay() as cassette:
        app()
    assert [(call.tool_calls, call.text) for call in cassette.calls] == [
        ([ToolCall("weather", {"city": "Paris"})], ""),
        ([], "Sunny."),
    ]


def test_a_vector_takes_one_line(gpt, record, replay, path):
    def app():
        return (
            gpt.embeddings.create(model="text-embedding-3-small", input="x", encoding_format="float").data[0].embedding
        )

    with record():
        live = app()
    with replay():
        assert app() == live
    assert len([line for line in path.read_text().splitlines() if "0.015625" in line and "0.984375" in line]) == 1


def test_equal_requests_are_ordered_samples(gpt, record, replay):
    with record():
        live = [ask(gpt) for _ in range(20)]
    with pytest.raises(CassetteMiss, match=r"20 answers for it, all used up(?s:.*)repeat=True"), replay():
        assert [ask(gpt) for _ in range(20)] == live == [f"Answer {n}." for n in range(1, 21)]
        ask(gpt)
    with replay(repeat=True):
        assert [ask(gpt) for _ in range(40)] == live * 2


def test_calls_match_in_any_order(gpt, record, replay):
    with record():
        ask(gpt, "P"), ask(gpt, "Q"), ask(gpt, "P")
    with replay():
        assert [ask(gpt, "Q"), ask(gpt, "P"), ask(gpt, "P")] == ["Answer 2.", "Answer 1.", "Answer 3."]


def test_true_is_not_one_even_though_python_says_so(http, record, replay):
    with record():
        http.post("/tool", json={"flag": True})
    with pytest.raises(CassetteMiss, match=r"flag: \[-true-\]\{\+1\+\}"), replay():
        http.post("/tool", json={"flag": 1})


def test_a_cassette_made_through_a_gateway_replays_anywhere(server, gpt, record, replay):
    with record():
        ask(gpt.with_options(base_url=f"{server.url}/team/openai/v1"))
    with replay():
        assert ask(gpt.with_options(base_url="http://localhost:9/v1")) == "Answer 1."


def test_among_equal_keys_the_same_host_is_preferred(server, gpt, record, replay):
    other = gpt.with_options(base_url=f"http://localhost:{server.port}/v1")
    with record():
        ask(gpt), ask(other)
    with replay():
        assert [ask(other), ask(gpt)] == ["Answer 2.", "Answer 1."]


@pytest.mark.parametrize(
    ("content", "content_type"),
    [
        (b"\xff\xfe\x00binary", "application/pdf"),
        (b"{not json", "application/json"),
        (b'{"a":  1}', "text/plain"),
        (b"caf\xe9", "text/plain; charset=latin-1"),
        (b"null", "application/json"),
        (b"", ""),
        (b"[" * 5000 + b"]" * 5000, "application/json"),
        (os.urandom(5000), "image/png"),
    ],
    ids=["binary", "broken json", "json as text", "latin-1", "null", "empty", "deep", "large"],
)
def test_other_bodies_replay_byte_for_byte(content, content_type, server, http, record, replay):
    server.script(Reply(content, headers={"content-type": content_type}))
    with record():
        http.put("/file", content=content)
    with replay():
        assert http.put("/file", content=content).content == content
    with pytest.raises(CassetteMiss), replay():
        http.put("/file", content=content + b"!")


def test_a_compressed_body_is_whole_in_both_modes(server, http, record, replay, path):
    server.script(Reply(gzip.compress(b"readable words"), headers={"content-encoding": "gzip"}))
    for block in (record, replay):
        with block():
            assert http.get("/page").text == "readable words"
    assert "readable words" in path.read_text()


def test_redirects_replay(server, http, record, replay):
    server.script(Reply(status=302, headers={"location": "/new"}), Reply({"moved": True}))
    for block in (record, replay):
        with block():
            assert http.get("/old", follow_redirects=True).json() == {"moved": True}


async def test_an_upload_has_one_key_until_a_byte_changes(server, http, record, replay):
    with record():
        http.post("/upload", files={"file": ("a.png", b"\x89\xff\x00abc")}, data={"purpose": "vision"})
    async with httpx.AsyncClient(base_url=server.url) as other:
        with replay():
            await other.post("/upload", files={"file": ("a.png", b"\x89\xff\x00abc")}, data={"purpose": "vision"})
        with pytest.raises(CassetteMiss, match=r"file\.content: other bytes"), replay():
            await other.post("/upload", files={"file": ("a.png", b"\x89\xff\x00abd")}, data={"purpose": "vision"})
    assert len(server.requests) == 1


def test_a_streamed_upload_is_sent_whole(server, http, record, replay):
    for block in (record, replay):
        with block():
            http.post("/upload", content=iter([b"one ", b"two"]))
    assert [seen.content for seen in server.requests] == [b"one two"]


def test_json_is_the_same_schema(gpt, path):
    for name in ("a.json", "a.yml"):
        with llm_cassette(path.with_name(name), mode="record"):
            ask(gpt)
        with llm_cassette(path.with_name(name)) as cassette:
            assert ask(gpt) == cassette.calls[0].text
    assert (
        json.loads(path.with_name("a.json").read_text()).keys()
        == yaml.safe_load(path.with_name("a.yml").read_text()).keys()
    )


def test_outside_a_block_nothing_is_affected(server, gpt, record):
    with record():
        ask(gpt)
    assert ask(gpt) == "Answer 2."
    with pytest.raises(CassetteError, match="No cassette is open"):
        current_cassette()


def test_in_process_transports_are_left_alone(replay):
    app = Starlette(routes=[Route("/", lambda request: PlainTextResponse("own app"))])
    with replay():
        assert TestClient(app).get("/").text == "own app"
        for library in (httpx, httpx2):
            mock = library.MockTransport(lambda request, library=library: library.Response(200, text="mock"))
            assert library.Client(transport=mock).get("http://127.0.0.1:9/").text == "mock"


def test_respx_keeps_its_routes_and_the_cassette_gets_the_rest(server, gpt, record, replay, path):
    for block in (record, replay):
        with respx.mock(assert_all_called=True) as router, block():
            router.get("http://127.0.0.1:9/stock").respond(json={"left": 3})
            assert httpx.get("http://127.0.0.1:9/stock").json() == {"left": 3}
            assert [ask(gpt), groq_chat(server.url, "Hi")] == ["Answer 1.", "Answer 2."]
    assert "stock" not in path.read_text()


def test_passthrough_goes_live_and_mute_goes_nowhere(server, http, replay, record, path):
    with replay(passthrough=[f"127.0.0.*:{server.port}"]):
        assert http.get("/db").json() == {"answer": "Answer 1."}
    for block in (record, replay):
        with block(mute=["127.0.0.1"]):
            assert http.post("/telemetry", json={"event": 1}).is_success
    assert len(server.requests) == 1
    assert not path.exists()


def test_unused_recordings_are_reported_only_for_a_passing_test(gpt, record, replay):
    with record():
        ask(gpt, "P"), ask(gpt, "Q")
    with pytest.warns(CassetteWarning, match=r"left 1 recording(?s:.*)LLMCASSETTE_MODE=missing pytest"), replay():
        ask(gpt, "P")
    with pytest.raises(CassetteError, match="unused"), replay(on_unused="fail"):
        ask(gpt, "P")
    with replay(on_unused="ignore"):
        ask(gpt, "P")
    with pytest.raises(ZeroDivisionError), replay(on_unused="fail"):
        raise ZeroDivisionError


def test_replay_needs_no_key_and_a_placeholder_never_goes_live(server, gpt, record, replay, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "")
    with record():
        ask(gpt)
    with replay():
        cached = openai.OpenAI(base_url=f"{server.url}/v1")
        assert ask(cached) == "Answer 1."
        assert os.environ["ANTHROPIC_API_KEY"]
    assert (os.environ.get("OPENAI_API_KEY"), os.environ["ANTHROPIC_API_KEY"]) == (None, "")
    with pytest.raises(CassetteError, match="placeholder"), record():
        ask(cached)
    with pytest.raises(openai.BadRequestError, match="placeholder"):
        ask(cached)
    assert len(server.requests) == 1


def test_json_under_another_charset(server, http, record, replay):
    server.script(Reply({"a": "é"}, headers={"content-type": "application/json; charset=iso-8859-1"}))
    for block in (record, replay):
        with block():
            assert json.loads(http.get("/x").text) == {"a": "é"}
