"""The models that a request names, and whether each name always means the same model. `pins.toml` has the rules."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.paths import JsonPath, format_path, leaves
from llmcassette.providers.hosts import address_of
from llmcassette.providers.json_lookup import object_at
from llmcassette.providers.model_calls import as_model_call
from llmcassette.providers.reading import served_model

# Paths in a body, without their list indexes. A field called `model` anywhere else may be the user's own data.
_MODEL_FIELD = re.compile(
    r"""
    (requests\.(params|body)\.|agent\.|agent_config\.)?  # an item of a batch, or an agent's settings
        (models|model\.id|((moderation|generateContentRequest|models|fallbacks|tools|requests)\.)?model)
    | events\.outcome\.model  # OpenAI's agents
    | (agent\.)?multiagent\..+\.model  # Anthropic's agents
    | guardrails\.\w+\.model_name  # Mistral
    | modelId | (collaborators\.)?foundationModel | .+Configurations?\.(modelArn|foundationModel)  # Bedrock
    | (client|earlier)_frames\.(setup\.|response\.|session\.((audio\.input\.|input_audio_)transcription\.)?)?model
    | (client|earlier)_frames\.(events|session\.delegation\.(responses|decisions))\.model
    """,
    re.VERBOSE,
)
# These hold the prompt, which can be large and picks no model.
_PROMPT_FIELDS = frozenset({"messages", "input", "inputs", "contents"})
_PICKS_A_MODEL = re.compile(
    r"""
    ( /v\d\w*/(agents(/sessions|/templates)?|sessions|deployments)(/[^/]+)?
    | /v\d\w*/(dreams|messages/batches|batch/jobs|embed-jobs) | /batchPredictionJobs
    | /models/(?P<model>[^/:]+):(batchGenerateContent|asyncBatchEmbedContent)
    | /knowledgebases/.+/retrieve
    )$
    """,
    re.VERBOSE,
)
_MONTH, _DAY, _YEAR = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])", r"(?:20)?[2-3]\d"
_DATE_SUFFIX = re.compile(rf"[-@_:](?:(?:{_YEAR}-?)?{_MONTH}-?{_DAY}|{_YEAR}-?{_MONTH}|{_MONTH}-(?:{_DAY}-)?20\d\d)")


@dataclass(frozen=True, slots=True)
class Verdict:
    kind: Literal["pinned", "alias", "unknowable"]
    snapshot: str | None = None  # for an alias, the name to send instead, where one is known


def picks_a_model(request: Request) -> bool:
    """Whether a request sets up work for a model, such as an agent or a batch, without being a model call."""
    return (
        isinstance(request.body, dict)
        and _PICKS_A_MODEL.search(address_of(request.url).path) is not None
        and as_model_call(request) is None
    )


def named_models(request: Request) -> list[tuple[str, str]]:
    """Pairs of a place, which is `url` or a JSON path, and the model named there. The main model comes first."""
    if found := as_model_call(request):
        in_url = found.model if found.model_in_url else None
    elif path := _PICKS_A_MODEL.search(address_of(request.url).path):
        in_url = path["model"]
    else:
        return []
    in_body = [(format_path(place), name) for place, name in model_fields(request.body)]
    return [("url", in_url), *in_body] if in_url else in_body


def model_fields(body: object) -> list[tuple[JsonPath, str]]:
    """Each place in a body that names a model, with the name."""
    settings = {name: value for name, value in object_at(body).items() if name not in _PROMPT_FIELDS}
    if "model" not in repr(settings.get("tools")).lower():  # they are large, and seldom name one
        settings.pop("tools", None)
    return [
        (place, name)
        for place, name in sorted(leaves(settings), key=lambda leaf: len(leaf[0]))
        if name and isinstance(name, str) and _is_model_field(".".join(s for s in place if isinstance(s, str)), name)
    ]


def _is_model_field(path: str, value: str) -> bool:
    if path == "endpoint":  # Vertex's over gRPC. That of a batch is a URL's path.
        return value.startswith("projects/")
    return _MODEL_FIELD.fullmatch(path) is not None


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
    return tomllib.loads(Path(__file__).with_name("pins.toml").read_text(encoding="utf-8"))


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
