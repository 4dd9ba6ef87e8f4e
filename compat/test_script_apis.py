"""Every step through the SDKs of Bedrock and Cohere, and the SDKs that share another's API."""

import anthropic
import boto3
import cohere
import httpx
import pytest
from botocore.config import Config

from compat.running import run
from compat.sdks import chat_apps
from compat.sdks.boto3_apps import MODEL, Invoke
from compat.sdks.google_apps import GeminiOnVertex
from llmcassette import llm_cassette
from llmcassette.script import call_tool, fail, say
from tests.script.apis import FUNCTIONS, NO_TLS, NOWHERE, QUESTION, SCHEMA, TOOLS, Api
from tests.script.every_api import EveryApi
from tests.support.apps import CLAUDE, GPT, user


class Converse(Api):
    errors = "ThrottlingException ServiceUnavailableException InternalServerException ValidationException ClientError"
    network_errors = "ReadTimeoutError ConnectionClosedError"
    midway = "EventStreamError"
    ways = ("plain", "stream")

    def __init__(self):
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        config = Config(retries={"total_max_attempts": 1})
        self.client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=NOWHERE, config=config, **keys)

    def send(self, client, stream):
        tools = [{"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}}} for name in TOOLS]
        request = {"modelId": MODEL, "messages": user([{"text": "Hi"}]), "toolConfig": {"tools": tools}}
        return client.converse_stream(**request)["stream"] if stream else client.converse(**request)

    def read(self, result, seen):
        for block in result["output"]["message"]["content"]:
            seen.text += block.get("text", "")
            if "toolUse" in block:
                seen.start(block["toolUse"]["name"], block["toolUse"]["input"])

    def read_event(self, event, seen):
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        seen.text += delta.get("text", "")
        if "contentBlockStart" in event:
            seen.start(event["contentBlockStart"]["start"]["toolUse"]["name"])
        elif "toolUse" in delta:
            seen.more(delta["toolUse"]["input"])


class Cohere(Api):
    errors = "TooManyRequestsError ServiceUnavailableError InternalServerError BadRequestError UnauthorizedError"
    network_errors = "ReadTimeout RemoteProtocolError"
    midway = None  # the SDK yields the event
    refuses = False
    kinds = (cohere.ClientV2, cohere.AsyncClientV2)

    def __init__(self):
        transports = (httpx.Client(verify=NO_TLS), httpx.AsyncClient(verify=NO_TLS))
        self.client, self.async_client = (
            kind("test", base_url=NOWHERE, httpx_client=one) for kind, one in zip(self.kinds, transports, strict=True)
        )

    def request(self):
        return {"messages": QUESTION, "tools": FUNCTIONS}

    def send(self, client, stream):
        create = client.chat_stream if stream else client.chat
        return create(model="command-a-03-2025", request_options={"max_retries": 0}, **self.request())

    def read(self, result, seen):
        seen.text = "".join(part.text for part in result.message.content or ())
        for call in result.message.tool_calls or ():
            seen.start(call.function.name, call.function.arguments)

    def read_event(self, event, seen):
        if event.type == "content-delta":
            seen.text += event.delta.message.content.text
        elif event.type == "tool-call-start":
            seen.start(event.delta.message.tool_calls.function.name)
        elif event.type == "tool-call-delta":
            seen.more(event.delta.message.tool_calls.function.arguments)


class CohereV1(Cohere):
    kinds = (cohere.Client, cohere.AsyncClient)

    def request(self):
        return {"message": "Hi", "tools": [{"name": name, "description": name} for name in TOOLS]}

    def read(self, result, seen):
        seen.text += getattr(result, "text", None) or ""
        for call in getattr(result, "tool_calls", None) or ():
            seen.start(call.name, call.parameters)

    read_event = read


class TestEveryApi(EveryApi):
    @pytest.fixture(params=[Converse, Cohere, CohereV1])
    def api(self, request):
        return request.param()


@pytest.mark.parametrize("app", [Invoke, GeminiOnVertex, chat_apps.Groq, chat_apps.MistralAI])
def test_the_same_api_from_another_host(app, path):
    script = [say("Sleet, I fear."), call_tool("weather", {"city": "Oslo"}), say("Sleet.", when="Sleet in Oslo")]
    with llm_cassette(path, script=script):
        assert (run(app, "stream", NOWHERE), run(app, "use_tool", NOWHERE)) == ("Sleet, I fear.", "Sleet.")


def test_mistral_streams_a_tool_call_in_one_piece(path):
    with llm_cassette(path, script=[call_tool("refund", {"order": 7})]):
        events = list(chat_apps.MistralAI(NOWHERE).create_stream(model=GPT, messages=QUESTION, tools=FUNCTIONS))
    (call,) = events[1].data.choices[0].delta.tool_calls
    assert (len(call.id), call.function.arguments) == (9, '{"order": 7}')


@pytest.mark.parametrize("cloud", ["Bedrock", "Vertex"])
def test_claude_in_the_clouds(cloud, path):
    options = {"aws_region": "us-east-1"} if cloud == "Bedrock" else {"region": "us-east5", "project_id": "shop"}
    with llm_cassette(path, script=[fail("rate_limit"), say("Sleet, I fear.")]):
        client = getattr(anthropic, f"Anthropic{cloud}")(base_url=NOWHERE, **options)
        with client.messages.stream(model=CLAUDE, max_tokens=50, messages=QUESTION) as stream:
            assert stream.get_final_text() == "Sleet, I fear."
