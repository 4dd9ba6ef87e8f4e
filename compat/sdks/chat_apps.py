"""The SDKs whose chat API is shaped like OpenAI's, or nearly."""

import json
import os
from functools import partial

import cohere
import groq
import litellm
import ollama
import openai
from mistralai.client import Mistral

from compat.sdks.weather import FUNCTION, weather
from tests.support.apps import CLAUDE, GPT, user

litellm.disable_hf_tokenizer_download = True


class Chat:
    """A subclass sets `create` and `create_async`."""

    model = GPT

    def message(self, response):
        return response.choices[0].message

    def text(self, response):
        return self.message(response).content

    def piece(self, chunk):
        return chunk.choices[0].delta.content or ""

    def arguments(self, call):
        return json.loads(call.function.arguments)

    def create_stream(self, **request):
        return self.create(stream=True, **request)

    async def create_stream_async(self, **request):
        return await self.create_async(stream=True, **request)

    def ask(self, question):
        return self.text(self.create(model=self.model, messages=user(question)))

    async def ask_async(self, question):
        return self.text(await self.create_async(model=self.model, messages=user(question)))

    def stream(self, question):
        return "".join(map(self.piece, self.create_stream(model=self.model, messages=user(question))))

    async def stream_async(self, question):
        chunks = await self.create_stream_async(model=self.model, messages=user(question))
        return "".join([self.piece(chunk) async for chunk in chunks])

    def use_tool(self, question):
        create = partial(self.create, model=self.model, tools=[FUNCTION])
        message = self.message(create(messages=user(question)))
        (call,) = message.tool_calls
        result = {"role": "tool", "tool_call_id": getattr(call, "id", ""), "content": weather(**self.arguments(call))}
        return self.text(create(messages=[*user(question), message, result]))


class OpenAI(Chat):
    label = "openai"

    def __init__(self, url):
        self.create = openai.OpenAI(base_url=f"{url}/v1").chat.completions.create
        self.create_async = openai.AsyncOpenAI(base_url=f"{url}/v1").chat.completions.create


class OpenAIOnAiohttp(Chat):
    label = "openai, `DefaultAioHttpClient`"
    ask = stream = use_tool = None

    def __init__(self, url):
        client = openai.AsyncOpenAI(base_url=f"{url}/v1", http_client=openai.DefaultAioHttpClient())
        self.create_async, self.close = client.chat.completions.create, client.close


class Groq(Chat):
    label = "groq"
    model = "llama-3.3-70b-versatile"

    def __init__(self, url):
        self.create = groq.Groq(base_url=url).chat.completions.create
        self.create_async = groq.AsyncGroq(base_url=url).chat.completions.create


class MistralAI(Chat):
    label = "mistralai"
    model = "mistral-large-2512"

    def __init__(self, url):
        self.client = Mistral(server_url=url)
        chat = self.client.chat
        self.create, self.create_async = chat.complete, chat.complete_async
        self.create_stream, self.create_stream_async = chat.stream, chat.stream_async

    def piece(self, chunk):
        return super().piece(chunk.data)


class Cohere(Chat):
    label = "cohere"
    model = "command-a-03-2025"

    def __init__(self, url):
        client = cohere.ClientV2(os.environ["CO_API_KEY"], base_url=url)
        self.async_client = cohere.AsyncClientV2(os.environ["CO_API_KEY"], base_url=url)
        self.create, self.create_stream, self.create_async = client.chat, client.chat_stream, self.async_client.chat

    async def create_stream_async(self, **request):
        return self.async_client.chat_stream(**request)

    def message(self, response):
        return response.message

    def text(self, response):
        return response.message.content[0].text

    def piece(self, chunk):
        return chunk.delta.message.content.text if chunk.type == "content-delta" else ""


class Ollama(Chat):
    label = "ollama"
    model = "llama3.2:1b"

    def __init__(self, url):
        self.create, self.create_async = ollama.Client(url).chat, ollama.AsyncClient(url).chat

    def message(self, response):
        return response.message

    def piece(self, chunk):
        return chunk.message.content

    def arguments(self, call):
        return call.function.arguments


class LiteLLM(Chat):
    label = "litellm, to OpenAI"
    model = f"openai/{GPT}"
    base = "/v1"

    def __init__(self, url):
        self.create = partial(litellm.completion, api_base=url + self.base)
        self.create_async = partial(litellm.acompletion, api_base=url + self.base)

    async def close(self):
        await litellm.close_litellm_async_clients()
        litellm.in_memory_llm_clients_cache.flush_cache()


class LiteLLMToAnthropic(LiteLLM):
    label = "litellm, to Anthropic"
    model = f"anthropic/{CLAUDE}"
    base = ""


APPS = [OpenAI, OpenAIOnAiohttp, Groq, MistralAI, Cohere, Ollama, LiteLLM, LiteLLMToAnthropic]
