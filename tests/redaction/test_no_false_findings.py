"""Real traffic holds no secret, so none may be found. It is not part of this repository, so these skip without it."""

import gzip
import json

import pytest

from llmcassette.base.bodies import decode_response_body
from llmcassette.base.exchange import Response, WireRequest
from llmcassette.commands.check import check
from llmcassette.matching.decoding import decode_request
from llmcassette.redaction.redactor import Redactor
from tests.recorder.test_real_traffic import TRAFFIC, content

pytestmark = pytest.mark.skipif(not TRAFFIC.exists(), reason="set LLMCASSETTE_TRAFFIC to a file of real traffic")


def is_altered(exchange, redactor):
    headers = {"content-type": exchange["request_type"]}
    request = decode_request(WireRequest(exchange["method"], exchange["url"], headers, content(exchange["request"])))
    body = decode_response_body(exchange["response_type"], content(exchange["response"]))
    response = Response(exchange["status"], {}, body)
    return (redactor.request(request), redactor.response(response, request)) != (request, response)


def test_no_conversation_is_altered():
    altered = []
    with gzip.open(TRAFFIC, "rt", encoding="utf-8") as lines:
        for conversation in map(json.loads, lines):
            redactor = Redactor()
            altered += [conversation["source"] for one in conversation["exchanges"] if is_altered(one, redactor)]
    assert altered == []


def test_check_finds_no_secret_in_a_vcrpy_cassette():
    files = sorted((TRAFFIC.parent / "vcrpy").glob("*.yaml"))
    if not files:
        pytest.skip("there is no vcrpy folder beside the traffic")
    assert [file.name for file in files if any(one.rule == "secret" for one in check(file, None).findings)] == []
