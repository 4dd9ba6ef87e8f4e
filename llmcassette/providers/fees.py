"""What a call is billed for beside its model's own tokens: the provider's tools, and the transcription of speech."""

import re
from collections import Counter
from typing import Any

from llmcassette.base.calls import Call
from llmcassette.base.turns import FRAMES, SETTINGS
from llmcassette.providers.json_lookup import Json, items_at, number_at, object_at, objects_at, text_at

# The units of tools that genai-prices can have a price for. It has none for any other name that `tool_uses` gives.
WEB_SEARCHES = "web_searches"
LISTED_TOOLS = (WEB_SEARCHES, "storage_searches", "social_searches", "code_executions")

_OPENAI_TOOLS = {
    "web_search_call": WEB_SEARCHES,
    "file_search_call": "storage_searches",
    "x_search_call": "social_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "generated_images",
}
_FREE_ACTIONS = ("open_page", "find", "find_in_page")
_ALWAYS_SEARCHES = re.compile(r"gpt-.*-search-|:online$")
_GEMINI_TOOLS = {"google_search": WEB_SEARCHES, "google_maps": "map_searches", "retrieval": "storage_searches"}
_BILLED_BY_PROMPT = re.compile(r"gemini-(?:[a-z]+-)?[12]\.")  # later models are billed by the query


def tool_uses(call: Call, payloads: list[Any]) -> Counter[str]:
    """How often each tool that has a fee was used, where the response's token counts do not say so."""
    model = call.served_model or call.model or ""
    uses = _openai_uses(payloads) + _gemini_uses(payloads)
    if _ALWAYS_SEARCHES.search(call.model or "") or (uses[WEB_SEARCHES] and _BILLED_BY_PROMPT.search(model)):
        uses[WEB_SEARCHES] = 1
    tools = [text_at(tool, "type") for tool in objects_at(call.request.body, "tools")]
    if model.startswith("gpt-4") and any(tool.startswith("web_search_preview") for tool in tools):
        uses["preview_searches"] = uses[WEB_SEARCHES]  # without reasoning, they cost more than the listed price
    return +uses


def _openai_uses(payloads: list[Any]) -> Counter[str]:
    items: list[Json] = []
    billed_searches = None
    for payload in payloads:
        response = object_at(payload, "response") or payload
        if text_at(payload, "type") == "response.output_item.done":
            items.append(object_at(payload, "item"))
        items = objects_at(response, "output") or items  # a stream's closing event repeats them all
        if text_at(response, "status") not in ("", "queued", "in_progress"):
            billed_searches = number_at(response, "tool_usage", "web_search", "num_requests")
    uses = Counter(
        _OPENAI_TOOLS[kind]
        for item in items
        if (kind := text_at(item, "type")) in _OPENAI_TOOLS
        if text_at(item, "status") != "failed" and text_at(item, "action", "type") not in _FREE_ACTIONS
    )
    if billed_searches is not None:
        uses[WEB_SEARCHES] = billed_searches
    return uses


def _gemini_uses(payloads: list[Any]) -> Counter[str]:
    uses: Counter[str] = Counter()
    queries: list[Any] = []
    for payload in payloads:
        for candidate in objects_at(payload, "candidates") + objects_at(payload, "serverContent"):
            grounding = object_at(candidate, "groundingMetadata")
            queries += items_at(grounding, "webSearchQueries") + items_at(grounding, "imageSearchQueries")
            if any("maps" in chunk for chunk in objects_at(grounding, "groundingChunks")):
                uses["map_searches"] = 1
        interaction = object_at(payload, "interaction") or payload
        steps = objects_at(interaction, "steps") + objects_at(interaction, "outputs")
        for step in steps + objects_at(payload, "step") + objects_at(payload, "delta"):
            if step.get("type") == "google_search_call":
                queries += items_at(step, "arguments", "queries")
        for tool in objects_at(interaction, "usage", "grounding_tool_count"):
            uses[_GEMINI_TOOLS.get(text_at(tool, "type"), "grounding")] = number_at(tool, "count") or 0
    uses[WEB_SEARCHES] = uses[WEB_SEARCHES] or len(set(filter(None, map(text_at, queries))))  # each counts once
    return uses


def is_transcription(payload: Any) -> bool:
    """Realtime has another model write down what the user said, and reports that model's usage in this event."""
    return text_at(payload, "type") == "conversation.item.input_audio_transcription.completed"


def transcribing_model(call: Call, payloads: list[Any]) -> str:
    """Empty if neither side names it in this turn, or in the settings that the turn keeps."""
    frames = objects_at(call.request.body, SETTINGS) + payloads + objects_at(call.request.body, FRAMES)
    names = (
        text_at(frame, "session", *place, "model")
        for frame in reversed(frames)
        for place in (("audio", "input", "transcription"), ("input_audio_transcription",))
    )
    return next(filter(None, names), "")
