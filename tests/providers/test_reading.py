"""One small conversation, spelled in each API, must read as the same call."""

import copy
from typing import Any, NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmcassette import providers
from llmcassette.base.calls import ToolCall, Usage
from llmcassette.base.exchange import Form
from llmcassette.base.streams import Stream

HOST = "http://127.0.0.1:9"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
OSLO, ROME = {"city": "Oslo"}, {"city": "Rome"}
OSLO_JSON, ROME_JSON = '{"city": "Oslo"}', '{"city": "Rome"}'
ROME_PIECES = ['{"city": ', '"Rome"}']
HISTORY = [
    ("system", "Be brief.", []),
    ("user", "Weather?", []),
    ("assistant", "", [ToolCall("weather", OSLO)]),
    ("tool", "rain", []),
]


class Case(NamedTuple):
    path: str
    body: Any
    answer: Any
    framing: str | None = None


def function(arguments, **more):
    return {"function": {"name": "weather", "arguments": arguments}, **more}


def delta(**fields):
    return {"model": "m-1", "choices": [{"index": 0, "delta": fields}]}


CHAT = {
    "model": "m",
    "messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
        {"role": "assistant", "content": None, "tool_calls": [function(OSLO_JSON, id="c1")]},
        {"role": "tool", "tool_call_id": "c1", "content": "rain"},
    ],
    "tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}],
}
CHAT_USAGE = {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}
CHAT_MESSAGE = {"content": "Hi there", "tool_calls": [function(ROME_JSON, id="c2")]}
CHAT_ANSWER = {"choices": [{"message": CHAT_MESSAGE, "finish_reason": "tool_calls"}], "usage": CHAT_USAGE}
CHAT_EVENTS = [
    {"model": "", "choices": []},
    delta(reasoning_content="hm"),
    delta(content="Hi "),
    {"choices": [{"index": 1, "delta": {"content": "a second sample"}}]},
    delta(content=[{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "there"}]),
    delta(tool_calls=[function("", index=0, id="c2")]),
    *(delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}]) for piece in ROME_PIECES),
    {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]},
    {"choices": [], "usage": CHAT_USAGE},
]

RESPONSES = {
    "model": "m",
    "instructions": "Be brief.",
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "name": "weather", "arguments": OSLO_JSON, "call_id": "c1"},
        {"type": "function_call_output", "call_id": "c1", "output": "rain"},
    ],
    "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
}
RESPONSES_CALL = {"type": "function_call", "name": "weather", "call_id": "c2"}
RESPONSES_ANSWER = {
    "status": "completed",
    "output": [
        {"type": "web_search_call"},
        {"type": "message", "content": [{"type": "output_text", "text": "Hi there"}]},
        {**RESPONSES_CALL, "arguments": ROME_JSON},
    ],
    "usage": {"input_tokens": 9, "output_tokens": 4},
}
RESPONSES_EVENTS = [
    {"type": "response.created", "response": {"model": "m-1", "status": "in_progress"}},
    *({"type": "response.output_text.delta", "delta": text} for text in ("Hi ", "there")),
    {"type": "response.output_item.added", "output_index": 1, "item": RESPONSES_CALL},
    *({"type": "response.function_call_arguments.delta", "output_index": 1, "delta": p} for p in ROME_PIECES),
    {"type": "response.completed", "response": RESPONSES_ANSWER},
]

CLAUDE = {
    "model": "m",
    "anthropic_version": "1",
    "system": [{"type": "text", "text": "Be brief."}],
    "messages": [
        {"role": "user", "content": "Weather?"},
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "hm"}, {"type": "tool_use", "name": "weather", "input": OSLO}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "rain"}]},
    ],
    "tools": [{"name": "weather", "input_schema": SCHEMA}],
}
CLAUDE_ANSWER = {
    "type": "message",
    "content": [{"type": "text", "text": "Hi there"}, {"type": "tool_use", "name": "weather", "input": ROME}],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 9, "output_tokens": 4},
}
CLAUDE_EVENTS = [
    {"type": "message_start", "message": {"model": "m-1", "usage": {"input_tokens": 9, "output_tokens": 1}}},
    {"type": "content_block_delta", "index": 0, "delta": {"thinking": "hm"}},
    *({"type": "content_block_delta", "index": 1, "delta": {"text": text}} for text in ("Hi ", "there")),
    {"type": "content_block_start", "index": 2, "content_block": {"type": "server_tool_use", "name": "web_search"}},
    {"type": "content_block_delta", "index": 2, "delta": {"partial_json": "{}"}},
    {"type": "content_block_start", "index": 3, "content_block": {"type": "tool_use", "name": "weather", "input": {}}},
    *({"type": "content_block_delta", "index": 3, "delta": {"partial_json": piece}} for piece in ROME_PIECES),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 4}},
    {"type": "message_stop"},
]

