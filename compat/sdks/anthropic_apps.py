from itertools import count

import anthropic

from compat.sdks.weather import SCHEMA, weather
from tests.support.apps import CLAUDE, user

_regions = count()


class Anthropic:
    label = "anthropic"
    model = CLAUDE

    def __init__(self, url):
        self.client, self.async_client = anthropic.Anthropic(base_url=url), anthropic.AsyncAnthropic(base_url=url)

    def request(self, question, *more):
        return {"model": self.model, "max_tokens": 50, "messages": [*user(question), *more]}

    def ask(self, question):
        return self.client.messages.create(**self.request(question)).content[0].text

    async def ask_async(self, question):
        return (await self.async_client.messages.create(**self.request(question))).content[0].text

    def stream(self, question):
        with self.client.messages.stream(**self.request(question)) as events:
            return "".join(events.text_stream)

    async def stream_async(self, question):
        async with self.async_client.messages.stream(**self.request(question)) as events:
            return "".join([text async for text in events.text_stream])

    def use_tool(self, question):
        tools = [{"name": "weather", "input_schema": SCHEMA}]
        (use,) = self.client.messages.create(tools=tools, **self.request(question)).content
        result = {"type": "tool_result", "tool_use_id": use.id, "content": weather(**use.input)}
        request = self.request(question, {"role": "assistant", "content": [use]}, *user([result]))
        return self.client.messages.create(tools=tools, **request).content[0].text


class AnthropicOnAiohttp(Anthropic):
    label = "anthropic, `DefaultAioHttpClient`"
    ask = stream = use_tool = None

    def __init__(self, url):
        self.async_client = anthropic.AsyncAnthropic(base_url=url, http_client=anthropic.DefaultAioHttpClient())
        self.close = self.async_client.close


class AnthropicOnBedrock(Anthropic):
    label = "anthropic, on Bedrock"
    model = f"us.anthropic.{CLAUDE}"

    def __init__(self, url):
        # The SDK keeps one session for each region, and with it the credentials of the recording machine.
        place = {"base_url": url, "aws_region": f"us-test-{next(_regions)}"}
        self.client, self.async_client = anthropic.AnthropicBedrock(**place), anthropic.AsyncAnthropicBedrock(**place)


class AnthropicOnVertex(Anthropic):
    label = "anthropic, on Vertex"

    def __init__(self, url):
        place = {"base_url": f"{url}/v1", "region": "us-east5", "project_id": "shop"}
        self.client, self.async_client = anthropic.AnthropicVertex(**place), anthropic.AsyncAnthropicVertex(**place)


APPS = [Anthropic, AnthropicOnAiohttp, AnthropicOnBedrock, AnthropicOnVertex]
