"""What a call cost, from the price list that ships inside genai-prices. Nothing is downloaded."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from llmcassette.base.calls import Call
from llmcassette.base.websockets import FRAMES, SETTINGS
from llmcassette.providers.apis.gemini_live import usual_usage
from llmcassette.providers.json_lookup import Json, items_at, number_at, object_at, objects_at, text_at
from llmcassette.providers.reading import payloads_of

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# The units of tools that genai-prices can have a price for. It has none for any other name that `_tool_uses` gives.
_WEB_SEARCHES = "web_searches"
_LISTED_TOOLS = (_WEB_SEARCHES, "storage_searches", "social_searches", "code_executions")

_OPENAI_TOOLS = {
    "web_search_call": _WEB_SEARCHES,
    "file_search_call": "storage_searches",
    "x_search_call": "social_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "generated_images",
}
_XAI_TOOLS = {  # the others cost only their tokens
    "WEB_SEARCH": _WEB_SEARCHES,
    "IMAGE_SEARCH": _WEB_SEARCHES,
    "X_SEARCH": "social_searches",
    "CODE_EXECUTION": "code_executions",
    "COLLECTIONS_SEARCH": "storage_searches",
    "ATTACHMENT_SEARCH": "attachment_searches",
    "IMAGE_GENERATION": "generated_images",
}
_FREE_ACTIONS = ("open_page", "find", "find_in_page")
_ALWAYS_SEARCHES = re.compile(r"gpt-.*-search-|:online$")
_GEMINI_TOOLS = {"google_search": _WEB_SEARCHES, "google_maps": "map_searches", "retrieval": "storage_searches"}
_BILLED_BY_PROMPT = re.compile(r"gemini-(?:[a-z]+-)?[12]\.")  # later models are billed by the query

# Where a response, or an event of a stream, reports its usage.
_USAGE_PATHS = [
    ("usage",),
    ("usageMetadata",),  # Gemini
    ("message", "usage"),  # Anthropic's first event
    ("response", "usage"),  # OpenAI Responses
    ("metadata", "usage"),  # Bedrock Converse
    ("x_groq", "usage"),
    ("delta", "usage"),  # Cohere
    ("meta",),  # Cohere v1
    ("response", "meta"),
]
# A gateway answers in the format of the API that it imitates, so the usage's own fields say how to read it.
# Each row is such a field, then genai-prices' provider and API flavour for that format. The first that fits is used.
_FORMATS = [
    ("promptTokenCount", "google", "default"),
    ("inputTokens", "aws", "default"),
    ("billed_units", "cohere", "default"),
    ("num_search_queries", "perplexity", "default"),
    ("tool_calls_details", "perplexity", "responses"),
    ("prompt_tokens", "openai", "chat"),
    ("input_token_details", "openai", "realtime"),  # transcriptions too
    ("input_tokens_details", "openai", "images"),
    ("input_tokens_details", "openai", "responses"),
    ("input_tokens", "anthropic", "default"),
]


class Price(NamedTuple):
    """In US dollars at today's list prices. Unless it is whole, the call cost at least this."""

    dollars: Decimal = Decimal(0)
    has_unpriced_tokens: bool = False  # the call's usage or its model's price is unknown
    unpriced_fees: tuple[str, ...] = ()

    @property
    def is_whole(self) -> bool:
        return not (self.has_unpriced_tokens or self.unpriced_fees)


def price_of(call: Call) -> Price:
    if call.scripted:
        return Price()
    payloads = list(payloads_of(call.response.body))
    transcriptions = list(filter(_is_transcription, payloads))
    transcriber = _transcribing_model(call, payloads) if transcriptions else ""
    parts = [_of_transcription(object_at(one, "usage"), transcriber, call.provider) for one in transcriptions]
    if call.usage:
        parts.append(_of_answer(call, asdict(call.usage), [one for one in payloads if not _is_transcription(one)]))
    elif call.text or call.tool_calls or not transcriptions:  # a session may do nothing but transcribe
        parts.append(Price(has_unpriced_tokens=True))
    return Price(
        sum((part.dollars for part in parts), Decimal(0)),
        any(part.has_unpriced_tokens for part in parts),
        tuple(sorted({fee for part in parts for fee in part.unpriced_fees})),
    )


def _of_answer(call: Call, totals: dict[str, int], payloads: list[Any]) -> Price:
    billed = _billed_units(_reported_usage(payloads), totals)
    uses = dict(_tool_uses(call, payloads)) | {unit: billed[unit] for unit in _LISTED_TOOLS if billed.get(unit)}
    listed = {unit: count for unit, count in uses.items() if unit in _LISTED_TOOLS}
    # Cached audio cannot be priced if the response does not say how much of the cache was audio. It then gets no
    # discount. Counts that contradict each other leave only the totals.
    undiscounted = {unit: count for unit, count in billed.items() if not unit.startswith("cache")}
    for units in (billed, undiscounted, totals):
        if found := _looked_up(units | listed, [call.served_model, call.model], call.provider):
            unpriced = (unit for unit in uses if getattr(found.model_price, f"{unit}_kcount", None) is None)
            return Price(found.total_price, unpriced_fees=tuple(unit.replace("_", " ") for unit in unpriced))
    return Price(has_unpriced_tokens=True)