GEMINI_SCHEMA = {"type": "OBJECT", "properties": {"city": {"type": "STRING"}}, "required": ["city"]}
GEMINI = {
    "systemInstruction": {"role": "user", "parts": [{"text": "Be brief."}]},
    "contents": [
        {"parts": [{"text": "Weather?"}]},
        {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": OSLO}}]},
        {"role": "user", "parts": [{"function_response": {"name": "weather", "response": "rain"}}]},
    ],
    "tools": [{"functionDeclarations": [{"name": "weather", "parameters": GEMINI_SCHEMA}]}],
}
GEMINI_PARTS = [{"text": "hm", "thought": True}, {"text": "Hi "}, {"text": "there"}]
GEMINI_CALL = {"functionCall": {"name": "weather", "args": ROME}}
GEMINI_CALL_IN_PIECES = [
    {"functionCall": {"name": "weather", "willContinue": True}},
    *({"functionCall": {"partialArgs": [{"jsonPath": "$.city", "stringValue": text}]}} for text in ("Ro", "me")),
]


def gemini_answer(*parts):
    return {
        "modelVersion": "m-1",
        "candidates": [{"content": {"parts": list(parts)}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 3, "thoughtsTokenCount": 1},
    }


INTERACTION = {
    "model": "m",
    "system_instruction": "Be brief.",
    "input": [
        {"type": "user_input", "content": [{"type": "text", "text": "Weather?"}]},
        {"type": "function_call", "name": "weather", "arguments": OSLO, "id": "c1"},
        {"type": "function_result", "call_id": "c1", "result": "rain"},
    ],
    "tools": RESPONSES["tools"],
}
INTERACTION_END = {"status": "requires_action", "usage": {"total_input_tokens": 9, "total_output_tokens": 4}}
INTERACTION_STEPS = [
    {"type": "model_output", "content": [{"type": "text", "text": "Hi there"}]},
    {"type": "function_call", "name": "weather", "arguments": ROME},
]
INTERACTION_EVENTS = [
    {"event_type": "interaction.created", "interaction": {"model": "m-1", "status": "in_progress"}},
    {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": "Hi there"}},
    {"event_type": "step.start", "index": 1, "step": {"type": "function_call", "name": "weather", "arguments": {}}},
    *(
        {"event_type": "step.delta", "index": 1, "delta": {"type": "arguments_delta", "arguments": p}}
        for p in ROME_PIECES
    ),
    {"event_type": "interaction.completed", "interaction": INTERACTION_END},
]

OLLAMA_END = {"model": "m-1", "done": True, "done_reason": "stop", "prompt_eval_count": 9, "eval_count": 4}
OLLAMA_MESSAGE = {"content": "Hi there", "thinking": "hm", "tool_calls": [function(ROME)]}

CONVERSE = {
    "system": [{"text": "Be brief."}, {"cachePoint": {}}],
    "messages": [
        {"role": "user", "content": [{"text": "Weather?"}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "weather", "input": OSLO}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "rain"}]}}]},
    ],
    "toolConfig": {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]},
}
CONVERSE_USAGE = {"inputTokens": 9, "outputTokens": 4}
CONVERSE_ANSWER = {
    "output": {"message": {"content": [{"text": "Hi there"}, {"toolUse": {"name": "weather", "input": ROME}}]}},
    "stopReason": "tool_use",
    "usage": CONVERSE_USAGE,
}
CONVERSE_EVENTS = [
    {"messageStart": {"role": "assistant"}},
    {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Hi there"}}},
    {"contentBlockStart": {"contentBlockIndex": 1, "start": {"toolUse": {"name": "weather"}}}},
    *({"contentBlockDelta": {"contentBlockIndex": 1, "delta": {"toolUse": {"input": p}}}} for p in ROME_PIECES),
    {"messageStop": {"stopReason": "tool_use"}},
    {"metadata": {"usage": CONVERSE_USAGE}},
]

COHERE_USAGE = {
    "billed_units": {"input_tokens": 1, "output_tokens": 1},
    "tokens": {"input_tokens": 9, "output_tokens": 4},
}
COHERE_V1 = {
    "model": "m",
    "preamble": "Be brief.",
    "chat_history": [
        {"role": "USER", "message": "Weather?"},
        {"role": "CHATBOT", "tool_calls": [{"name": "weather", "parameters": OSLO}]},
    ],
    "message": "",
    "tool_results": [{"outputs": "rain"}],
    "tools": [{"name": "weather", "parameter_definitions": {"city": {"type": "str", "required": True}}}],
}
COHERE_V1_ANSWER = {
    "text": "Hi there",
    "tool_calls": [{"name": "weather", "parameters": ROME}],
    "finish_reason": "COMPLETE",
    "meta": COHERE_USAGE,
}
COHERE_V1_EVENTS = [
    {"event_type": "text-generation", "text": "Hi there"},
    {"event_type": "stream-end", "response": COHERE_V1_ANSWER},
]
COHERE_V2_EVENTS = [
    {"delta": {"message": {"tool_plan": "hm"}}},
    {"delta": {"message": {"content": {"text": "Hi there"}}}},
    {"index": 0, "delta": {"message": {"tool_calls": function("", id="c2")}}},
    *({"index": 0, "delta": {"message": {"tool_calls": {"function": {"arguments": p}}}}} for p in ROME_PIECES),
    {"delta": {"finish_reason": "TOOL_CALL", "usage": COHERE_USAGE}},
]

GENERATE = "/v1/models/m:streamGenerateContent"
VERTEX = "/v1/projects/p/locations/l/publishers"
INVOKE, INVOKE_STREAM = "/model/m/invoke", "/model/m/invoke-with-response-stream"


def chunks(payloads):
    return [{"chunk": payload} for payload in payloads]


CONVERSATIONS = {
    "chat": Case("/v1/chat/completions", CHAT, CHAT_ANSWER),
    "chat stream": Case("/v1/chat/completions", CHAT, CHAT_EVENTS, "sse"),
    "chat on Azure": Case("/openai/deployments/m/chat/completions", {**CHAT, "model": "other"}, CHAT_ANSWER),
    "chat on Vertex": Case(f"{VERTEX}/mistralai/models/m:rawPredict", CHAT, CHAT_ANSWER),
    "chat on Bedrock": Case(INVOKE, CHAT, CHAT_ANSWER),
    "responses": Case("/v1/responses", RESPONSES, RESPONSES_ANSWER),
    "responses stream": Case("/v1/responses", RESPONSES, RESPONSES_EVENTS, "sse"),
    "messages": Case("/v1/messages", CLAUDE, CLAUDE_ANSWER),
    "messages stream": Case("/v1/messages", CLAUDE, CLAUDE_EVENTS, "sse"),
    "messages on Vertex": Case(f"{VERTEX}/anthropic/models/m:streamRawPredict", CLAUDE, CLAUDE_EVENTS, "sse"),
    "messages on Bedrock": Case(INVOKE, CLAUDE, CLAUDE_ANSWER),
    "messages stream on Bedrock": Case(INVOKE_STREAM, CLAUDE, chunks(CLAUDE_EVENTS), "aws"),
    "gemini": Case("/v1/models/m:generateContent", GEMINI, gemini_answer(*GEMINI_PARTS, GEMINI_CALL)),
    "gemini array": Case(GENERATE, GEMINI, [gemini_answer(part) for part in [*GEMINI_PARTS, GEMINI_CALL]]),
    "gemini stream": Case(GENERATE, GEMINI, [gemini_answer(p) for p in GEMINI_PARTS + GEMINI_CALL_IN_PIECES], "sse"),
    "interactions": Case("/v1/interactions", INTERACTION, {**INTERACTION_END, "steps": INTERACTION_STEPS}),
    "interactions stream": Case("/v1/interactions", INTERACTION, INTERACTION_EVENTS, "sse"),
    "ollama": Case("/api/chat", CHAT, {**OLLAMA_END, "message": OLLAMA_MESSAGE}),
    "ollama stream": Case("/api/chat", CHAT, [{"message": OLLAMA_MESSAGE}, OLLAMA_END], "lines"),
    "converse": Case("/model/m/converse", CONVERSE, CONVERSE_ANSWER),
    "converse stream": Case("/model/m/converse-stream", CONVERSE, CONVERSE_EVENTS, "aws"),
    "nova": Case(INVOKE, CONVERSE, CONVERSE_ANSWER),
    "nova stream": Case(INVOKE_STREAM, CONVERSE, chunks(CONVERSE_EVENTS), "aws"),
    "cohere v1": Case("/v1/chat", COHERE_V1, COHERE_V1_ANSWER),
    "cohere v1 stream": Case("/v1/chat", COHERE_V1, COHERE_V1_EVENTS, "lines"),
    "cohere v1 on Bedrock": Case(INVOKE, COHERE_V1, COHERE_V1_ANSWER),
    "cohere v2": Case("/v2/chat", CHAT, {"message": CHAT_MESSAGE, "finish_reason": "TOOL_CALL", "usage": COHERE_USAGE}),
    "cohere v2 stream": Case("/v2/chat", CHAT, COHERE_V2_EVENTS, "sse"),
}

PROMPT = {"model": "m", "prompt": "Go"}
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 9, "outputTokenCount": 4}}
TITAN_RESULT = {"outputText": "Hi", "tokenCount": 4, "completionReason": "LENGTH"}
JURASSIC_RESULT = {"data": {"text": "Hi", "tokens": [{}] * 4}, "finishReason": {"reason": "length"}}
COMPLETIONS = {
    "openai": Case(
        "/v1/completions", PROMPT, {"choices": [{"text": "Hi", "finish_reason": "length"}], "usage": CHAT_USAGE}
    ),
    "ollama": Case("/api/generate", PROMPT, [{"response": "Hi"}, {**OLLAMA_END, "done_reason": "length"}], "lines"),
    "cohere": Case(
        "/v1/generate", PROMPT, {"generations": [{"text": "Hi", "finish_reason": "MAX_TOKENS"}], "meta": COHERE_USAGE}
    ),
    "claude": Case(
        INVOKE_STREAM, PROMPT, chunks([{"completion": "Hi", "stop_reason": "max_tokens", **METRICS}]), "aws"
    ),
    "titan": Case(INVOKE, {"inputText": "Go"}, {"inputTextTokenCount": 9, "results": [TITAN_RESULT]}),
    "titan stream": Case(INVOKE_STREAM, {"inputText": "Go"}, chunks([{**TITAN_RESULT, **METRICS}]), "aws"),
    "llama": Case(
        INVOKE,
        PROMPT,
        {"generation": "Hi", "stop_reason": "length", "prompt_token_count": 9, "generation_token_count": 4},
    ),
    "mistral": Case(INVOKE, PROMPT, {"outputs": [{"text": "Hi", "stop_reason": "length"}], **METRICS}),
    "jurassic": Case(INVOKE, PROMPT, {"prompt": {"tokens": [{}] * 9}, "completions": [JURASSIC_RESULT]}),
}

