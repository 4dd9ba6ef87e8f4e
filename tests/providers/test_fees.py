"""The exchanges here are data: nothing is sent."""

import json
from decimal import Decimal

import pytest

from llmcassette.base.exchange import Exchange, Request, Response
from llmcassette.base.websockets import FRAMES, SETTINGS, WEBSOCKET, Turn
from llmcassette.evals.spending import Budget, describe, spending_of
from llmcassette.providers import read_call
from llmcassette.providers.prices import price_of

GPT, OLD_GEMINI, GEMINI = "gpt-4.1-2025-04-14", "gemini-2.5-flash", "gemini-3-flash-preview"
SEARCH = {"type": "web_search_call", "status": "completed", "action": {"type": "search"}}
PAGE = SEARCH | {"action": {"type": "open_page"}}


def responses(output, *, model=GPT, tool="web_search", streams=False, **more):
    usage = {"input_tokens": 0, "output_tokens": 0}
    body = {"model": model, "status": "completed", "output": output, "usage": usage, **more}
    if streams:
        items = [{"type": "response.output_item.done", "item": item} for item in output]
        body = [*items, {"type": "response.completed", "response": body}]
    asked = {"model": model, "input": "Hi", "tools": [{"type": tool}]}
    return Exchange(Request("POST", "https://api.openai.com/v1/responses", body=asked), Response(200, body=body))


def chat(model):
    asked, body = {"model": model, "messages": []}, {"usage": {"prompt_tokens": 400, "completion_tokens": 0}}
    return Exchange(Request("POST", "https://api.openai.com/v1/chat/completions", body=asked), Response(200, body=body))


def gemini(model, **grounding):
    chunk = {"candidates": [{"groundingMetadata": grounding}], "usageMetadata": {"promptTokenCount": 0}}
    url = f"https://generativelanguage.googleapis.com/v1beta/models/{model}:streamGenerateContent"
    return Exchange(Request("POST", url, body={"contents": []}), Response(200, body=[chunk, chunk]))


def interaction(steps=(), **usage):
    body = {"status": "completed", "steps": list(steps), "usage": {"total_input_tokens": 0, **usage}}
    url = "https://generativelanguage.googleapis.com/v1beta/interactions"
    return Exchange(Request("POST", url, body={"model": GEMINI, "input": "Hi"}), Response(200, body=body))


def realtime(transcriber, *usages, answers=True):
    session = {"type": "session.update", "session": {"audio": {"input": {"transcription": {"model": transcriber}}}}}
    frames = [{"type": "conversation.item.input_audio_transcription.completed", "usage": one} for one in usages]
    usage = {"input_tokens": 0, "output_tokens": 0, "input_token_details": {}}
    done = [{"type": "response.done", "response": {"status": "completed", "usage": usage}}] if answers else []
    url = "wss://api.openai.com/v1/realtime?model=gpt-realtime"
    request = Request(WEBSOCKET, url, body={SETTINGS: [session], FRAMES: []})
    return Exchange(request, Response(101, body=json.dumps(done + frames), turn=Turn()))


MINUTE = {"type": "duration", "seconds": 60}
TOKENS = {"type": "tokens", "input_tokens": 1000, "output_tokens": 0, "input_token_details": {"audio_tokens": 1000}}
CASES = {
    "pages are free": (responses([SEARCH, PAGE, SEARCH]), "0.02", ()),
    "a stream repeats its items": (responses([SEARCH, SEARCH], streams=True), "0.02", ()),
    "the provider's count wins": (responses([SEARCH], tool_usage={"web_search": {"num_requests": 3}}), "0.03", ()),
    "file search": (responses([{"type": "file_search_call"}]), "0.0025", ()),
    "an unused tool": (responses([], tool="web_search_preview"), "0", ()),
    "the preview tool": (responses([SEARCH], tool="web_search_preview"), "0.01", ("preview searches",)),
    "an image": (responses([SEARCH, {"type": "image_generation_call"}]), "0.01", ("generated images",)),
    "no listed fee": (responses([SEARCH], model="o3-mini"), "0", ("web searches",)),
    "a search model": (chat("gpt-4o-search-preview"), "0.001", ("web searches",)),
    "by the prompt": (gemini(OLD_GEMINI, webSearchQueries=["a", "b"]), "0.035", ()),
    "by the query": (gemini(GEMINI, webSearchQueries=["a", "", "b", "a"]), "0.028", ()),
    "no query": (gemini(OLD_GEMINI, webSearchQueries=[]), "0", ()),
    "maps": (gemini(GEMINI, groundingChunks=[{"maps": {}}]), "0", ("map searches",)),
    "steps": (interaction([{"type": "google_search_call", "arguments": {"queries": ["a", "b"]}}]), "0.028", ()),
    "counted steps": (interaction(grounding_tool_count=[{"type": "google_search", "count": 3}]), "0.042", ()),
    "seconds": (realtime("whisper-1", MINUTE, MINUTE), "0.012", ()),
    "tokens": (realtime("gpt-4o-transcribe", TOKENS), "0.006", ()),
    "nothing but transcription": (realtime("gpt-realtime-whisper", MINUTE, answers=False), "0.017", ()),
    "no transcriber named": (realtime(None, MINUTE), "0", ("transcription",)),
    "no usage": (realtime("whisper-1", None), "0", ("transcription",)),
}


@pytest.mark.parametrize(("exchange", "dollars", "unpriced"), CASES.values(), ids=CASES)
def test_a_fee_is_counted_or_named(exchange, dollars, unpriced):
    assert price_of(read_call(exchange)) == (Decimal(dollars), False, unpriced)


def test_fees_use_up_a_budget(tmp_path):
    budget, searching = Budget(0.015, tmp_path), responses([SEARCH, SEARCH])
    budget.charge(searching)
    assert "is spent ($0.02" in str(budget.refusal(searching.request))


def test_an_unpriced_fee_makes_a_figure_a_lower_bound_and_stops_the_model(tmp_path):
    budget, drawing = Budget(1, tmp_path), CASES["an image"][0]
    budget.charge(drawing)
    assert "no price is known for its generated images" in str(budget.refusal(drawing.request))
    assert budget.summary().startswith("spent at least $0.01")
    assert "at least $0.01" in describe([spending_of([read_call(drawing)])])
