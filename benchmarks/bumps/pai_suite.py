import os

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

pytestmark = pytest.mark.llm_cassette
SERVER, GPT, CLAUDE = os.environ["SERVER"], "gpt-4o-2024-08-06", "claude-sonnet-4-5-20250929"


class Place(BaseModel):
    city: str


def weather(city: str) -> str:
    """Look up the weather in a city."""
    return f"Sunny in {city}"


@pytest.fixture(params=["chat", "responses", "anthropic"])
def model(request):
    if request.param == "anthropic":
        return AnthropicModel(CLAUDE, provider=AnthropicProvider(base_url=SERVER, api_key="test"))
    kind = OpenAIChatModel if request.param == "chat" else OpenAIResponsesModel
    return kind(GPT, provider=OpenAIProvider(base_url=f"{SERVER}/v1", api_key="test"))


def test_text(model):
    assert "sunny" in Agent(model, instructions="Be brief.").run_sync("Weather?").output


def test_stream(model):
    assert "sunny" in Agent(model).run_stream_sync("Weather?").get_output()


def test_history(model):
    agent = Agent(model)
    assert "sunny" in agent.run_sync("Sure?", message_history=agent.run_sync("Weather?").all_messages()).output


def test_structured(model):
    assert Agent(model, output_type=Place).run_sync("Where?").output.city == "Oslo"


def test_tools(model):
    result = Agent(model, tools=[weather]).run_sync("Weather?")
    assert "Sunny in Oslo" in repr(result.all_messages()) and "sunny" in result.output