INPUTS = {"model": "m", "input": ["a", "b"]}
TASKS = {
    "openai embeddings": Case("/v1/embeddings", INPUTS, {"usage": {"prompt_tokens": 2, "total_tokens": 2}}),
    "ollama embed": Case("/api/embed", INPUTS, {"prompt_eval_count": 2}),
    "gemini embed": Case(
        "/v1/models/m:batchEmbedContents",
        {"requests": [{"content": {"parts": [{"text": text}]}} for text in "ab"]},
        {"usageMetadata": {"promptTokenCount": 2}},
    ),
    "vertex predict": Case(
        f"{VERTEX}/google/models/m:predict",
        {"instances": [{"content": "a"}, {"content": "b"}]},
        {"predictions": [{"embeddings": {"statistics": {"token_count": 1}}}] * 2},
    ),
    "cohere embed": Case(
        "/v2/embed", {"model": "m", "texts": ["a", "b"]}, {"meta": {"billed_units": {"input_tokens": 2}}}
    ),
    "rerank": Case(
        "/v1/rerank", {"model": "m", "documents": [{"text": "a"}], "query": "b"}, {"usage": {"total_tokens": 2}}
    ),
}
ALL_CASES = [*CONVERSATIONS.values(), *COMPLETIONS.values(), *TASKS.values()]


