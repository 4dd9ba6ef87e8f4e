"""A script drives each framework unchanged."""

import litellm
import pytest

from compat.running import run
from compat.sdks import framework_apps
from llmcassette import llm_cassette
from llmcassette.script import call_tool, fail, say
from tests.script.apis import NOWHERE, QUESTION
from tests.support.apps import CLAUDE, GEMINI, GPT

litellm.disable_hf_tokenizer_download = True
LOOP = [call_tool("weather", {"city": "Oslo"}), say("Take a coat.", when="Sleet in Oslo")]


@pytest.mark.parametrize("app", framework_apps.APPS)
def test_a_tool_loop(app, path):
    with llm_cassette(path, script=[fail("rate_limit"), *LOOP]):
        assert run(app, "use_tool", NOWHERE) == "Take a coat."


@pytest.mark.parametrize("app", framework_apps.APPS)
def test_a_stream(app, path):
    has_tools = not issubclass(app, framework_apps.LangChain)
    with llm_cassette(path, script=LOOP if has_tools else [say("Take a coat.")]):
        assert run(app, "stream_async", NOWHERE) == "Take a coat."


def test_litellm_falls_back_to_a_second_provider(path):
    models = {"first": (f"anthropic/{CLAUDE}", NOWHERE), "second": (f"openai/{GPT}", f"{NOWHERE}/v1")}
    deployments = [
        {"model_name": name, "litellm_params": {"model": model, "api_base": url, "api_key": "test"}}
        for name, (model, url) in models.items()
    ]
    with llm_cassette(path, script=[fail("overloaded"), say("From the second.")]) as cassette:
        router = litellm.Router(deployments, fallbacks=[{"first": ["second"]}], num_retries=0)
        assert router.completion("first", QUESTION).choices[0].message.content == "From the second."
    assert [(call.provider, call.response.status) for call in cassette.calls] == [("anthropic", 529), ("openai", 200)]


@pytest.mark.parametrize("model", [f"openai/{GPT}", f"anthropic/{CLAUDE}", f"gemini/{GEMINI}"])
def test_litellm_knows_each_providers_words_for_too_long(model, path):
    with llm_cassette(path, script=[fail("context_length")]), pytest.raises(litellm.ContextWindowExceededError):
        litellm.completion(model, QUESTION, api_base=NOWHERE, api_key="test")
