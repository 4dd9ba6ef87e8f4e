"""Agents, conversations and decisions through the real SDKs: both guards, replay, and how they read as a `Call`."""

import json
from datetime import datetime

import boto3
import cohere
import ollama
import pytest
from google import genai
from mistralai.client import Mistral

from llmcassette import CassetteError, TimestampLeak, UnpinnedModel, llm_cassette
from tests.support.server import Reply

MISTRAL = "mistral-medium-3-5"
CLAUDE = "anthropic.claude-sonnet-4-5-20250929-v1:0"
CONVERSATION = {
    "conversation_id": "conv_0123456789",
    "outputs": [{"type": "message.output", "content": "Nile"}],
    "usage": {"prompt_tokens": 3, "completion_tokens": 1},
}
QUESTIONS = {"wet": {"type": "noul", "instructions": "Is it wet?"}}
DECISION = {
    "model": "m",
    "answers": {"wet": {"type": "noul", "noul": 0.5, "confidence": 1}},
    "usage": {"input_tokens": 3, "output_tokens": 1},
}


def aws(service, url):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    return boto3.client(service, endpoint_url=url, region_name="us-east-1", **keys)


def converse(url, model, text):
    return Mistral(api_key="test", server_url=url).beta.conversations.start(model=model, inputs=text)


def decide_with_gemini(url, model, text):
    with genai.Client(api_key="test", http_options={"base_url": url}) as client:
        client.decisions.create(model=model, input=text, questions=QUESTIONS)


def decide_with_ollama(url, model, text):
    ollama.Client(url).systemone(model=model, state=text, questions=QUESTIONS)


def summarize(url, model, text):
    cohere.Client("test", base_url=url).summarize(model=model, text=text)


def ask_knowledge_base(url, model, text):
    base = {"knowledgeBaseId": "KB12345678", "modelArn": f"arn:aws:bedrock:us-east-1::foundation-model/{model}"}
    aws("bedrock-agent-runtime", url).retrieve_and_generate(
        input={"text": text},
        retrieveAndGenerateConfiguration={"type": "KNOWLEDGE_BASE", "knowledgeBaseConfiguration": base},
    )


def start_video(url, model, text):
    aws("bedrock-runtime", url).start_async_invoke(  # boto3 adds a new `clientRequestToken` each time
        modelId=model,
        modelInput={"textToVideoParams": {"text": text}},
        outputDataConfig={"s3OutputDataConfig": {"s3Uri": "s3://clips"}},
    )


@pytest.mark.parametrize(
    ("send", "pinned", "alias", "reply", "text"),
    [
        (converse, MISTRAL, "mistral-medium-latest", CONVERSATION, "Nile"),
        (decide_with_gemini, "gemini-3.8-flash", "gemini-flash-latest", DECISION, json.dumps({"wet": 0.5})),
        (decide_with_ollama, "llama3:8b", "llama3", DECISION, json.dumps({"wet": 0.5})),
        (summarize, "command-r-08-2024", "command-r", {"summary": "Nile"}, "Nile"),
        (ask_knowledge_base, CLAUDE, "claude-sonnet-4-5", {"output": {"text": "Nile"}, "sessionId": "s1"}, "Nile"),
        (start_video, "amazon.nova-reel-v1:1", "reel-latest", {"invocationArn": "arn:aws:bedrock:::job"}, ""),
    ],
)
def test_is_guarded_replayed_and_read(send, pinned, alias, reply, text, server, path):
    server.respond = lambda seen: Reply(reply)
    with pytest.raises(UnpinnedModel), llm_cassette(path, mode="record"):
        send(server.url, alias, "A river")
    with pytest.raises(TimestampLeak), llm_cassette(path, mode="record"):
        send(server.url, pinned, f"It is {datetime.now()}")
    with llm_cassette(path, mode="record"):
        send(server.url, pinned, "A river")
    with llm_cassette(path) as cassette:
        send(server.url, pinned, "A river")
    [call] = cassette.calls
    assert call.model.endswith(pinned) and len(server.requests) == 1
    assert (call.messages[-1], call.text) == ({"role": "user", "content": "A river"}, text)


def test_missing_does_not_append_to_a_replayed_conversation(server, path):
    server.respond = lambda seen: Reply(CONVERSATION)

    def talk(follow_up):
        started = converse(server.url, MISTRAL, "A river")
        conversations = Mistral(api_key="test", server_url=server.url).beta.conversations
        conversations.append(conversation_id=started.conversation_id, inputs=follow_up)

    with llm_cassette(path, mode="record") as cassette:
        talk("How long?")
    with pytest.raises(CassetteError, match="record"), llm_cassette(path, mode="missing"):
        talk("How deep?")
    assert len(server.requests) == len(cassette.calls) == 2
