"""Which damages an answer gets, and that each reads back, in every API's own format."""

import asyncio
import json
from dataclasses import replace

import pytest

from llmcassette import llm_cassette, providers
from llmcassette.base.calls import Call, ToolCall
from llmcassette.base.exchange import Exchange, Recording, Request, Response
from llmcassette.base.streams import Stream
from llmcassette.commands.mutate.damages import damages_of
from llmcassette.commands.mutate.judges import is_judge_of
from llmcassette.files.format.document import Document
from llmcassette.providers.writers import Inexpressible
from llmcassette.providers.writers.editing import Rewriter, functions_offered
from llmcassette.script import call_tool, say
from tests.script import apis


def answer(text="", *tool_calls, prompt="", **more):
    messages = [{"role": "user", "content": prompt}]
    fields = {"finish_reason": "stop", "request": Request("POST", ""), "response": Response(200), **more}
    return Call(provider="", model="", text=text, tool_calls=list(tool_calls), messages=messages, **fields)


def texts(call, varies=()):
    return {f"{one.name} {one.place}".strip(): one.answer.text for one in damages_of(call, dict(varies))}


def tool_calls(call, varies=()):
    return {f"{one.name} {one.place}".strip(): one.answer.tool_calls for one in damages_of(call, dict(varies))}


def test_prose():
    damaged = texts(answer("1. Pay $49.99 within 5 days to __REDACTED_1__, says gpt4."))
    assert list(damaged) == ["empty", "refusal", "unrelated", "number", "truncated"]
    assert damaged["number"] == "1. Pay $62.22 within 7 days to __REDACTED_1__, says gpt4."
    assert damaged["truncated"] == "1. Pay $49.99 within 5 days "
    assert damages_of(answer("Hello"), {})[-1].answer.finish_reason == "length"
    assert list(texts(answer("I cannot help with that."))) == ["empty", "unrelated", "truncated"]
    assert list(texts(answer(refusal="No."))) == ["unrelated"]
    assert "number" in texts(answer("42")) and "refusal" in texts(answer('Send this, and wait a while: {"a": 1}'))


def test_json_stays_valid_by_its_schema():
    fields = {
        "topic": {"$ref": "#/$defs/Topic"},
        "kind": {"anyOf": [{"const": "a"}, {"const": "b"}]},
        "fixed": {"const": "only"},
        "stars": {"type": "integer", "minimum": 1, "maximum": 5},
        "title": {"type": "string", "minLength": 1},
        "tags": {"type": "array", "items": {"type": "string"}, "minItems": 1},
    }
    schema = {"properties": fields, "$defs": {"Topic": {"enum": ["refund", "repair"]}}}
    value = {"topic": "repair", "kind": "a", "fixed": "only", "stars": 4, "title": "T", "tags": ["x", "y"]}
    value |= {"urgent": True, "notes": ["n"], "nothing": None}
    damaged = texts(answer(json.dumps(value), response_schema=schema))
    changes = {
        name: {key: new for key, new in json.loads(text).items() if new != value[key]} for name, text in damaged.items()
    }
    assert changes == {
        "label topic": {"topic": "refund"},
        "label kind": {"kind": "b"},
        "number stars": {"stars": 1},
        "empty tags[0]": {"tags": ["", "y"]},
        "boolean urgent": {"urgent": False},
        "empty notes": {"notes": []},
        "empty notes[0]": {"notes": [""]},
    }


def test_json_in_other_shapes():
    assert texts(answer('Here:\n```json\n{"n": 2}\n```')) == {"number n": 'Here:\n```json\n{"n": 20}\n```'}
    assert texts(answer("spam", response_schema={"enum": ["ham", "spam"]})) == {"label": "ham"}
    assert texts(answer('"spam"', response_schema={"enum": ["ham", "spam"]})) == {"label": '"ham"'}
    assert texts(answer('{"n": 2}', response_schema={"$ref": "https://example.com/s"})) == {"number n": '{"n": 20}'}
    assert len(texts(answer(json.dumps(dict.fromkeys("abcdefgh", True))))) == 5
    assert list(texts(answer('{"items": [{"n": 1, "ok": true}]}'), {"items[*].n": 1})) == [
        "empty items",
        "boolean items[0].ok",
    ]


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("Paris", "Atlantis"),
        ("New York", "Atlantis"),
        ("2025-06-30", "2026-06-30"),
        ("AB-1239", "AB-1238"),
        ("https://example.com/a", "https://Atlantis.com/a"),
        ("", "Atlantis"),
        (3, 30),
        (49.99, 499.9),
        (0.0, 1.0),
        (True, False),
    ],
)
def test_an_argument_keeps_its_form(was, now):
    assert tool_calls(answer("", ToolCall("f", {"x": was})))["argument f.x"] == [ToolCall("f", {"x": now})]


