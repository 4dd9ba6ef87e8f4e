"""Each real SDK behind one interface. `read` gives the text and tool calls that the SDK itself made of an answer."""

import inspect
import json
import ssl

from tests.support.apps import CLAUDE, GEMINI, GPT, user

NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
NOWHERE = "http://127.0.0.1:9"  # replay opens no connection
TOOLS = ("refund", "look_up")
SCHEMA = {"type": "object"}
FUNCTIONS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in TOOLS]
QUESTION = user("Where is my order?")


class Seen:
    def __init__(self):
        self.text, self.events, self._calls = "", [], []

    def start(self, name, arguments=""):
        self._calls.append([name, arguments if isinstance(arguments, str) else json.dumps(arguments)])

    def more(self, arguments):
        self._calls[-1][1] += arguments

    @property
    def tool_calls(self):
        return [(name, json.loads(arguments)) for name, arguments in self._calls]


class Api:
    """`errors`, `network_errors` and `midway` name the exceptions that the SDK raises, in the order of the kinds."""

    refuses = True
    ways = ("plain", "stream", "plain async", "stream async")

    async def ask(self, way, seen=None):
        seen = seen or Seen()
        result = self.send(self.async_client if "async" in way else self.client, "stream" in way)
        result = await result if inspect.isawaitable(result) else result
        if "stream" not in way:
            seen.events.append(result)
            self.read(result, seen)
        elif "async" in way:
            async for event in result:
                seen.events.append(event)
                self.read_event(event, seen)
        else:
            for event in result:
                seen.events.append(event)
                self.read_event(event, seen)
        return seen

    async def close(self):
        pass


def _clients(sdk, kinds, url):
    """With strict validation, the SDK checks every answer against its own types."""
    options = {"base_url": url, "api_key": "test", "max_retries": 0, "_strict_response_validation": True}
    transports = (sdk.DefaultHttpxClient(verify=NO_TLS), sdk.DefaultAsyncHttpxClient(verify=NO_TLS))
    return [kind(http_client=one, **options) for kind, one in zip(kinds, transports, strict=True)]


class Chat(Api):
    errors = "RateLimitError InternalServerError InternalServerError BadRequestError AuthenticationError"
    network_errors = "APITimeoutError APIConnectionError"
    midway = "APIError"

    def __init__(self):
        import openai

        self.client, self.async_client = _clients(openai, (openai.OpenAI, openai.AsyncOpenAI), f"{NOWHERE}/v1")

    def send(self, client, stream):
        options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        return client.chat.completions.create(model=GPT, messages=QUESTION, tools=FUNCTIONS, **options)

    def read(self, result, seen):
        self.read_message(result.choices[0].message, seen)

    def read_event(self, event, seen):
        for choice in event.choices:
            self.read_message(choice.delta, seen)

    def read_message(self, message, seen):
        seen.text += message.content or ""
        for call in message.tool_calls or ():
            if call.id:
                seen.start(call.function.name)
            seen.more(call.function.arguments)


class Responses(Chat):
    def send(self, client, stream):
        tools = [{"type": "function", "name": name, "parameters": SCHEMA, "strict": False} for name in TOOLS]
        return client.responses.create(model=GPT, input=QUESTION, tools=tools, stream=stream)

    def read(self, result, seen):
        seen.text = result.output_text
        for item in result.output:
            if item.type == "function_call":
                seen.start(item.name, item.arguments)

    def read_event(self, event, seen):
        if event.type == "response.output_text.delta":
            seen.text += event.delta
        elif event.type == "response.output_item.added" and event.item.type == "function_call":
            seen.start(event.item.name)
        elif event.type == "response.function_call_arguments.delta":
            seen.more(event.delta)


class Anthropic(Api):
    errors = "RateLimitError OverloadedError InternalServerError BadRequestError AuthenticationError"
    network_errors = "APITimeoutError APIConnectionError"
    midway = "APIStatusError"

    def __init__(self):
        import anthropic

        self.client, self.async_client = _clients(anthropic, (anthropic.Anthropic, anthropic.AsyncAnthropic), NOWHERE)

    def send(self, client, stream):
        tools = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
        return client.messages.create(model=CLAUDE, max_tokens=50, messages=QUESTION, tools=tools, stream=stream)

    def read(self, result, seen):
        for block in result.content:
            if block.type == "text":
                seen.text += block.text
            else:
                seen.start(block.name, block.input)

    def read_event(self, event, seen):
        if event.type == "content_block_start" and event.content_block.type == "tool_use":
            seen.start(event.content_block.name)
        elif event.type == "content_block_delta" and event.delta.type == "text_delta":
            seen.text += event.delta.text
        elif event.type == "content_block_delta":
            seen.more(event.delta.partial_json)


class Gemini(Api):
    errors = "ClientError ServerError ServerError ClientError ClientError"
    network_errors = "Timeout RemoteProtocolError|ServerDisconnectedError"
    midway = "ServerError"

    def __init__(self):
        from google import genai

        arguments = {"client_args": {"verify": NO_TLS}, "async_client_args": {"verify": NO_TLS, "ssl": NO_TLS}}
        self.client = genai.Client(api_key="test", http_options={"base_url": NOWHERE, **arguments})
        self.async_client = self.client.aio

    async def close(self):
        await self.async_client.aclose()

    def send(self, client, stream):
        tools = [{"function_declarations": [{"name": name, "parameters_json_schema": SCHEMA} for name in TOOLS]}]
        create = client.models.generate_content_stream if stream else client.models.generate_content
        return create(model=GEMINI, contents="Where is my order?", config={"tools": tools})

    def read(self, result, seen):
        for part in result.parts or ():
            seen.text += part.text or ""
            if part.function_call:
                seen.start(part.function_call.name, part.function_call.args)

    read_event = read


class Ollama(Api):
    errors = "ResponseError " * 5
    network_errors = "ReadTimeout RemoteProtocolError"
    midway = "ResponseError"
    refuses = False

    def __init__(self):
        import ollama

        self.client, self.async_client = (kind(NOWHERE, verify=NO_TLS) for kind in (ollama.Client, ollama.AsyncClient))

    def send(self, client, stream):
        return client.chat(model="llama3.2:1b", messages=QUESTION, tools=FUNCTIONS, stream=stream)

    def read(self, result, seen):
        seen.text += result.message.content
        for call in result.message.tool_calls or ():
            seen.start(call.function.name, call.function.arguments)

    read_event = read
