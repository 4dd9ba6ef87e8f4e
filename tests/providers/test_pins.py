import csv
import re
import tomllib
import typing
from importlib.resources import files
from urllib.parse import quote

import pytest

from llmcassette.base.exchange import Request
from llmcassette.providers import Verdict, as_model_call, judge, revealed_alias

CHAT_URLS = {
    "openai": "https://api.openai.com/v1/chat/completions",
    "azure": "https://x.openai.azure.com/openai/deployments/{}/chat/completions",
    "anthropic": "https://api.anthropic.com/v1/messages",
    "gemini": "https://generativelanguage.googleapis.com/v1/models/{}:generateContent",
    "vertex": "https://aiplatform.googleapis.com/v1/projects/p/locations/l/publishers/any/models/{}:rawPredict",
    "bedrock": "https://bedrock-runtime.us-east-1.amazonaws.com/model/{}/converse",
    "mistral": "https://api.mistral.ai/v1/chat/completions",
    "cohere": "https://api.cohere.com/v2/chat",
    "groq": "https://api.groq.com/openai/v1/chat/completions",
    "deepseek": "https://api.deepseek.com/chat/completions",
    "xai": "https://api.x.ai/v1/chat/completions",
    "openrouter": "https://openrouter.ai/api/v1/chat/completions",
    "huggingface": "https://router.huggingface.co/v1/chat/completions",
    "ollama": "http://127.0.0.1:9/api/chat",
    "local azure": "http://127.0.0.1:9/openai/chat/completions?api-version=1",
}
TABLE_DATE = "20261225"


def request_to(provider, name):
    url = CHAT_URLS.get(provider, "http://127.0.0.1:9/v1/chat/completions").format(quote(name, safe=""))
    return Request("POST", url, body={"model": name, "messages": [], "contents": []})


def verdict(provider, name):
    request = request_to(provider, name)
    return judge(request, as_model_call(request).model)


@pytest.mark.parametrize(
    ("provider", "name", "snapshot"),
    [
        ("local", "gpt-4o", "gpt-4o-2024-08-06"),
        ("openai", "gpt-3.5-turbo", "gpt-3.5-turbo-0125"),
        ("openrouter", "openai/gpt-4o:nitro", "openai/gpt-4o-2024-08-06:nitro"),
        ("openrouter", "openai/gpt-5-mini", "openai/gpt-5-mini-2025-08-07"),
        ("openrouter", "openai/gpt-5.4-mini", "openai/gpt-5.4-mini-20260317"),
        ("openrouter", "anthropic/claude-sonnet-4.5", None),
        ("mistral", "mistral-large-latest", "mistral-large-4-0"),
        ("anthropic", "claude-3-5-haiku-latest", "claude-3-5-haiku-20241022"),
        ("vertex", "claude-haiku-4-5", "claude-haiku-4-5@20251001"),
        ("bedrock", "us.anthropic.claude-haiku-4-5", "us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("local", "models/gemini-1.5-pro", "models/gemini-1.5-pro-002"),
        ("gemini", "gemini-2.0-flash-exp", None),
        ("ollama", "gpt-4o", None),
    ],
)
def test_aliases(provider, name, snapshot):
    assert verdict(provider, name) == Verdict("alias", snapshot)
    if snapshot:
        assert verdict(provider, snapshot) == Verdict("pinned")


@pytest.mark.parametrize(
    ("provider", "name"),
    [
        *(("local", name) for name in ("smollm2-135m-instruct-2024-10-31", "test-model", "gpt-9", "llama3", "o1\n")),
        ("local", "mistral-small:24b"),
        ("local", "azure/gpt-4o"),
        ("local azure", "gpt-4o"),
        ("anthropic", "claude-mythos-preview"),
        ("ollama", "command-r:35b"),
        ("ollama", "gpt-4o-2024-08-06"),
    ],
)
def test_unknowable_names(provider, name):
    assert verdict(provider, name) == Verdict("unknowable")


def test_every_suggested_snapshot_is_pinned():
    table = tomllib.loads(files("llmcassette.providers").joinpath("pins.toml").read_text(encoding="utf-8"))
    assert [name for name in table["snapshots"].values() if verdict("local", name).kind != "pinned"] == []


@pytest.mark.parametrize(
    ("provider", "name", "served", "revealed"),
    [
        ("openai", "gpt-9", "gpt-9-2027-03-01", True),
        ("local", "x", "x-20270301", True),
        ("local", "x", "x@20270301", True),
        ("local", "x", "x-2703", True),
        ("local", "x", "x-03-2027", True),
        ("local", "openai/gpt-9", "gpt-9-0301", True),
        ("local", "x", "x", False),
        ("local", "x", "x-8192", False),
        ("local", "x", "x-mini-2027-03-01", False),
        ("azure", "gpt-9", "gpt-9-2027-03-01", False),
        ("openai", "gpt-6-astra", "gpt-6-astra-2027-03-01", False),
    ],
)
def test_revealed_alias(exchange, provider, name, served, revealed):
    request = request_to(provider, name)
    assert revealed_alias(exchange(request.url, request.body, {"model": served})) == (served if revealed else None)


def literals(annotation):
    return (
        [annotation] if isinstance(annotation, str) else [n for a in typing.get_args(annotation) for n in literals(a)]
    )


@pytest.mark.parametrize(
    ("module", "types"),
    [
        ("openai.types", ["ChatModel", "ResponsesModel", "ImageModel", "AudioModel", "ModerationModel", "VideoModel"]),
        ("anthropic.types", ["Model"]),
    ],
)
def test_an_sdks_dated_names_are_pinned_and_their_stems_are_aliases(module, types):
    sdk = pytest.importorskip(module)
    names = {name for kind in types for name in literals(getattr(sdk, kind, None))}
    dated = {name: found[1] for name in names if (found := re.fullmatch(r"(.+)-(20\d\d-?\d\d-?\d\d|[01]\d{3})", name))}
    # A release of the SDK that is newer than the table must not fail this.
    dated = {name: stem for name, stem in dated.items() if name[len(stem) :].replace("-", "") <= TABLE_DATE}
    assert dated
    assert {verdict("local", name).kind for name in dated} == {"pinned"}
    assert [stem for stem in dated.values() if stem in names and not verdict("local", stem).snapshot] == []


def test_agrees_with_the_reference_table(reference_data):
    with (reference_data / "models.tsv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert [row for row in rows if verdict(row["provider"], row["model_id"]).kind != row["verdict"]] == []
