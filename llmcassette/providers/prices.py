"""What a call cost, from the price list that ships inside genai-prices. Nothing is downloaded."""

from contextlib import suppress
from dataclasses import asdict
from decimal import Decimal
from typing import Any

from llmcassette.base.calls import Call
from llmcassette.providers.apis.gemini_live import usual_usage
from llmcassette.providers.json_lookup import Json, object_at
from llmcassette.providers.reading import payloads_of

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


def cost(call: Call) -> Decimal | None:
    """In US dollars at today's list price, or None if the call's usage or its model's price is unknown."""
    if call.scripted:
        return Decimal(0)
    if call.usage is None:
        return None
    import genai_prices

    totals = asdict(call.usage)
    billed = _billed_units(_reported_usage(call), totals)
    # Cached audio cannot be priced if the response does not say how much of the cache was audio. It then gets no
    # discount. Counts that contradict each other leave only the totals.
    undiscounted = {unit: count for unit, count in billed.items() if not unit.startswith("cache")}
    for units in (billed, undiscounted, totals):
        usage = genai_prices.Usage(**units)
        # Behind a gateway the provider is only a guess, so the model's name alone is tried too.
        for provider in (call.provider, None):
            for model in filter(None, (call.served_model, call.model)):
                with suppress(LookupError, ValueError):
                    return genai_prices.calc_price(usage, model, provider_id=provider).total_price
    return None


def _reported_usage(call: Call) -> Json:
    """The usage as the provider wrote it. A stream spreads it over several events."""
    usage: Json = {}
    for payload in payloads_of(call.response.body):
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
    import genai_prices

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