def test_tool_calls():
    place = {
        "type": "object",
        "properties": {"zone": {"enum": ["UTC"]}, "n": {"type": "integer"}},
        "required": ["zone", "n"],
    }
    clock = {
        "properties": {"city": {"type": "string"}, "at": {"$ref": "#/$defs/P"}},
        "required": ["city", "at"],
        "$defs": {"P": place},
    }
    call = answer("", ToolCall("weather", {"city": "Paris"}), tools={"weather": {}, "clock": clock})
    assert tool_calls(call) == {
        "no-tool": [],
        "other-tool": [ToolCall("clock", {"city": "Paris", "at": {"zone": "UTC", "n": 1}})],
        "argument weather.city": [ToolCall("weather", {"city": "Atlantis"})],
    }
    assert list(tool_calls(replace(call, tools={"weather": {}}), {"weather.city": "any"})) == ["no-tool"]


def test_an_output_tool_is_json():
    call = answer("", ToolCall("final_result", {"reply": "Hi", "ok": True}), tools={"final_result": {}, "other": {}})
    assert list(tool_calls(call)) == ["empty reply", "boolean ok"]
    assert list(tool_calls(call, {"reply": "any"})) == ["boolean ok"]
    assert not tool_calls(call, {"$": "any"})


def test_a_tool_of_the_provider_is_no_other_tool():
    body = {"tools": [{"type": "web_search"}, {"type": "function", "name": "clock"}]}
    call = answer(tools={"web_search": {}, "clock": {}}, request=Request("POST", "", body=body))
    assert functions_offered(call) == ["clock"]


@pytest.mark.parametrize(
    ("prompt", "verdict", "is_judge"),
    [
        ("Look at {}", "**PASS**", True),
        ("Look at {}", "Fail: it is rude to the customer.", True),
        ("Look at {}", "It is a kind reply.\nFinal score: 4", True),
        ("Look at {}", "No\n\nIt leaves the amount out.", True),
        ("Ist das höflich? {}", "Nein.", True),
        ("Is this polite? {}", "Yes, it greets the customer warmly.", True),
        ("Grade this: {}", "8 - it is a kind reply.", True),
        ("Is this polite? {}", "Yes, it is.", True),
        ("From 1 to 10, how kind is {!r}", "8", True),
        ("Judge it as kind or rude: {}", "Kind.", True),
        ("Look at {}", '{"reason": "It is kind", "ok": true}', True),
        ("Look at {}", '{"overallScore": 4, "feedback": "It is kind"}', True),
        ("Look at {}", '{"result": "pass"}', True),
        ("Evaluate {}", '{"tone": "warm", "politeness": 4}', True),
        ("Translate: {}", "Bonjour.", False),
        ("Translate: {}", '{"result": "Bonjour."}', False),
        ("Translate: {}", "Sure!\nBonjour, le score est bon.", False),
        ("Count the words in {}", "5", False),
        ("Route to billing or shipping: {}", "billing", False),
        ("Answer from these notes: {}", "Yes, water damage is covered by your plan.", False),
        ("Assess the risk and the credit score, and write to them: {}", "Your loan is on its way.\nRegards", False),
        ("Extract the rate from {}", '{"rate": 4.5}', False),
        ("Triage {}", '{"topic": "refund", "urgent": true}', False),
        ("Book {}", '{"passengers": 2, "upgrade": "seat", "corrected": "Hello"}', False),
        ("Give a title to {}", '{"title": "Greetings"}', False),
        ("Grade something else", "PASS", False),
    ],
)
def test_a_judge_is_told_from_the_next_step_of_a_chain(prompt, verdict, is_judge):
    text = "Hello,\nthe score is good."
    assert is_judge_of(answer(text), answer(verdict, prompt=prompt.format(text))) is is_judge


def test_a_tool_loop_has_no_judge_though_an_argument_repeats_the_question():
    question = "Is this plan good for water damage?"
    search = answer("", ToolCall(name="search", arguments={"query": question}, id="1"), prompt=question)
    assert not is_judge_of(search, answer("Yes.", prompt=question))


def test_an_answer_that_is_free_may_still_not_be_a_refusal():
    assert list(texts(answer("3 roses are red."), {"$": "any"})) == ["refusal"]
    assert not texts(answer('{"urgent": true}'), {"$": "any"})


