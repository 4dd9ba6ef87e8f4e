"""What key version 2 changes, and that version 1 still gives the keys that old files hold."""

import pytest

from llmcassette.base.exchange import Request
from llmcassette.matching.canonical import request_key
from llmcassette.redaction.secrets import REDACTION_PREFIX

UUID = "123e4567-e89b-42d3-a456-426614174000"
OTHER_UUID = "00000000-0000-4000-8000-000000000000"
ARN = "arn:aws:bedrock:us-east-1:111111111111:guardrail/g"
OTHER_ARN = "arn:aws:bedrock:eu-west-1:222222222222:guardrail/g"
HINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def post(path, **body):
    return Request("POST", f"https://gateway.test{path}", body=body)


def chat(path="/v1/chat/completions", part=None, **fields):
    return post(path, model="m", messages=[{"role": "user", "content": [{"text": "Hi", **(part or {})}]}], **fields)


def converse(**fields):
    return chat("/model/m/converse", **fields)


def decision(query=""):
    return post(f"/v1/decisions{query}", model="m", input="Hi", questions=[])


def batch(**params):
    return post("/v1/messages/batches", requests=[{"params": {"model": "m", **params}}])


# Pairs that differ in nothing that can change the answer.
SAME = {
    "breakpoint": (chat(part=HINT), chat()),
    "cache options": (chat(prompt_cache_options={"ttl": "12h", "mode": "explicit", "prewarm": False}), chat()),
    "advisor cache": (chat("/v1/messages", tools=[{"caching": {"ttl": "1h"}}]), chat("/v1/messages", tools=[{}])),
    "billing": (chat("/v1/messages", billing_policy={"bill_to": "user_profile"}), chat("/v1/messages")),
    "batch cache": (batch(cache_control={"type": "ephemeral"}), batch()),
    "queue": (chat("/v2/chat", priority=9), chat("/v2/chat")),
    "end user": (
        post("/v1/images/generations", model="m", prompt="p", safety_identifier="ann"),
        post("/v1/images/generations", model="m", prompt="p"),
    ),
    "project": (converse(projectIdentifier="p"), converse()),
    "account": tuple(converse(guardrailConfig={"guardrailIdentifier": arn}) for arn in (ARN, OTHER_ARN)),
    "account in path": tuple(post(f"/guardrail/{arn.replace('/', '%2F')}/version/1/apply") for arn in (ARN, OTHER_ARN)),
    "job token": tuple(
        post("/async-invoke", modelId="m", modelInput={}, clientRequestToken=token) for token in (UUID, OTHER_UUID)
    ),
    "token": (post("/memories", clientToken=UUID), post("/memories", clientToken=OTHER_UUID)),
    "token in query": (post(f"/memories?clientToken={UUID}"), post(f"/memories?clientToken={OTHER_UUID}")),
    "credential that version 1 stored": (decision(f"?key={REDACTION_PREFIX}1__"), decision()),
    "keep alive": (chat("/api/chat", keep_alive=0), chat("/api/chat")),
}
DIFFERENT = {
    "prewarm": (chat(prompt_cache_options={"prewarm": True}), chat()),
    "unload": (post("/api/generate", model="m", prompt="", keep_alive=0), post("/api/generate", model="m", prompt="")),
    "another guardrail": tuple(converse(guardrailConfig={"guardrailIdentifier": ARN + end}) for end in "12"),
    "account in a prompt": (converse(part={"text": ARN}), converse(part={"text": OTHER_ARN})),
    "account in arguments": tuple(converse(part={"name": "f", "input": {"roleArn": arn}}) for arn in (ARN, OTHER_ARN)),
    "hint in arguments": (chat(part={"name": "f", "input": HINT}), chat(part={"name": "f", "input": {}})),
    "chosen token": (post("/orders", idempotency_key="first"), post("/orders", idempotency_key="second")),
    "conversation": tuple(post(f"/v1/conversations/{id}", inputs="Hi", stream=False) for id in "ab"),
    "agent": tuple(post(f"/agents/{id}/agentAliases/a/sessions/s/text", inputText="Hi") for id in "ab"),
}
# The start of the key that llmcassette 0.1.0 gives the first request of each pair.
RELEASED_KEYS = {
    "breakpoint": "0c9c7f992e616658",
    "cache options": "4ca356e97b098ffa",
    "advisor cache": "e36e12e91944ab7e",
    "billing": "3abceff0b1d8b815",
    "batch cache": "e33ffd7f352f7682",
    "queue": "6c175d7e8c304860",
    "end user": "f166810832df9e7c",
    "project": "b3fcac50133f2dab",
    "account": "7fc92468cc65276f",
    "account in path": "e2955916e8e7c0ec",
    "job token": "e5a78eeb1a16c63d",
    "token": "8ab8cf7e81541af8",
    "token in query": "2609e9a654d48b55",
    "credential that version 1 stored": "27f5d4f314341def",
    "keep alive": "7fdcb9f061cd9006",
    "prewarm": "4ca356e97b098ffa",
    "unload": "6ae400d402212aab",
    "another guardrail": "054237affe485a5b",
    "account in a prompt": "623afc9c9e9b5033",
    "account in arguments": "6b0d848d9b5d83d9",
    "hint in arguments": "4ca792cb1b2bd7b6",
    "chosen token": "f988d19bcafa1e2e",
    "conversation": "96e76aa1432db643",
    "agent": "78b391a7ae6086b5",
}


@pytest.mark.parametrize("name", SAME)
def test_what_cannot_change_the_answer_is_not_in_the_key(name):
    one, other = SAME[name]
    assert request_key(one) == request_key(other)


@pytest.mark.parametrize("name", DIFFERENT)
def test_what_can_change_the_answer_is_in_the_key(name):
    one, other = DIFFERENT[name]
    assert request_key(one) != request_key(other)


def test_version_1_keys_are_those_of_the_release():
    assert {name: request_key(one, 1)[:16] for name, (one, _) in (SAME | DIFFERENT).items()} == RELEASED_KEYS
