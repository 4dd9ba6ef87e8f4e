import asyncio
import os

import pytest
from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, function_tool
from openai import AsyncOpenAI
from pydantic import BaseModel

pytestmark = pytest.mark.llm_cassette
SERVER, GPT = os.environ["SERVER"], "gpt-4o-2024-08-06"


class Place(BaseModel):
    city: str


def weather(city: str) -> str:
    """Look up the weather in a city."""
    return f"Sunny in {city}"


@pytest.fixture(params=[OpenAIChatCompletionsModel, OpenAIResponsesModel], ids=["chat", "responses"])
def model(request):
    return request.param(GPT, AsyncOpenAI(base_url=f"{SERVER}/v1", api_key="test"))


def test_text(model):
    assert "sunny" in Runner.run_sync(Agent("help", instructions="Be brief.", model=model), "Weather?").final_output


def test_stream(model):
    async def run():
        result = Runner.run_streamed(Agent("help", model=model), "Weather?")
        return [event async for event in result.stream_events()] and result.final_output

    assert "sunny" in asyncio.run(run())


def test_history(model):
    agent = Agent("help", model=model)
    history = Runner.run_sync(agent, "Weather?").to_input_list()
    assert "sunny" in Runner.run_sync(agent, [*history, {"role": "user", "content": "Sure?"}]).final_output


def test_structured(model):
    assert Runner.run_sync(Agent("help", model=model, output_type=Place), "Where?").final_output.city == "Oslo"


def test_tools(model):
    result = Runner.run_sync(Agent("help", model=model, tools=[function_tool(weather)]), "Weather?")
    assert "Sunny in Oslo" in repr(result.to_input_list()) and "sunny" in result.final_output


def test_handoff(model):
    triage = Agent("triage", model=model, handoffs=[Agent("forecaster", model=model)])
    assert Runner.run_sync(triage, "Weather?").last_agent.name == "forecaster"