@pytest.mark.parametrize("way", ["plain", "stream"])
@pytest.mark.parametrize("kind", [apis.Chat, apis.Responses, apis.Anthropic, apis.Gemini, apis.Ollama])
def test_each_sdk_reads_each_damage(kind, way, path):
    api = kind()
    for step in (say('It costs "5" €.\nThanks.'), call_tool("refund", {"order": 7}) + call_tool("look_up", {"q": "é"})):
        with llm_cassette(path.with_name("none.yaml"), script=[step]) as cassette:
            asyncio.run(api.ask(way))
        [call] = cassette.calls
        path.parent.mkdir(exist_ok=True)
        rewriter = Rewriter(call)
        for damage in damages_of(call, {}):
            response = rewriter.with_answer(damage.answer)
            path.write_bytes(Document(path, {}).replacing({"*": Recording([Exchange(call.request, response)])}).content)
            with llm_cassette(path) as cassette:
                seen = asyncio.run(api.ask(way))
            wanted, [read] = damage.answer, cassette.calls
            assert (seen.text, seen.tool_calls) == (
                wanted.text,
                [(one.name, one.arguments) for one in wanted.tool_calls],
            )
            assert (read.finish_reason, read.usage, read.served_model) == (
                wanted.finish_reason,
                call.usage,
                call.served_model,
            )


def sse(*payloads):
    return Stream("sse", [f"data: {json.dumps(one)}\n\n" for one in payloads])


def aws(*payloads):
    return Stream(
        "aws", [f':event-type=chunk\n:message-type=event\n\n{{"bytes":base64({one}),"p":"ab"}}' for one in payloads]
    )


BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"
ALL, UNCUT = ["empty", "refusal", "unrelated", "truncated"], ["empty", "refusal", "unrelated"]
WITHOUT_A_WRITER = {
    "completions": (
        "https://api.openai.com/v1/completions",
        {"model": "m", "prompt": "Hi"},
        sse({"choices": [{"text": "Good"}]}, {"choices": [{"text": " day.", "finish_reason": "stop"}]}),
        ALL,
    ),
    "llama": (
        f"{BEDROCK}/model/meta.llama3/invoke-with-response-stream",
        {"prompt": "Hi"},
        aws('{"generation": "Good"}', '{"generation": " day.", "stop_reason": "stop"}'),
        ALL,
    ),
    "titan": (
        f"{BEDROCK}/model/amazon.titan/invoke",
        {"inputText": "Hi"},
        {"results": [{"outputText": "Good day.", "completionReason": "FINISH"}]},
        ALL,
    ),
    "agent": (f"{BEDROCK}/agents/a/agentAliases/b/sessions/c/text", {"inputText": "Hi"}, aws("Good", " day."), ALL),
    "transcription": ("https://api.openai.com/v1/audio/transcriptions", {"model": "m", "file": "f"}, "Good day.", ALL),
    "interactions": (
        "https://generativelanguage.googleapis.com/v1beta/interactions",
        {"model": "m", "input": "Hi"},
        {"status": "completed", "steps": [{"type": "function_call", "name": "f", "arguments": {"x": 1}}]},
        ["argument"],
    ),
    "conversations": (
        "https://api.mistral.ai/v1/conversations",
        {"model": "m", "inputs": "Hi"},
        {"outputs": [{"type": "message.output", "content": "Good day."}], "usage": {"prompt_tokens": 1}},
        UNCUT,
    ),
    "decisions": (
        "https://api.openai.com/v1/decisions",
        {"model": "m", "input": "Hi", "questions": [{"name": "q"}]},
        {"answers": [{"name": "q", "score": 0.5}]},
        ["number"],
    ),
}


@pytest.mark.parametrize(("url", "asked", "body", "wanted"), WITHOUT_A_WRITER.values(), ids=WITHOUT_A_WRITER)
def test_an_api_without_a_writer_is_edited(url, asked, body, wanted):
    call = providers.read_call(Exchange(Request("POST", url, body=asked), Response(200, body=body)))
    written = []
    for damage in damages_of(call, {}):
        try:
            read = providers.read_call(Exchange(call.request, Rewriter(call).with_answer(damage.answer)))
        except Inexpressible:
            continue
        assert replace(read, response=call.response) == damage.answer
        written.append(damage.name)
    assert written == wanted


def test_all_but_the_answer_stays():
    def chunk(finish=None, **delta):
        return {"id": "chatcmpl-1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    def stream(first, second, finish):
        opening = chunk(role="assistant", reasoning="They greet me.")
        return sse(opening, chunk(content=first), chunk(content=second), chunk(finish))

    request = Request("POST", "https://api.openai.com/v1/chat/completions", body={"model": "m", "messages": []})
    call = providers.read_call(Exchange(request, Response(200, {"x-id": "1"}, stream("assis", "tant", "stop"))))
    cut = Rewriter(call).with_answer(replace(call, text="Good day", finish_reason="length"))
    assert (cut.headers, list(cut.body.payloads())) == (
        {"x-id": "1"},
        list(stream("Good", " day", "length").payloads()),
    )
    assert call.response.body == stream("assis", "tant", "stop")
