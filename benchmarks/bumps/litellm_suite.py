import json
import os
from functools import partial

import litellm
import litellm.litellm_core_utils.default_encoding  # it has the tokenizer, which would otherwise be downloaded
import pytest
from pydantic import BaseModel

pytestmark = pytest.mark.llm_cassette
SERVER, GPT, CLAUDE = os.environ["SERVER"], "gpt-4o-2024-08-06", "claude-sonnet-4-5-20250929"


class Place(BaseModel):
    city: str


def weather(city: str) -> str:
    """Look up the weather in a city."""
    return f"Sunny in {city}"


@pytest.fixture(params=[f"openai/{GPT}", f"openai/responses/{GPT}", f"anthropic/{CLAUDE}"])
def complete(request):
    base = SERVER if "claude" in request.param else f"{SERVER}/v1"
    return partial(litellm.completion, model=request.param, api_base=base, api_key="test")


QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Weather?"}]


def test_text(complete):
    assert "sunny" in complete(messages=QUESTION).choices[0].message.content


def test_stream(complete):
    chunks = complete(messages=QUESTION, stream=True)
    assert "sunny" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def test_history(complete):
    messages = [*QUESTION, complete(messages=QUESTION).choices[0].message, {"role": "user", "content": "Sure?"}]
    assert "sunny" in complete(messages=messages).choices[0].message.content


def test_structured(complete):
    answer = complete(messages=QUESTION, response_format=Place).choices[0].message.content
    assert Place.model_validate_json(answer).city == "Oslo"


def test_tools(complete):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": Place.model_json_schema()}}]
    message = complete(messages=QUESTION, tools=tools).choices[0].message
    (call,) = message.tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": weather(**json.loads(call.function.arguments))}
    assert "sunny" in complete(messages=[*QUESTION, message, result], tools=tools).choices[0].message.content