def _of_transcription(usage: Json, model: str, provider: str) -> Price:
    if isinstance(seconds := usage.get("seconds"), int | float):
        units = {"audio_seconds": seconds, "input_audio_seconds": seconds}
    else:
        units = _billed_units(usage, {unit: number_at(usage, unit) or 0 for unit in ("input_tokens", "output_tokens")})
    found = _looked_up(units, [model], provider)
    # A model that is priced by the token gives 0 for seconds, and the other way round.
    if usage and found and (found.total_price or not any(units.values())):
        return Price(found.total_price)
    return Price(unpriced_fees=("transcription",))


def _looked_up(units: dict[str, Any], models: list[str | None], provider: str) -> "PriceCalculation | None":
    import genai_prices  # slow to import, and replay needs no price

    # Behind a gateway the provider is only a guess, so the model's name alone is tried too.
    for provider_id in (provider, None):
        for model in filter(None, models):
            with suppress(LookupError, ValueError):
                return genai_prices.calc_price(genai_prices.Usage(**units), model, provider_id=provider_id)
    return None


def _reported_usage(payloads: list[Any]) -> Json:
    """The usage as the provider wrote it. A stream spreads it over several events."""
    usage: Json = {}
    for payload in payloads:
        event = object_at(payload, "chunk") or payload  # Bedrock wraps each event of the model's own stream
        for path in _USAGE_PATHS:
            usage = _merged(usage, object_at(event, *path))
    return usual_usage(usage)


def _merged(earlier: Json, later: Json) -> Json:
    return earlier | {
        name: _merged(object_at(earlier, name), value) if isinstance(value, dict) else value
        for name, value in later.items()
        if value is not None
    }


def _billed_units(usage: Json, totals: dict[str, int]) -> dict[str, Any]:
    """The count of each thing that has a price: tokens of each kind, searches and so on."""
    import genai_prices  # slow to import, and replay needs no price

    # Each format looks under its own key. With no model named, an unlisted one does not stop the extraction.
    response = {"usage": usage, "usageMetadata": usage, "response": {"usage": usage}}
    for field, provider, flavor in _FORMATS:
        if field in usage:
            with suppress(ValueError):
                units = vars(genai_prices.extract_usage(response, provider_id=provider, api_flavor=flavor).usage)
                if provider == "cohere":  # it bills fewer tokens than the model saw
                    return units
                # The totals include tokens that some servers report elsewhere, such as xAI's reasoning.
                return units | {unit: max(count, units.get(unit, 0)) for unit, count in totals.items()}
    return totals


def _tool_uses(call: Call, payloads: list[Any]) -> Counter[str]:
    """How often each tool that has a fee was used, where the response's token counts do not say so."""
    model = call.served_model or call.model or ""
    uses = _openai_uses(payloads) + _gemini_uses(payloads) + _xai_uses(payloads)
    if _ALWAYS_SEARCHES.search(call.model or "") or (uses[_WEB_SEARCHES] and _BILLED_BY_PROMPT.search(model)):
        uses[_WEB_SEARCHES] = 1
    tools = [text_at(tool, "type") for tool in objects_at(call.request.body, "tools")]
    if model.startswith("gpt-4") and any(tool.startswith("web_search_preview") for tool in tools):
        uses["preview_searches"] = uses[_WEB_SEARCHES]  # without reasoning, they cost more than the listed price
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
        uses[_WEB_SEARCHES] = billed_searches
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
    uses[_WEB_SEARCHES] = uses[_WEB_SEARCHES] or len(set(filter(None, map(text_at, queries))))  # each counts once
    return uses


def _xai_uses(payloads: list[Any]) -> Counter[str]:
    """Each event of a stream restates the usage so far."""
    usage = next(filter(None, (object_at(payload, "usage") for payload in reversed(payloads))), {})
    tools = (text_at(tool).removeprefix("SERVER_SIDE_TOOL_") for tool in items_at(usage, "server_side_tools_used"))
    return Counter(_XAI_TOOLS[tool] for tool in tools if tool in _XAI_TOOLS)


def _is_transcription(payload: Any) -> bool:
    """Realtime has another model write down what the user said, and reports that model's usage in this event."""
    return text_at(payload, "type") == "conversation.item.input_audio_transcription.completed"


def _transcribing_model(call: Call, payloads: list[Any]) -> str:
    """Empty if neither side names it in this turn, or in the settings that the turn keeps."""
    frames = objects_at(call.request.body, SETTINGS) + payloads + objects_at(call.request.body, FRAMES)
    names = (
        text_at(frame, "session", *place, "model")
        for frame in reversed(frames)
        for place in (("audio", "input", "transcription"), ("input_audio_transcription",))
    )
    return next(filter(None, names), "")