@pytest.fixture(scope="module")
def read(exchange):
    def read(path, *parts, **options):
        made = exchange(HOST + path, *parts, **options)
        call = providers.read_call(made)
        assert (providers.served_model(made), providers.usage(made)) == (call.served_model, call.usage)
        return call

    return read


def contents(call):
    return [message["content"] for message in call.messages]


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_conversation_reads_alike_in_every_api(read, name):
    call = read(*CONVERSATIONS[name])
    assert [(m["role"], m["content"], m.get("tool_calls", [])) for m in call.messages] == HISTORY
    assert (call.model, call.tools) == ("m", {"weather": SCHEMA})
    assert (call.text, call.tool_calls) == ("Hi there", [ToolCall("weather", ROME)])
    assert (call.finish_reason, call.usage, call.refusal) == ("tool_calls", Usage(9, 4), None)


@pytest.mark.parametrize("name", COMPLETIONS)
def test_a_text_completion_reads_alike_in_every_api(read, name):
    call = read(*COMPLETIONS[name])
    assert call.messages == [{"role": "user", "content": "Go"}]
    assert (call.text, call.finish_reason, call.usage) == ("Hi", "length", Usage(9, 4))


@pytest.mark.parametrize("name", TASKS)
def test_each_input_of_a_batch_is_a_message(read, name):
    call = read(*TASKS[name])
    assert (contents(call), call.text, call.usage) == (["a", "b"], "", Usage(2))


