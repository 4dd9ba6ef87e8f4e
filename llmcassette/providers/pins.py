"""Whether a model name always means the same model. The rules themselves are in `pins.toml`."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

from llmcassette.base.exchange import Exchange, Request
from llmcassette.providers.hosts import address_of
from llmcassette.providers.model_calls import as_model_call
from llmcassette.providers.reading import served_model

_MONTH, _DAY, _YEAR = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])", r"(?:20)?[2-3]\d"
_DATE_SUFFIX = re.compile(rf"[-@_:](?:(?:{_YEAR}-?)?{_MONTH}-?{_DAY}|{_YEAR}-?{_MONTH}|{_MONTH}-(?:{_DAY}-)?20\d\d)")


@dataclass(frozen=True, slots=True)
class Verdict:
    kind: Literal["pinned", "alias", "unknowable"]
    snapshot: str | None = None  # for an alias, the name to send instead, where one is known


def judge(request: Request, name: str) -> Verdict:
    """The verdict on a model name that `request` holds."""
    found = as_model_call(request)
    return _judge(found.provider if found else address_of(request.url).likely_provider, name)


def revealed_alias(exchange: Exchange) -> str | None:
    """The served model, if it shows that a name the table cannot judge is an alias: `x` was served by `x-<date>`."""
    found = as_model_call(exchange.request)
    if found is None or found.model is None or found.provider in _table()["names_chosen_by_owner"]:
        return None
    if _judge(found.provider, found.model).kind != "unknowable":
        return None
    served = served_model(exchange) or ""
    # A gateway may add or drop a vendor prefix.
    asked_name, served_name = found.model.rpartition("/")[2], served.rpartition("/")[2]
    return (
        served if served_name.startswith(asked_name) and _DATE_SUFFIX.fullmatch(served_name, len(asked_name)) else None
    )


@cache
def _table() -> dict[str, Any]:
    # Replay never judges, so it does not pay for these imports.
    import tomllib
    from importlib.resources import files

    return tomllib.loads(files(__package__).joinpath("pins.toml").read_text(encoding="utf-8"))


@lru_cache(maxsize=512)
def _judge(provider: str | None, name: str) -> Verdict:
    table = _table()
    if provider in table["names_chosen_by_owner"]:
        return Verdict("unknowable")
    if verdict := _first_verdict(table["provider_rules"].get(provider, []), name):
        return verdict
    prefix, bare, suffix = _unwrap(name)
    if snapshot := table["snapshots"].get(bare):
        for pattern, replacement in table["respellings"].get(provider, []):
            snapshot = re.sub(pattern, replacement, snapshot)
        return Verdict("alias", prefix + snapshot + suffix)
    return _first_verdict(table["rules"], bare) or Verdict("unknowable")


def _unwrap(name: str) -> tuple[str, str, str]:
    prefixes, suffixes = ("|".join(_table()[key]) for key in ("prefixes", "suffixes"))
    found = re.fullmatch(f"(?P<prefix>(?:{prefixes})*)(?P<bare>.*?)(?P<suffix>(?:{suffixes})*)", name)
    return (found["prefix"], found["bare"], found["suffix"]) if found else ("", name, "")


def _first_verdict(rules: list[dict[str, Any]], name: str) -> Verdict | None:
    for rule in rules:
        if any(re.fullmatch(pattern, name) for pattern in rule["names"]):
            return Verdict(rule["verdict"])
    return None
