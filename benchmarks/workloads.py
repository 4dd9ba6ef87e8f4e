"""Conversations to record and replay, as lists of exchanges. `take` changes every id and clock, as a new run does."""

import base64
import gzip
import json
import random
from typing import NamedTuple

URL = "http://127.0.0.1:9/v1/chat/completions"
MODEL = "gpt-4o-2024-08-06"
WORDS = "the order refund customer parcel should check policy before answer when never always ticket with days".split()


class Exchange(NamedTuple):
    method: str
    url: str
    request_type: str
    request: bytes
    status: int
    response_type: str
    response: bytes
    request_id: str = ""


def prose(seed, words):
    choose = random.Random(seed).choice
    return " ".join(choose(WORDS) for _ in range(words))


def _compact(value):
    return json.dumps(value, separators=(",", ":"))


def _id(prefix, *seed):
    return f"{prefix}{random.Random(str((prefix, seed))).getrandbits(96):024x}"


def _envelope(kind, take, number):
    return {
        "id": _id("chatcmpl-", take, number),
        "object": kind,
        "created": 1_700_000_000 + take * 1000 + number,
        "model": MODEL,
        "service_tier": "default",
        "system_fingerprint": "fp_07871e2ad8",
    }


def _usage(prompt_tokens, completion_tokens):
    return {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion_tokens,
        "total_tokens": prompt_tokens + completion_tokens,
        "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
    }


def _chat(request, message, take=0, number=0):
    choice = {
        "index": 0,
        "message": message,
        "logprobs": None,
        "finish_reason": "tool_calls" if message.get("tool_calls") else "stop",
    }
    response = {
        **_envelope("chat.completion", take, number),
        "choices": [choice],
        "usage": _usage(1500 + 80 * number, 20),
    }
    body, answer = _compact({"model": MODEL, **request}).encode(), _compact(response).encode()
    return Exchange("POST", URL, "application/json", body, 200, "application/json", answer, _id("req_", take, number))


def agent(take=0, first_word="Help"):
    """30 turns, a system prompt of 4 KB, 10 tools, and a tool call and its result at each turn."""
    system = f"{first_word} " + "\n".join(prose(line, 13) + "." for line in range(60))[:4090]
    fields = {name: {"type": "string", "description": prose(name, 8)} for name in ("order", "reason", "note")}
    schema = {"type": "object", "properties": fields, "required": ["order"]}
    tools = [
        {"type": "function", "function": {"name": f"tool_{n}", "description": prose(n, 20), "parameters": schema}}
        for n in range(10)
    ]
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prose("question", 30)}]
    exchanges = []
    for turn in range(30):
        function = {"name": f"tool_{turn % 10}", "arguments": _compact({"order": f"A-{turn}"})}
        call = {"id": _id("call_", take, turn), "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        exchanges.append(_chat({"messages": messages, "tools": tools}, message, take, turn))
        messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": prose(f"result {turn}", 30)}]
    return exchanges


def stream(take=0):
    """500 events, each with OpenAI's random padding."""
    envelope, padding = _envelope("chat.completion.chunk", take, 0), random.Random(take)
    deltas = [{"role": "assistant", "content": ""}, *({"content": f" {word}"} for word in prose(0, 497).split()), {}]
    events = [
        {
            **envelope,
            "choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": None if delta else "stop"}],
            "obfuscation": f"{padding.getrandbits(64):016x}"[: padding.randint(1, 15)],
        }
        for delta in deltas
    ]
    answer = "".join(f"data: {data}\n\n" for data in [*map(_compact, events), "[DONE]"]).encode()
    request = _compact({"model": MODEL, "stream": True, "messages": [{"role": "user", "content": "Tell me a story."}]})
    return [
        Exchange("POST", URL, "application/json", request.encode(), 200, "text/event-stream", answer, _id("req_", take))
    ]


def calls(count, first=0):
    return [
        _chat(
            {"messages": [{"role": "user", "content": f"Question {n}: {prose(n, 10)}"}]},
            {"role": "assistant", "content": prose(-n, 20)},
            number=n,
        )
        for n in range(first, first + count)
    ]


def image(size):
    picture = base64.b64encode(b"\x89PNG\r\n\x1a\n\0" + random.Random(0).randbytes(size)).decode()
    part = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}"}}
    return [_chat({"messages": [{"role": "user", "content": [part]}]}, {"role": "assistant", "content": "Static."})]


def traffic(path):
    """Real conversations, from gzipped JSON lines. Their URLs are never contacted."""

    def content(body):
        return body["text"].encode() if "text" in body else base64.b64decode(body["base64"])

    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [
            [
                Exchange(
                    one["method"],
                    one["url"],
                    one["request_type"],
                    content(one["request"]),
                    one["status"],
                    one["response_type"],
                    content(one["response"]),
                )
                for one in json.loads(line)["exchanges"]
            ]
            for line in lines
        ]