@pytest.mark.parametrize("name", ["chat", "responses", "messages", "interactions"])
def test_a_stream_cut_inside_a_tool_call_gives_what_came(read, name):
    path, body, events, framing = CONVERSATIONS[f"{name} stream"]
    cut = next(index for index, event in enumerate(events) if '"Rome"}' in str(event))
    call = read(path, body, events[:cut], framing)
    assert (call.served_model, call.text, call.finish_reason) == ("m-1", "Hi there", None)
    assert call.tool_calls == [ToolCall("weather", '{"city": ')]


@pytest.mark.parametrize("status", [None, 400])
@pytest.mark.parametrize("answer", [None, "<html>", b"\xff", {"message": "no", "text": "no"}])
def test_a_failed_call_keeps_its_prompt(read, status, answer):
    call = read("/v1/chat", COHERE_V1, answer, status=status)
    assert (call.model, len(call.messages), call.text, call.usage) == ("m", 4, "", None)


def test_calls_streamed_under_one_index_stay_apart(read):
    events = [delta(tool_calls=[function(OSLO_JSON, id="a")]), delta(tool_calls=[function(ROME_JSON, id="b")])]
    call = read("/chat/completions", CHAT, events, "sse")
    assert [(made.id, made.arguments) for made in call.tool_calls] == [("a", OSLO), ("b", ROME)]


def test_blank_fields_are_not_tool_calls(read):
    message = {"function_call": {"name": "", "arguments": ""}, "tool_calls": [function(ROME_JSON, custom={"name": ""})]}
    assert read("/chat/completions", CHAT, {"choices": [{"message": message}]}).tool_calls == [
        ToolCall("weather", ROME)
    ]


def test_input_tokens_include_the_cache(read):
    claude = {"input_tokens": 1, "cache_read_input_tokens": 5, "cache_creation_input_tokens": 3, "output_tokens": 4}
    assert read("/v1/messages", CLAUDE, {"usage": claude}).usage == Usage(9, 4, 5, 3)
    chat = {**CHAT_USAGE, "prompt_tokens_details": {"cached_tokens": 5}}
    assert read("/chat/completions", CHAT, {"usage": chat}).usage == Usage(9, 4, 5)


def test_bedrock_usage_can_come_from_headers(read):
    assert read(INVOKE, PROMPT, {}, headers={"x-amzn-bedrock-input-token-count": "7"}).usage == Usage(7)


def test_a_fallback_is_the_served_model(read):
    end = {"type": "message_delta", "usage": {"iterations": [{"type": "fallback_message", "model": "m-2"}]}}
    assert read("/v1/messages", CLAUDE, [*CLAUDE_EVENTS[:4], end], "sse").served_model == "m-2"


def test_refusals(read):
    assert read("/chat/completions", CHAT, {"choices": [{"message": {"refusal": "No."}}]}).refusal == "No."
    claude = read("/v1/messages", CLAUDE, {"stop_reason": "refusal", "stop_details": {"explanation": "No."}})
    assert (claude.refusal, claude.finish_reason) == ("No.", "content_filter")
    gemini = read(GENERATE, GEMINI, {"promptFeedback": {"blockReason": "OTHER"}})
    assert (gemini.refusal, gemini.finish_reason) == ("OTHER", "content_filter")


