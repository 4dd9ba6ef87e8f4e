"""Removes secrets from a stored recording. An edit, an import or a `redact` pattern added later can leave some."""

from dataclasses import replace

from llmcassette.base import compression
from llmcassette.base.exchange import Exchange, Recording, WireRequest
from llmcassette.base.options import Options
from llmcassette.matching.canonical import is_edited
from llmcassette.matching.decoding import decode_request
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import credentials_in_headers


def fit_to_show(recordings: dict[str, Recording], options: Options) -> dict[str, Recording]:
    """The recordings and their test ids without secrets, since a review may be posted in public."""
    ids = Scrubber(options).redactor  # one for all, so that two ids stay two
    return {ids.text(test): marked_and_scrubbed(recording, options) for test, recording in recordings.items()}


def marked_and_scrubbed(recording: Recording, options: Options) -> Recording:
    """Without secrets, and with edited calls marked as stale. Putting a secret in or taking one out is no edit."""
    clean = scrubbed(recording, options)
    exchanges = [
        replace(now, stale=True) if is_edited(was) and is_edited(now) else now
        for was, now in zip(recording.exchanges, clean.exchanges, strict=True)
    ]
    return replace(clean, exchanges=exchanges)


def scrubbed(recording: Recording, options: Options) -> Recording:
    """`recording` itself if it holds no secret."""
    scrubber = Scrubber(options)
    for exchange in recording.exchanges:
        scrubber.note(WireRequest(exchange.request.method, exchange.request.url, exchange.request.headers))
        scrubber.redactor.learn(credentials_in_headers({"set-cookie": exchange.response.headers.get("set-cookie", "")}))
    redactor = scrubber.redactor
    redactor.reserve_numbers(repr(recording))
    known, result = -1, recording
    while known != redactor.credentials_known:  # a credential in a later call may have shown in an earlier one
        known = redactor.credentials_known
        exchanges = [_scrubbed_call(exchange, scrubber) for exchange in result.exchanges]
        result = replace(result, exchanges=exchanges, remembered=redactor.value(result.remembered))
    return recording if result == recording else result


def _scrubbed_call(exchange: Exchange, scrubber: Scrubber) -> Exchange:
    """`exchange` itself if it holds no secret."""
    for stored in (_unpacked(exchange), exchange):
        if stored is not None:
            clean = scrubber.again(stored)
            if (clean.request, clean.response, clean.answered) != (stored.request, stored.response, stored.answered):
                return clean
    return exchange


def _unpacked(exchange: Exchange) -> Exchange | None:
    """0.2.0 stored a Brotli or Zstandard request as it was sent, unredacted and without naming its encoding."""
    request = exchange.request
    if not isinstance(request.body, bytes):
        return None
    for encoding in ("zstd", "br"):
        plain, _ = compression.readable(request.body, encoding)
        if plain != request.body:
            headers = request.headers | {"content-type": request.content_type}
            chosen = tuple(name for name in request.headers if not name.startswith("accept"))
            return replace(
                exchange, request=decode_request(WireRequest(request.method, request.url, headers, plain), chosen)
            )
    return None
