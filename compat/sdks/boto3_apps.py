import json

import boto3

from compat.sdks.weather import SCHEMA, weather
from tests.support.apps import user

MODEL = "us.anthropic.claude-haiku-4-5-20251001-v1:0"


class Converse:
    label = "boto3, Bedrock Converse"

    def __init__(self, url):
        self.client = boto3.Session().client("bedrock-runtime", region_name="us-east-1", endpoint_url=url)

    def reply(self, messages, **extra):
        return self.client.converse(modelId=MODEL, messages=messages, **extra)["output"]["message"]

    def ask(self, question):
        return self.reply(user([{"text": question}]))["content"][0]["text"]

    def stream(self, question):
        events = self.client.converse_stream(modelId=MODEL, messages=user([{"text": question}]))["stream"]
        return "".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event)

    def use_tool(self, question):
        tools = {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]}
        messages = user([{"text": question}])
        message = self.reply(messages, toolConfig=tools)
        use = message["content"][0]["toolUse"]
        result = {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": weather(**use["input"])}]}}
        return self.reply([*messages, message, *user([result])], toolConfig=tools)["content"][0]["text"]


class Invoke(Converse):
    label = "boto3, Bedrock Invoke"

    def request(self, messages, **extra):
        body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 50, "messages": messages, **extra}
        return {"modelId": MODEL, "body": json.dumps(body)}

    def reply(self, messages, **extra):
        return json.load(self.client.invoke_model(**self.request(messages, **extra))["body"])["content"][0]

    def ask(self, question):
        return self.reply(user(question))["text"]

    def stream(self, question):
        frames = self.client.invoke_model_with_response_stream(**self.request(user(question)))["body"]
        events = (json.loads(frame["chunk"]["bytes"]) for frame in frames)
        return "".join(event["delta"]["text"] for event in events if event["type"] == "content_block_delta")

    def use_tool(self, question):
        tools = [{"name": "weather", "input_schema": SCHEMA}]
        use = self.reply(user(question), tools=tools)
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": weather(**use["input"])}
        messages = [*user(question), {"role": "assistant", "content": [use]}, *user([result])]
        return self.reply(messages, tools=tools)["text"]


APPS = [Converse, Invoke]