def test_text_documents_are_text_and_other_media_are_tags(read):
    typed = [
        {"type": "image_url", "image_url": {"url": "x"}},
        {"type": "file", "file": {"file_data": "data:application/pdf;base64,bm90ZXM="}},
        {"type": "file", "file": {"file_data": "data:text/plain;base64,bm90ZXM="}},
        {"type": "document", "source": {"type": "text", "data": "terms"}},
    ]
    call = read("/chat/completions", {"model": "m", "messages": [{"role": "user", "content": typed}]})
    assert contents(call) == ["[image]\n[file]\nnotes\nterms"]
    parts = [{"inlineData": {"mimeType": kind, "data": "bm90ZXM"}} for kind in ("audio/wav", "text/csv")]
    assert contents(read(GENERATE, {"contents": [{"parts": parts}]})) == ["[audio]\nnotes"]
    blocks = [{"image": {}}, {"document": {"format": "md", "source": {"bytes": "bm90ZXM="}}}]
    assert contents(read("/model/m/converse", {"messages": [{"role": "user", "content": blocks}]})) == [
        "[image]\nnotes"
    ]


@pytest.mark.parametrize("answer", ["Hello", {"text": "Hello"}])
def test_a_transcription(read, answer):
    call = read("/v1/audio/transcriptions", Form(model="m", file={"filename": "a.wav", "content": b"\0"}), answer)
    assert (call.model, contents(call), call.text) == ("m", ["[audio]"], "Hello")


@pytest.mark.parametrize(
    ("name", "fields", "schema"),
    [
        ("chat", {}, None),
        ("chat", {"response_format": {"type": "json_object"}}, {"type": "object"}),
        ("chat", {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}}, SCHEMA),
        ("cohere v2", {"response_format": {"type": "json_object", "json_schema": SCHEMA}}, SCHEMA),
        ("responses", {"text": {"format": {"type": "json_schema", "schema": SCHEMA}}}, SCHEMA),
        ("messages", {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}, SCHEMA),
        ("gemini", {"generationConfig": {"responseMimeType": "application/json"}}, {"type": "object"}),
        ("gemini", {"generationConfig": {"responseSchema": GEMINI_SCHEMA}}, SCHEMA),
        ("interactions", {"response_format": {"type": "text", "schema": SCHEMA}}, SCHEMA),
        ("ollama", {"format": "json"}, {"type": "object"}),
        ("ollama", {"format": SCHEMA}, SCHEMA),
    ],
)
def test_response_schema(read, name, fields, schema):
    case = CONVERSATIONS[name]
    assert read(case.path, case.body | fields).response_schema == schema


def test_gemini_dialect_becomes_json_schema(read):
    tags = {"type": "ARRAY", "min_items": "1", "items": {"type": "STRING", "enum": ["A"], "nullable": True}}
    dialect = {"type": "OBJECT", "nullable": True, "propertyOrdering": ["nullable"], "properties": {"nullable": tags}}
    tag = {"anyOf": [{"type": "string", "enum": ["A"]}, {"type": "null"}]}
    assert read(GENERATE, GEMINI | {"generationConfig": {"responseSchema": dialect}}).response_schema == {
        "type": ["object", "null"],
        "properties": {"nullable": {"type": "array", "minItems": 1, "items": tag}},
    }


def test_usage_does_not_parse_the_middle_of_a_stream(exchange, monkeypatch):
    made = exchange(
        HOST + "/v1/messages", CLAUDE, CLAUDE_EVENTS[:2] + CLAUDE_EVENTS[2:3] * 500 + CLAUDE_EVENTS[3:], "sse"
    )
    parsed = []
    original = Stream._payload_texts
    monkeypatch.setattr(Stream, "_payload_texts", lambda self, event: parsed.append(event) or original(self, event))
    assert providers.usage(made) == Usage(9, 4)
    assert len(parsed) < 10


def slots(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from slots(child)


JUNK = st.sampled_from([None, True, -1, 1.5, float("inf"), "", "x", [], [None], [[1]], [{}], {}, {"type": []}])


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(ALL_CASES), st.lists(st.tuples(st.integers(0, 200), JUNK), min_size=1, max_size=6))
def test_mangled_bodies_never_raise(exchange, case, damage):
    body, answer = copy.deepcopy((case.body, case.answer))
    for position, junk in damage:
        places = [*slots(body), *slots(answer)]
        holder, key = places[position % len(places)]
        holder[key] = copy.deepcopy(junk)
    made = exchange(HOST + case.path, body, answer, case.framing)
    for ask in (providers.read_call, providers.usage, providers.issued_ids, providers.revealed_alias):
        ask(made)
    providers.named_models(made.request)
