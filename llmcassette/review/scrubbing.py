"""Removes secrets from a stored recording. An edit, an import or a `redact` pattern added later can leave some."""

import os
from dataclasses import replace

from llmcassette.base.exchange import Recording
from llmcassette.base.options import Options
from llmcassette.matching.stored_keys import is_edited
from llmcassette.redaction.redactor import Redactor
from llmcassette.redaction.secrets import PROVIDER_KEY_VARIABLES, credentials_in_headers, credentials_in_url


def fit_to_show(recordings: dict[str, Recording], options: Options) -> dict[str, Recording]:
    """The recordings and their test ids without secrets, since a review may be posted in public."""
    ids = Redactor()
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
    redactor = Redactor(options.redact)
    redactor.reserve_numbers(repr(recording))
    redactor.learn(os.environ.get(name, "") for name in PROVIDER_KEY_VARIABLES)
    for exchange in recording.exchanges:
        redactor.learn(credentials_in_url(exchange.request.url))
        redactor.learn(credentials_in_headers(exchange.request.headers))
        redactor.learn(credentials_in_headers({"set-cookie": exchange.response.headers.get("set-cookie", "")}))
    known, result = -1, recording
    while known != redactor.credentials_known:  # a credential in a later call may have shown in an earlier one
        known, result = redactor.credentials_known, _redacted(result, redactor)
    return result


def _redacted(recording: Recording, redactor: Redactor) -> Recording:
    exchanges = []
    for exchange in recording.exchanges:
        request = redactor.request(exchange.request)
        response = redactor.response(exchange.response, request)
        answered = exchange.answered and redactor.request(exchange.answered)
        is_clean = (request, response, answered) == (exchange.request, exchange.response, exchange.answered)
        exchanges.append(
            exchange if is_clean else replace(exchange, request=request, response=response, answered=answered)
        )
    result = replace(recording, exchanges=exchanges, remembered=redactor.value(recording.remembered))
    return recording if result == recording else result
