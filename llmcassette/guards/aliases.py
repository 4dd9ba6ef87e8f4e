"""The model aliases that a recorded call used."""

from llmcassette import providers
from llmcassette.base.exchange import Exchange


def aliases_of(exchange: Exchange) -> dict[str, str | None]:
    """Those that the table knows or that the response revealed, each with its snapshot if that is known."""
    request = exchange.request
    verdicts = {name: providers.judge(request, name) for _, name in providers.named_models(request)}
    found = {name: verdict.snapshot for name, verdict in verdicts.items() if verdict.kind == "alias"}
    model_call = providers.as_model_call(request)
    if model_call and model_call.model and (served := providers.revealed_alias(exchange)):
        found[model_call.model] = served
    return found


def aliases_in(exchanges: list[Exchange]) -> set[str]:
    return {name for exchange in exchanges for name in aliases_of(exchange)}
