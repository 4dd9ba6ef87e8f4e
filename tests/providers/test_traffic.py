"""Recordings of real providers, where they are at hand."""

import base64
import csv
import gzip
import json
import re

import pytest

from llmcassette import providers
from llmcassette.base.bodies import decode_request_body, decode_response_body
from llmcassette.base.exchange import Exchange, Request, Response
from llmcassette.base.streams import Stream

# These tests look at the raw text, so that they do not lean on the readers they check.
MODEL_PATH = re.compile(
    r"(completions|/chat|/responses|/v1/messages|embeddings|/embed|/rerank|/generate|/v1/complete|Contents?"
    r"|/converse(-stream)?|/invoke[\w-]*)(?<!cachedContents)(\?|$)"
)
TOKEN_COUNT = re.compile(
    r'"(prompt_tokens|input_?tokens|\w+Token_?Count|\w+_count|total_tokens)": [1-9]', re.IGNORECASE
)
TOOL_CALL = re.compile(r'"tool_calls": (\[\{|\{)|"type": "(tool_use|function_call)"|"(functionCall|toolUse)": \{')
TEXT = re.compile(r'(?<!"reasoningText": \{)"(text|content|completion|generation|outputText|response|value)": "[^"]')


def content(body):
    return base64.b64decode(body["base64"]) if "base64" in body else body.get("text", "").encode()


@pytest.fixture(scope="module")
def exchanges(reference_data):
    with gzip.open(reference_data / "traffic" / "conversations.jsonl.gz", "rt", encoding="utf-8") as lines:
        recorded = [item for line in lines for item in json.loads(line)["exchanges"]]
    return [
        Exchange(
            Request(
                raw["method"],
                raw["url"],
                {},
                decode_request_body(raw["request_type"] or "", content(raw["request"] or {})),
            ),
            Response(
                raw["status"], {}, decode_response_body(raw["response_type"] or "", content(raw["response"] or {}))
            ),
        )
        for raw in recorded
    ]


def test_every_model_path_with_a_json_body_is_routed(exchanges):
    expected = [e.request for e in exchanges if isinstance(e.request.body, dict) and MODEL_PATH.search(e.request.url)]
    assert [r.url for r in expected if not providers.as_model_call(r) and not providers.is_resource(r)] == []


def test_every_successful_call_yields_what_its_response_holds(exchanges):
    calls = [call for e in exchanges if e.response.ok and (call := providers.read_call(e))]
    assert len(calls) > 700
    for call in calls:
        body, url = call.response.body, call.request.url
        raw = json.dumps(list(body.payloads()) if isinstance(body, Stream) else body, default=str)
        assert call.model, url
        if re.search(r"count.?tokens|input_tokens", url, re.IGNORECASE):
            continue
        assert call.usage or not TOKEN_COUNT.search(raw), url
        assert call.tool_calls or not TOOL_CALL.search(raw), url
        assert all(made.name for made in call.tool_calls), url
        only_thought = not call.text and '"reasoning": "' in raw
        if TEXT.search(raw) and not only_thought and not url.endswith("/compact"):
            assert call.text or call.tool_calls, url


def test_skimming_a_stream_agrees_with_reading_it(exchanges):
    for made in exchanges:
        if call := providers.read_call(made):
            assert (providers.served_model(made), providers.usage(made)) == (call.served_model, call.usage)


def test_no_alias_in_the_traffic_is_missing_from_the_table(exchanges):
    assert [served for made in exchanges if (served := providers.revealed_alias(made))] == []


# Aliases that neither the traffic, their spelling nor the reference table shows to be one.
OTHER_ALIASES = {
    "gpt-4.1-mini": "the openai SDK lists a dated sibling",
    "o1-mini": "the openai SDK lists a dated sibling",
    "claude-3-7-sonnet": "no date, and older than 4.6",
    "claude-sonnet-4.5": "no date, and older than 4.6",
    "gemini-1.5-flash": "no revision, and older than 2.5",
    "command": "Cohere updated it weekly",
    "command-r": "Cohere has dated forms of it",
    "mistral-small": "Mistral has dated forms of it",
    "mistral-tiny": "Mistral's model list gives it as an alias",
    "llama3": "at Ollama, no tag means :latest",
}
# Names that pass though they are served under another.
OTHER_SPELLINGS = {
    "text-embedding-ada-002": "text-embedding-ada-002-v2",
    "davinci-002": "davinci:2023-07-21-v2",
    "compound-beta": "groq/compound",
    "anthropic/claude-sonnet-4.6": "anthropic/claude-4.6-sonnet-20260217",
}


@pytest.fixture(scope="module")
def judged(exchanges):
    """Each (verdict, provider, name asked for, name served), where a response may give no name."""
    return {
        (providers.judge(made.request, name).kind, route.provider, name, served if name == route.model else None)
        for made in exchanges
        if (route := providers.as_model_call(made.request))
        for served in [providers.served_model(made)]
        for _, name in providers.named_models(made.request)
    }


def test_each_refused_name_is_shown_to_be_an_alias(judged, reference_data):
    with (reference_data / "models.tsv").open(encoding="utf-8") as table:
        listed = {row["model_id"] for row in csv.DictReader(table, delimiter="\t") if row["verdict"] == "alias"}
    refused = {(name, served) for kind, _, name, served in judged if kind == "alias"}
    moved = {name for name, served in refused if served not in (None, name)}
    bare = {name.rpartition("/")[2] for name, _ in refused}
    unexplained = {name for name in bare - moved - listed if not re.search("-(latest|exp)\\b", name)}
    assert len(bare) > 30 and unexplained == OTHER_ALIASES.keys()


def test_a_name_that_passes_is_served_as_itself(judged):
    # Bedrock's ids wrap the vendor's name, and a deployment on Azure can be called anything.
    renamed = {
        name: served
        for kind, provider, name, served in judged
        if kind != "alias" and provider != "azure" and served and served not in name
    }
    assert renamed == OTHER_SPELLINGS
