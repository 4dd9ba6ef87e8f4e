"""What one release of a framework spells out and another leaves out is no change, unless a model could tell."""

from dataclasses import replace
from pathlib import Path

import pytest

from llmcassette import CassetteMiss, llm_cassette
from llmcassette.base.exchange import Request
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.matching.canonical import request_key, with_key
from llmcassette.matching.frames import with_frames
from tests.matching.test_what_matches import edit_calls
from tests.support.apps import GPT, user


def post(path, **body):
    return Request("POST", f"https://gateway.test{path}", body={"model": GPT, **body})


def chat(*messages, **fields):
    return post("/v1/chat/completions", messages=[*user("Hi"), *messages], **fields)


def claude(*blocks, **fields):
    return post("/v1/messages", messages=user(list(blocks)), **fields)


def responses(*items, **fields):
    return post("/v1/responses", input=list(items), **fields)


def gemini(*parts, **fields):
    return post("/v1beta/models/m:generateContent", contents=[{"parts": list(parts)}], **fields)


def frame(path, **fields):
    return with_frames(Request(WEBSOCKET, f"wss://gateway.test{path}"), [fields])


def said(**fields):
    return {"role": "assistant", "content": "Hello", **fields}


def called(arguments, **fields):
    return said(tool_calls=[{"id": "c", "function": {"name": "f", "arguments": arguments}}], **fields)


def tool(**fields):
    return [{"type": "function", "function": {"name": "f", **fields}}]


def text(kind="text", **fields):
    return {"type": kind, "text": "Hi", **fields}


def both(build, one, other):
    return build(one), build(other)


def with_null(build):
    return build({"a": None}), build({})


SPACED, COMPACT = '{"city": "Z\\u00fcrich",\n "days": [1, 2]}', '{"city":"Zürich","days":[1,2]}'
NULLS = {"refusal": None, "annotations": None, "audio": None, "tool_calls": None, "function_call": None}
SAME = {
    "a message's nulls": (chat(said(**NULLS)), chat(said())),
    "no content beside a call": (chat(said(content=None)), chat({"role": "assistant"})),
    "no annotations": (chat(said(annotations=[])), chat(said())),
    "a tool's nulls": (chat(tools=tool(strict=None, description=None)), chat(tools=tool())),
    "an image's detail": with_null(lambda one: chat(*user([{"type": "image_url", "image_url": one}]))),
    "an output format's": with_null(
        lambda one: chat(response_format={"type": "json_schema", "json_schema": {"name": "n", "schema": {}} | one})
    ),
    "arguments": both(lambda one: chat(called(one)), SPACED, COMPACT),
    "Mistral's prefix": (chat(said(prefix=False)), chat(said())),
    "an item's type": (responses(said(type="message")), responses(said())),
    "an item's nulls": (responses(said(status=None, phase=None)), responses(said())),
    "an item's arguments": both(lambda one: responses({"type": "function_call", "arguments": one}), SPACED, COMPACT),
    "an item's text": both(lambda one: responses(said(content=[one])), text(annotations=[], logprobs=[]), text()),
    "nothing to include": (responses(include=[]), responses()),
    "reasoning": with_null(lambda one: responses(reasoning={"effort": "low"} | one)),
    "Claude's citations": (claude(text(citations=None)), claude(text())),
    "Claude's result": (claude(text("tool_result", is_error=False)), claude(text("tool_result"))),
    "Claude's tool": both(lambda one: claude(tools=[{"input_schema": {}} | one]), {"type": "custom"}, {}),
    "Claude's search": with_null(lambda one: claude(tools=[{"type": "web_search_20250305"} | one])),
    "a batch": with_null(
        lambda one: Request(
            "POST",
            "https://gateway.test/v1/messages/batches",
            body={"requests": [{"params": claude(text(**one)).body}]},
        )
    ),
    "Gemini's part": (gemini({"text": "Hi", "thought": None}), gemini({"text": "Hi"})),
    "Gemini's call": with_null(lambda one: gemini({"functionCall": one}, {"function_response": one})),
    "Gemini's settings": (gemini(generationConfig={"topK": None}), gemini()),
    "Bedrock's settings": both(lambda one: post("/model/m/converse", messages=[], **one), {"inferenceConfig": {}}, {}),
    "Ollama's options": both(lambda one: post("/api/chat", messages=[], **one), {"options": {"seed": None}}, {}),
    "Cohere's history": with_null(lambda one: post("/v1/chat", message="Hi", chat_history=[{"role": "USER"} | one])),
    "a Responses frame": (
        frame("/v1/responses", type="response.create", model=GPT, tools=None, input=[said(type="message")]),
        frame("/v1/responses", type="response.create", model=GPT, input=[said()]),
    ),
    "a Realtime item": both(lambda one: frame("/v1/realtime", item={"arguments": one}), SPACED, COMPACT),
}
DIFFERENT = {
    "strict": both(lambda one: responses(tools=[{"type": "function", "strict": one}]), True, False),
    "strict, added": (chat(tools=tool(strict=False)), chat(tools=tool())),
    "a tool's schema": with_null(lambda one: chat(tools=tool(parameters=one))),
    "an output's schema": with_null(
        lambda one: chat(response_format={"type": "json_schema", "json_schema": {"name": "n", "schema": one}})
    ),
    "a bare schema": with_null(lambda one: chat(response_format={"type": "json_schema", "json_schema": one})),
    "a schema as the format": with_null(lambda one: chat(response_format={"type": "object"} | one)),
    "Gemini's schema": with_null(
        lambda one: gemini(tools=[{"function_declarations": [{"parameters_json_schema": one}]}])
    ),
    "a tool's examples": with_null(lambda one: claude(tools=[{"input_examples": [one]}])),
    "Claude's arguments": with_null(lambda one: claude({"type": "tool_use", "name": "f", "input": one})),
    "Gemini's result": with_null(lambda one: gemini({"functionResponse": {"name": "f", "response": one}})),
    "a raw result": with_null(lambda one: chat({"role": "tool", "content": one})),
    "a template's values": with_null(lambda one: chat(chat_template_kwargs=one)),
    "a decision's input": with_null(lambda one: post("/v1/decisions", input=said(**one), questions=[])),
    "ordinary HTTP": with_null(lambda one: Request("POST", "https://gateway.test/", body={"messages": [one]})),
    "a null in arguments": both(lambda one: chat(called(one)), '{"a": null}', "{}"),
    "a space in an argument": both(lambda one: chat(called(one)), '{"a": "b c"}', '{"a": "bc"}'),
    "the order of arguments": both(lambda one: chat(called(one)), '{"a": 1, "b": 2}', '{"b": 2, "a": 1}'),
    "arguments that are no JSON": both(lambda one: chat(called(one)), '{"a": 1', '{"a":1'),
    "the spacing of a result": both(lambda one: chat({"role": "tool", "content": one}), SPACED, COMPACT),
    "an error": (claude(text("tool_result", is_error=True)), claude(text("tool_result"))),
    "a custom tool": both(lambda one: responses(tools=[{"name": "f"} | one]), {"type": "custom"}, {}),
    "an empty list of calls": (chat(said(tool_calls=[])), chat(said())),
    "a search with no options": (chat(web_search_options={}), chat()),
    "a fallback that does not inherit": with_null(lambda one: claude(fallbacks=[{"output_config": one}])),
    "turn detection off": both(lambda one: frame("/v1/realtime", session=one), {"turn_detection": None}, {}),
}


