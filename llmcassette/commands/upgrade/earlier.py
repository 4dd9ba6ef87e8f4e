"""The answers that an earlier upgrade to the same model left in a `.new` file."""

from dataclasses import replace

from llmcassette import providers
from llmcassette.base.exchange import Exchange, Recording
from llmcassette.commands.upgrade.causes import is_answer
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.files.storage import pending_path, read_document
from llmcassette.matching.canonical import is_stale, with_key
from llmcassette.recorder.config import RecorderConfig


def earlier_recording(config: RecorderConfig, swap: Swap, recorded: list[Exchange]) -> Recording | None:
    """The calls there that can be used again. `recorded` are the test's calls in its cassette."""
    document = read_document(pending_path(config.path))
    earlier = document and document.recording(config.test)
    if not earlier or any(swap.applies_to(one.request) for one in earlier.exchanges):  # no upgrade wrote that
        return None
    usable = [one for one in earlier.exchanges if is_answer(one.response) and not is_stale(one)]
    if not earlier.stopped_early:
        usable = [one for one in usable if one.response.ending in (None, "abandoned", "cancelled")]
    elif _has_chain(recorded):
        return None
    else:  # a live call cannot take over in the middle of a stream or of a WebSocket's conversation
        usable = [one for one in usable if not (one.response.ending or one.response.turn)]
    return replace(earlier, exchanges=usable) if any(swap.back.applies_to(one.request) for one in usable) else None


def _has_chain(exchanges: list[Exchange]) -> bool:
    """Whether a call builds on what the server kept of another. A live call cannot follow a replayed one then."""
    requests = repr([one.request for one in exchanges])
    return any(
        providers.conversation_of(one.request) or any(name in requests for name in providers.issued_ids(one))
        for one in exchanges
    )


def renamed(exchange: Exchange, swap: Swap) -> Exchange:
    if not swap.applies_to(exchange.request):
        return exchange
    return with_key(replace(exchange, request=swap.in_request(exchange.request)))
