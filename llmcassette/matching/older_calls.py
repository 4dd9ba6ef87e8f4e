"""Calls recorded under key version 1, or by another tool. What they did not keep cannot count against them."""

from dataclasses import replace

from llmcassette.base.exchange import Exchange
from llmcassette.matching.canonical import Canonical
from llmcassette.matching.headers import API_HEADERS
from llmcassette.matching.schema_order import has_sorted_keys


def lacks_headers(exchange: Exchange) -> bool:
    return exchange.key_version == 1


def lacks_order(exchange: Exchange) -> bool:
    """Some recorders sort every object that they store."""
    return exchange.key_version == 1 and has_sorted_keys(exchange.request.body)


def without_newer_headers(form: Canonical) -> Canonical:
    target = dict(form.target)
    headers = target.pop("headers", {})
    if "operation" in target and (older := {name: headers[name] for name in API_HEADERS.intersection(headers)}):
        target["headers"] = older
    return replace(form, target=target)


def without_order(form: Canonical) -> Canonical:
    return replace(form, keeps_schema_order=False)
