import pytest

from llmcassette.base.exchange import Request
from llmcassette.providers import as_model_call, named_models

MESSAGES = {"messages": [{"role": "user", "content": "Hi"}]}
CHAT = {"model": "m", **MESSAGES}
CONTENTS = {"contents": []}


def post(url, body):
    return Request("POST", url if "://" in url else f"https://gateway.test{url}", body=body)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat", {"message": "Hi", "user": "ann"}),
        ("/v1/chat", MESSAGES),
        ("/v1/messages", MESSAGES),
        ("/messages", {"model": "Civic", "messages": ["for sale"]}),
        ("/api/generate", {"prompt": "invoice"}),
        ("/api/generate", {"model": "Civic"}),
        ("/survey/responses", {"input": "yes"}),
        ("/tasks/7/complete", {"model": "m", "prompt": "p"}),
        ("/v1/models/churn:predict", {"instances": [[1]]}),
        ("/v1/chat/completions/7", CHAT),
        ("/search?next=/chat/completions", CHAT),
        ("/v1/chat/completions", "not JSON"),
        ("https://api.openai.com/v1/assistants", {"model": "m"}),
        ("http://[broken/v1/files", CHAT),
    ],
)
def test_other_requests_are_not_model_calls(path, body):
    assert as_model_call(post(path, body)) is None
    assert named_models(post(path, body)) == []


def test_only_a_post_is_a_model_call():
    assert as_model_call(Request("GET", "https://gateway.test/v1/messages", body=CHAT)) is None


@pytest.mark.parametrize(
    ("one", "other", "body"),
    [
        ("https://api.openai.com/v1/chat/completions", "/team/openai/chat/completions/?a=1", CHAT),
        ("https://a.openai.azure.com/openai/deployments/m/chat/completions", "/v1/chat/completions", CHAT),
        (
            "/v1/projects/a/locations/us/publishers/google/models/m:generateContent",
            "/proxy/v1/publishers/google/models/m%3AgenerateContent",
            CONTENTS,
        ),
        (
            "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A111%3Ainference-profile%2Fm%3A0/converse",
            "/bedrock/model/arn:aws:bedrock:eu-west-1:222:inference-profile%2Fm:0/converse",
            MESSAGES,
        ),
    ],
)
def test_where_a_call_goes_is_not_in_its_route(one, other, body):
    first, second = as_model_call(post(one, body)), as_model_call(post(other, body))
    assert (first.operation, first.key_model) == (second.operation, second.key_model)


def test_paths_that_answer_differently_have_different_operations():
    body = {**CHAT, **CONTENTS, "input": "x", "prompt": "x"}
    paths = """
        /v1/chat/completions /v1/completions /v1/fim/completions /v1/embeddings /v1/moderations /v1/audio/speech
        /v1/responses /v1/responses/compact /v1/responses/input_tokens /v1/messages /v1/messages/count_tokens
        /v1/images/generations /v1/images/edits /api/chat /api/generate /api/embed /api/embeddings /v2/chat
        /v1/models/m:generateContent /v1beta/models/m:generateContent /v1/models/m:streamGenerateContent
        /v1/models/m:countTokens /v1/publishers/google/models/m:generateContent /v1/interactions /v1beta/interactions
        /v1/publishers/anthropic/models/m:rawPredict /v1/publishers/anthropic/models/m:streamRawPredict
        /v1/publishers/anthropic/models/count-tokens:rawPredict /v1/publishers/mistralai/models/m:rawPredict
        /model/m/converse /model/m/converse-stream /model/m/invoke /model/m/invoke-with-response-stream
        /model/m/count-tokens
    """.split()
    routes = [as_model_call(post(path, body)) for path in paths]
    assert len({found.operation for found in routes}) == len(paths)
    assert {found.model for found in routes} == {"m"}


def test_a_server_that_picks_the_model_is_part_of_the_key():
    def key_model(url):
        return as_model_call(post(url + "/chat/completions", MESSAGES)).key_model

    assert len({key_model(url) for url in ("/llama", "/qwen", "https://other.test/qwen")}) == 3
    assert key_model("http://127.0.0.1:1") == key_model("http://localhost:2")


def test_defaults_and_identity_depend_on_the_api():
    openai, ollama = as_model_call(post("/v1/chat/completions", CHAT)), as_model_call(post("/api/chat", CHAT))
    assert (openai.defaults["stream"], ollama.defaults["stream"]) == (False, True)
    assert "user" in openai.identity_fields
    assert ollama.identity_fields == {"keep_alive"}


@pytest.mark.parametrize(
    ("url", "provider"),
    [
        ("https://api.groq.com/openai/v1/chat/completions", "groq"),
        ("https://notgroq.com/v1/chat/completions", "openai"),
        ("http://localhost:11434/v1/chat/completions", "ollama"),
        ("/openai/deployments/d/chat/completions", "azure"),
        ("/anthropic/v1/messages", "anthropic"),
        ("/model/m/invoke", "aws"),
    ],
)
def test_provider(url, provider):
    assert as_model_call(post(url, CHAT)).provider == provider


def test_named_models():
    body = {**CHAT, "fallbacks": [{"model": "f"}], "tools": [{"name": "t"}, {"model": "a"}], "models": ["r"]}
    assert dict(named_models(post("/v1/messages", body))) == {
        "model": "m",
        "fallbacks[0].model": "f",
        "tools[1].model": "a",
        "models[0]": "r",
    }
    assert named_models(post("/model/a.b-v1%3A0/converse", MESSAGES)) == [("url", "a.b-v1:0")]