@pytest.mark.parametrize(("one", "other"), SAME.values(), ids=SAME)
def test_a_spelling_is_not_in_the_key(one, other):
    before = repr(one)
    assert request_key(one) == request_key(other)
    assert request_key(one, 2) != request_key(other, 2)
    assert repr(one) == before


@pytest.mark.parametrize(("one", "other"), DIFFERENT.values(), ids=DIFFERENT)
def test_what_a_model_could_tell_apart_is(one, other):
    assert request_key(one) != request_key(other)


TERSE = chat(called(COMPACT), tools=tool()).body
WORDY = chat(called(SPACED, refusal=None), tools=tool(strict=None)).body


def ask(http, body):
    return http.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"]


@pytest.mark.parametrize("key_version", [1, 2, 3])
@pytest.mark.parametrize(("old", "new"), [(TERSE, WORDY), (WORDY, TERSE)], ids=["spelled out", "left out"])
def test_a_recording_of_any_release_serves_the_other_spelling(
    old, new, key_version, server, http, record, replay, path, cli
):
    with record():
        answer = ask(http, old)
    edit_calls(path, lambda one: with_key(replace(one, key_version=key_version)))
    before = path.read_bytes()
    with replay():
        assert ask(http, new) == answer
    cli("check", "--strict", path)

    server.say(answer)
    with record():
        ask(http, new)
    assert path.read_bytes() == before


def test_the_frozen_sample_serves_the_other_spelling(http, cli):
    sample = Path(__file__).parents[1] / "formats/3/spellings.yaml"
    with llm_cassette(sample):
        assert ask(http, TERSE) == "Sunny."
    cli("check", "--strict", sample)


def test_a_miss_and_a_diff_show_only_the_real_change(http, record, replay, path, tmp_path, cli):
    with record():
        ask(http, TERSE)
    with pytest.raises(CassetteMiss) as miss, replay():
        ask(http, WORDY | {"seed": 7})
    (old := tmp_path / "old.yaml").write_bytes(path.read_bytes())
    with record():
        ask(http, WORDY | {"seed": 7})
    for report in (str(miss.value), cli("diff", old, path, code=1)):
        assert "seed" in report
        assert not any(word in report for word in ("strict", "refusal", "arguments", "city"))


def test_a_mask_may_count_on_the_spacing_of_arguments(http, record, replay):
    with record():
        answer = ask(http, chat(called('{"run": 1}')).body)
    with replay(mask=[r're:"run": \d+']):
        assert ask(http, chat(called('{"run": 2}')).body) == answer
