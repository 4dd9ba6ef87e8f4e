"""A small support assistant. It knows nothing about llmcassette."""

import json
import os
from collections.abc import Iterator
from typing import Literal

from anthropic import Anthropic
from openai import OpenAI
from pydantic import BaseModel

SERVER = os.environ.get("ASSISTANT_SERVER", "http://127.0.0.1:8080")
MODEL = os.environ.get("ASSISTANT_MODEL", "smollm2-135m-instruct-2024-10-31")
API_KEY = os.environ.get("ASSISTANT_API_KEY", "not-needed")

SYSTEM_PROMPT = """\
You are the support assistant of a bicycle shop.
Answer in one short, friendly sentence."""

WEATHER_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}


class Triage(BaseModel):
    topic: Literal["refund", "delivery", "repair"]
    urgent: bool


def get_weather(city: str) -> str:
    return f"It is sunny in {city}."


def _complete(messages: list, temperature: float = 0, **options):
    client = OpenAI(base_url=f"{SERVER}/v1", api_key=API_KEY)
    create = client.chat.completions.parse if "response_format" in options else client.chat.completions.create
    return create(model=MODEL, messages=messages, temperature=temperature, max_tokens=80, **options)


def _conversation(question: str, system: str = SYSTEM_PROMPT) -> list:
    return [{"role": "system", "content": system}, {"role": "user", "content": question}]


def answer(question: str, temperature: float = 0) -> str:
    return _complete(_conversation(question), temperature).choices[0].message.content


def answer_as_it_comes(question: str) -> Iterator[str]:
    for chunk in _complete(_conversation(question), stream=True):
        if chunk.choices and chunk.choices[0].delta.content:
            yield chunk.choices[0].delta.content


def triage(ticket: str, temperature: float = 0) -> Triage:
    messages = _conversation(ticket, "Classify the ticket as refund, delivery or repair. Reply in JSON.")
    return _complete(messages, temperature, response_format=Triage).choices[0].message.parsed


def plan_a_ride(question: str) -> str:
    """Lets the model look up the weather, then has it answer from the result."""
    messages = [{"role": "user", "content": question}]
    message = _complete(messages, tools=[WEATHER_TOOL], tool_choice="required").choices[0].message
    messages.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls or []:
        result = get_weather(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return _complete(messages, tools=[WEATHER_TOOL], tool_choice="none").choices[0].message.content


def summarize(ticket: str) -> str:
    """Through the Anthropic API."""
    message = Anthropic(base_url=SERVER, api_key=API_KEY).messages.create(
        model=MODEL,
        max_tokens=80,
        system="Summarize the customer's ticket in one sentence.",
        messages=[{"role": "user", "content": ticket}],
    )
    return message.content[0].text
