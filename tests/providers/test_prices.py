"""The URLs here are data: nothing is sent to them."""

import genai_prices
import pytest

from llmcassette.providers import read_call
from llmcassette.providers.prices import price_of
from tests.support import answers
from tests.support.apps import user
from tests.support.server import Reply

GATEWAY = "http://127.0.0.1/v1"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model"
VERTEX = "https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers"
AUDIO, CLAUDE, GEMINI = "gpt-audio-2025-08-28", "claude-sonnet-4-6", "gemini-2.5-flash"
AWS_CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"

TOTALS = {"input_tokens": 1000, "output_tokens": 100}
CHAT = {"prompt_tokens": 1000, "completion_tokens": 100}
SPOKEN = CHAT | {"prompt_tokens_details": {"audio_tokens": 900}}
HEARD = TOTALS | {"input_audio_tokens": 900}
CACHED = TOTALS | {"cache_read_tokens": 800}
KEPT_AN_HOUR = TOTALS | {"cache_write_tokens": 900, "cache_write_1h_tokens": 900}
CLAUDE_START = {
    "input_tokens": 100,
    "output_tokens": 1,
    "cache_creation_input_tokens": 900,
    "cache_creation": {"ephemeral_1h_input_tokens": 900},
}
CLAUDE_END = {"output_tokens": 100, "cache_creation": None, "server_tool_use": {"web_search_requests": 3}}
CLAUDE_EVENTS = [
    {"type": "message_start", "message": {"usage": CLAUDE_START}},
    {"type": "message_delta", "usage": CLAUDE_END},
]
SEARCHED = KEPT_AN_HOUR | {"web_searches": 3}
CONVERSE = {
    "inputTokens": 100,
    "outputTokens": 100,
    "cacheWriteInputTokens": 900,
    "cacheDetails": [{"ttl": "1h", "inputTokens": 900}],
}
GEMINI_EVENTS = [
    {"usageMetadata": {"promptTokenCount": 1000, "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 900}]}},
    {"usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100}},
]
RESPONSE = {"usage": TOTALS | {"input_tokens_details": {"cached_tokens": 800}}}
COHERE = {"billed_units": TOTALS, "tokens": {"input_tokens": 1500, "output_tokens": 110}}

# The URL, the model, who lists its price, the response or its events, and what is billed.
CALLS = {
    "chat": (f"{GATEWAY}/chat/completions", AUDIO, "openai", [{"usage": None}, {"usage": SPOKEN}], HEARD),
    "responses": (
        f"{GATEWAY}/responses",
        "gpt-5",
        "openai",
        [{"type": "response.completed", "response": RESPONSE}],
        CACHED,
    ),
    "embeddings": (
        f"{GATEWAY}/embeddings",
        "text-embedding-3-small",
        "openai",
        {"usage": {"prompt_tokens": 1000}},
        {"input_tokens": 1000},
    ),
    "anthropic": (f"{GATEWAY}/messages", CLAUDE, "anthropic", CLAUDE_EVENTS, SEARCHED),
    "vertex": (f"{VERTEX}/anthropic/models/{CLAUDE}:streamRawPredict", CLAUDE, "google", CLAUDE_EVENTS, SEARCHED),
    "bedrock": (
        f"{BEDROCK}/{AWS_CLAUDE}/invoke-with-response-stream",
        AWS_CLAUDE,
        "aws",
        [{"chunk": event} for event in CLAUDE_EVENTS],
        SEARCHED,
    ),
    "converse": (
        f"{BEDROCK}/{AWS_CLAUDE}/converse-stream",
        AWS_CLAUDE,
        "aws",
        [{"metadata": {"usage": CONVERSE}}],
        KEPT_AN_HOUR,
    ),
    "gemini": (f"{VERTEX}/google/models/{GEMINI}:streamGenerateContent", GEMINI, "google", GEMINI_EVENTS, HEARD),
    "gemini behind a gateway": (f"{GATEWAY}/chat/completions", GEMINI, "google", {"usage": SPOKEN}, HEARD),
    "cohere": (
        "https://api.cohere.com/v2/chat",
        "command-r",
        "cohere",
        [{"type": "message-end", "delta": {"usage": COHERE}}],
        TOTALS,
    ),
    "groq": (
        "https://api.groq.com/openai/v1/chat/completions",
        "llama-3.3-70b-versatile",
        "groq",
        [{"x_groq": {"usage": CHAT}}],
        TOTALS,
    ),
    "reasoning only in the total": (
        "https://api.x.ai/v1/chat/completions",
        "grok-4",
        "x-ai",
        {"usage": CHAT | {"completion_tokens": 10, "total_tokens": 1100}},
        TOTALS,
    ),
    "cached audio": (
        f"{GATEWAY}/chat/completions",
        GEMINI,
        "google",
        {"usage": CHAT | {"prompt_tokens_details": {"audio_tokens": 900, "cached_tokens": 800}}},
        HEARD,
    ),
    "more audio than input": (
        f"{GATEWAY}/chat/completions",
        AUDIO,
        "openai",
        {"usage": CHAT | {"prompt_tokens_details": {"audio_tokens": 5000}}},
        TOTALS,
    ),
}


@pytest.mark.parametrize(("url", "model", "provider", "answer", "billed"), CALLS.values(), ids=CALLS)
def test_all_that_is_billed_is_counted(exchange, url, model, provider, answer, billed):
    body = {"model": model, "messages": user("Hi"), "input": "Hi", "contents": []}
    call = read_call(exchange(url, body, answer, "sse" if isinstance(answer, list) else None))
    assert (
        price_of(call).dollars
        == genai_prices.calc_price(genai_prices.Usage(**billed), model, provider_id=provider).total_price
    )


def test_audio_spends_the_budget(project, server):
    server.respond = lambda seen: Reply(answers.chat({"model": AUDIO}, "Hi")[0] | {"usage": SPOKEN})
    project.makepyfile(
        f"""
        import pytest
        from app import ask

        @pytest.mark.llm_eval
        @pytest.mark.parametrize("turn", range(3))
        def test_speech(turn):
            assert ask(model="{AUDIO}") == "Hi"
        """
    )
    # One call costs 3 cents. Priced as text, all three would cost 1.
    result = project.run_tests("--llm-tier=eval", "--llm-budget=0.02")
    result.assert_outcomes(passed=1, failed=2)
    assert len(server.requests) == 1
