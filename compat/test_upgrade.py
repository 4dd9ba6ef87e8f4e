"""A request that was signed for AWS is signed again for the new model."""

import re
from urllib.parse import unquote

import anthropic
import boto3
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from llmcassette import llm_cassette
from llmcassette.commands.upgrade import swapping
from llmcassette.commands.upgrade.recorder import Trial
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.recorder.session import current_session
from tests.support.apps import user

OLD, NEW = "us.anthropic.claude-haiku-4-5-20251001-v1:0", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/"
KEY, SECRET, TOKEN = "AKIAIOSFODNN7EXAMPLE", "made-up-secret-0123456789", "made-up-token-0123456789"


def with_boto3(url, model):
    client = boto3.Session(KEY, SECRET, TOKEN, "us-east-1").client("bedrock-runtime", endpoint_url=url)
    client.converse(modelId=model, messages=user([{"text": "Hi"}]))


def with_anthropic(url, model):
    keys = {"aws_access_key": KEY, "aws_secret_key": SECRET, "aws_session_token": TOKEN}
    with anthropic.AnthropicBedrock(**keys, aws_region="us-east-1", base_url=url) as client:
        client.messages.create(model=model, max_tokens=9, messages=user("Hi"))


def is_signed_rightly(seen, url):
    """As the server would check it, from what has arrived."""
    names, signature = re.search(r"SignedHeaders=(.+), Signature=(.+)", seen.headers["authorization"]).groups()
    request = AWSRequest("POST", url + seen.path, {name: seen.headers[name] for name in names.split(";")}, seen.content)
    request.context["timestamp"] = seen.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(KEY, SECRET, TOKEN), "bedrock", "us-east-1")
    return signature == signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)


@pytest.mark.parametrize("prefix", ["", ARN])
@pytest.mark.parametrize("ask", [with_boto3, with_anthropic])
def test_the_request_is_the_one_that_the_sdk_would_sign(ask, prefix, server, path, monkeypatch):
    swapping.watch_botocore()
    monkeypatch.setattr(current_session(), "parts", [])
    Trial(Swap(OLD, NEW), NEW).take_part_in(current_session())
    with llm_cassette(path, mode="missing"):
        ask(server.url, prefix + OLD)
    ask(server.url, prefix + NEW)
    swapped, direct = server.requests
    assert NEW in unquote(swapped.path)
    assert (swapped.path, swapped.content) == (direct.path, direct.content)
    assert is_signed_rightly(direct, server.url) and is_signed_rightly(swapped, server.url)
