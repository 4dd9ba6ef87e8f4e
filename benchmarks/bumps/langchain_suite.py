import os

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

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
        return ChatAnthropic(model=CLAUDE, base_url=SERVER, api_key="test")
    return ChatOpenAI(model=GPT, base_url=f"{SERVER}/v1", api_key="test", use_responses_api=request.param != "chat")


def test_text(model):
    assert "sunny" in model.invoke([("system", "Be brief."), ("user", "Weather?")]).text


def test_stream(model):
    assert "sunny" in "".join(chunk.text for chunk in model.stream("Weather?"))


def test_history(model):
    question = HumanMessage("Weather?")
    assert "sunny" in model.invoke([question, model.invoke([question]), HumanMessage("Sure?")]).text


def test_structured(model):
    assert model.with_structured_output(Place).invoke("Where?").city == "Oslo"


def test_tools(model):
    messages = create_agent(model, [weather], system_prompt="Be brief.").invoke({"messages": "Weather?"})["messages"]
    assert (messages[-2].text, messages[-1].text) == ("Sunny in Oslo", "It is sunny in Oslo.")
