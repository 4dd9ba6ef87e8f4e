import pytest

from llmcassette.base.exchange import Request
from llmcassette.providers import conversation_of, is_resource, issued_ids

HOST = "http://127.0.0.1:9"
ASK = {"model": "m", "input": "Hi"}
CHAT = {"model": "m", "messages": []}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.openai.com/v1/threads/thread_1/runs/run_1", True),
        ("https://api.anthropic.com/v1/messages/batches", True),
        ("https://gateway.test/openai/v1/responses/resp_1", True),
        ("https://gateway.test/upload/v1beta/files", True),
        ("https://gateway.test/v1/projects/p/locations/l/cachedContents/7", True),
        (f"{HOST}/v1/files/abc", True),
        ("https://api.openai.com/v1/models", False),
        ("https://drive.test/v1/files/7", False),
        ("https://forum.test/threads", False),
    ],
)
def test_is_resource(url, expected):
    assert is_resource(Request("GET", url)) is expected


def test_a_model_call_is_not_a_resource(exchange):
    assert not is_resource(exchange(f"{HOST}/v1/responses", ASK).request)


@pytest.mark.parametrize(
    ("path", "body", "answer", "ids"),
    [
        ("/v1/responses", ASK, {"id": "resp_1", "output": [{"container_id": "cntr_1"}]}, {"resp_1", "cntr_1"}),
        ("/v1/responses", {**ASK, "conversation": "conv_1"}, {"id": "r", "conversation": {"id": "conv_1"}}, {"r"}),
        ("/v1/interactions", ASK, {"id": "i1", "steps": [{"type": "function_call", "id": "c1"}]}, {"i1"}),
        ("/v1/messages", CHAT, {"id": "msg_1", "container": {"id": "box"}}, {"box"}),
        ("/v1/chat/completions", CHAT, {"id": "chatcmpl-1"}, set()),
        ("/v1/assistants", {}, {"id": "asst_1", "name": "Sales/EU"}, {"asst_1"}),
        ("/v1/threads/thread_1/runs", {}, {"id": "run_1", "thread_id": "thread_1"}, {"run_1"}),
        ("/upload/v1beta/files", b"\0", {"file": {"name": "files/a", "uri": "u/a"}}, {"files/a", "u/a"}),
        ("/orders", {}, {"id": "7"}, set()),
    ],
)
def test_issued_ids(exchange, path, body, answer, ids):
    assert issued_ids(exchange(HOST + path, body, answer)) == ids
    assert issued_ids(exchange(HOST + path, body, answer, status=400)) == set()


def test_ids_issued_by_a_stream_or_a_header(exchange):
    events = [{"type": "response.created", "response": {"id": "resp_1"}}]
    assert issued_ids(exchange(f"{HOST}/v1/responses", ASK, events, "sse")) == {"resp_1"}
    assert issued_ids(exchange(f"{HOST}/upload/v1/files", {}, headers={"x-goog-upload-url": "u"})) == {"u"}


@pytest.mark.parametrize(
    ("path", "body", "conversation"),
    [
        ("/v1/responses", ASK, None),
        ("/v1/responses", {**ASK, "conversation": "conv_1"}, "conv_1"),
        ("/v1/responses", {**ASK, "conversation": {"id": "conv_1"}}, "conv_1"),
        ("/v1/chat", {"model": "m", "message": "Hi", "conversation_id": "c"}, "c"),
        ("/v1/conversations/conv_1/items", {}, "conv_1"),
        ("/v1/threads/thread_1/messages", {"role": "user"}, "thread_1"),
        ("/v1/threads/runs", {}, None),
        ("/v1/threads", {}, None),
    ],
)
def test_conversation_of(exchange, path, body, conversation):
    assert conversation_of(exchange(HOST + path, body).request) == conversation
