"""What a call cost, from the price list that ships inside genai-prices. Nothing is downloaded."""

from contextlib import suppress
from decimal import Decimal

from llmcassette.base.calls import Call


def cost(call: Call) -> Decimal | None:
    """In US dollars at today's list price, or None if the call's usage or its model's price is unknown."""
    if call.usage is None:
        return None
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=call.usage.input_tokens,
        output_tokens=call.usage.output_tokens,
        cache_read_tokens=call.usage.cache_read_tokens,
        cache_write_tokens=call.usage.cache_write_tokens,
    )
    # Behind a gateway the provider is only a guess, and the name alone may say more.
    for provider in (call.provider, None):
        for model in filter(None, (call.served_model, call.model)):
            with suppress(LookupError, ValueError):
                return genai_prices.calc_price(usage, model, provider_id=provider).total_price
    return None
