"""xai-sdk, google-cloud-aiplatform and qdrant-client, over gRPC."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import grpc
import pytest
import qdrant_client
import xai_sdk
from google.api_core import exceptions
from google.api_core.retry import Retry, if_exception_type
from google.cloud import aiplatform_v1 as vertex
from google.cloud.aiplatform_v1.services.prediction_service import transports
from pydantic import BaseModel
from qdrant_client import models
from xai_sdk.chat import tool, tool_result, user
from xai_sdk.tools import web_search

from compat import grpc_servers
from llmcassette import CassetteError, CassetteMiss, TimestampLeak, UnpinnedModel
from llmcassette.base import urls
from llmcassette.base.calls import ToolCall, Usage
from llmcassette.commands.upgrade.recorder import Trial
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.providers.prices import price_of
from llmcassette.recorder.session import current_session
from llmcassette.script import call_tool, fail, recorded, say
from tests.support.runs import in_a_new_run

GROK, GEMINI = "grok-4.20-0309-reasoning", "gemini-2.0-flash-001"
KEY = "made-up-Zq7wP0o9Lm2Xc4Vb6Nn8"
PASSWORD = "hunter2hunter"
WEATHER = tool("weather", "The weather", {"type": "object", "properties": {"city": {"type": "string"}}})


def _serving(kind):
    def serve():
        running = kind()
        yield running
        running.stop()

    return pytest.fixture(serve, name=kind.__name__.lower() + "_server")


xai_server, vertex_server, qdrant_server = map(_serving, [grpc_servers.Xai, grpc_servers.Vertex, grpc_servers.Qdrant])


@pytest.fixture
def block(path):
    return lambda mode="replay", **options: in_a_new_run(path, mode=mode, **options)


# xAI


def chat_with(server, text, model=GROK, client=xai_sdk.Client, **options):
    """As in production, the key travels as call credentials."""
    return client(api_host=f"localhost:{server.secure_port}").chat.create(model, messages=[user(text)], **options)


def ask_grok(way, server, text="Hi", **options):
    async def in_a_loop():
        chat = chat_with(server, text, client=xai_sdk.AsyncClient, **options)
        if way == "sample_async":
            return (await chat.sample()).content
        return "".join([chunk.content async for _, chunk in chat.stream()])

    if way.endswith("async"):
        return asyncio.run(in_a_loop())
    chat = chat_with(server, text, **options)
    return chat.sample().content if way == "sample" else "".join(chunk.content for _, chunk in chat.stream())


@pytest.fixture(params=["sample", "stream", "sample_async", "stream_async"])
def grok(request, xai_server, monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", KEY)
    return partial(ask_grok, request.param, xai_server)


def test_xais_chat_is_a_model_call_that_replays_with_no_key(grok, xai_server, block, path, monkeypatch):
    with block("record"):
        assert grok() == "Answer 1"
    monkeypatch.delenv("XAI_API_KEY")
    with block() as cassette:
        assert grok() == "Answer 1"
    [call] = cassette.calls
    assert (call.provider, call.model, call.text, call.finish_reason) == ("x-ai", GROK, "Answer 1", "stop")
    assert (call.messages, call.usage) == ([{"role": "user", "content": "Hi"}], Usage(900, 100))
    assert price_of(call).is_whole and price_of(call).dollars > 0
    assert "Answer 1" in path.read_text() and KEY not in path.read_text()
    with pytest.raises(CassetteMiss, match=r"\[-Hi-\] ?\{\+Hello\+\}"), block(), suppress(grpc.RpcError):
        grok("Hello")
    with pytest.raises(CassetteError, match="XAI_API_KEY"), block("missing"), suppress(grpc.RpcError):
        grok("Hello")
    assert len(xai_server.requests) == 1


def test_both_guards_stop_a_call_to_xai(grok, xai_server, block):
    with pytest.raises(UnpinnedModel), block("record"), suppress(grpc.RpcError):
        grok(model="grok-latest")
    with pytest.raises(TimestampLeak), block("record"), suppress(grpc.RpcError):
        grok(f"It is {datetime.now(UTC).isoformat()}")
    assert xai_server.requests == []


def test_an_error_that_quotes_the_key_replays_without_it(grok, xai_server, block, path, monkeypatch):
    xai_server.error = grpc.StatusCode.PERMISSION_DENIED
    for mode in ("record", "replay"):
        with block(mode), pytest.raises(grpc.RpcError, match="Refused: Bearer") as failed:
            grok()
        assert failed.value.code() is xai_server.error
    assert KEY not in path.read_text()


def test_a_script_answers_xai(grok, xai_server, block):
    with block(script=[fail("rate_limit"), say("Quite so, friend.")]):
        with pytest.raises(grpc.RpcError) as failed:
            grok()
        assert (failed.value.code(), grok()) == (grpc.StatusCode.RESOURCE_EXHAUSTED, "Quite so, friend.")
    with block(script=[fail("timeout")]), pytest.raises(grpc.RpcError) as failed:
        grok()
    assert failed.value.code() is grpc.StatusCode.DEADLINE_EXCEEDED and xai_server.requests == []


@pytest.mark.parametrize("way", ["stream", "stream_async"])
def test_a_script_breaks_a_stream_off(way, xai_server, block, monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", KEY)
    for mode, step in [("replay", fail("overloaded", after=2)), ("record", recorded(cut_after=1))]:
        with block(mode, script=[step]), pytest.raises(grpc.RpcError) as failed:
            ask_grok(way, xai_server)
        assert failed.value.code() is grpc.StatusCode.UNAVAILABLE
    with block():
        assert ask_grok(way, xai_server) == "Answer 1"


def test_an_upgrade_asks_xais_new_model(grok, xai_server, block, monkeypatch):
    new = "grok-4.20-0309-non-reasoning"
    monkeypatch.setattr(current_session(), "parts", [])
    Trial(Swap(GROK, new), new).take_part_in(current_session())
    with block("missing"):
        assert grok() == "Answer 1"
    assert [request.model for request in xai_server.requests] == [new]


def tool_loop(server):
    chat = chat_with(server, "Weather?", tools=[WEATHER])
    chat.append(first := chat.sample())
    chat.append(tool_result("Rain", first.tool_calls[0].id))
    return "".join(chunk.content for _, chunk in chat.stream())


def test_a_tool_loop_is_read_and_its_ids_are_noise(xai_server, block, path, monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", KEY)
    xai_server.words, files = ["It", " rains."], []
    for mode in ("record", "record", "replay"):
        with block(mode) as cassette:
            assert tool_loop(xai_server) == "It rains."
        files.append(path.read_bytes())
    first, second = cassette.calls
    assert first.tool_calls == [ToolCall("weather", {"city": "Oslo"}, "call_1")] and list(first.tools) == ["weather"]
    assert second.messages[-1] == {"role": "tool", "content": "Rain", "tool_call_id": "call_1"}
    assert len(set(files)) == 1


def test_a_script_calls_a_tool_and_gives_structured_output(xai_server, block):
    class Forecast(BaseModel):
        rain: bool

    with block(script=[call_tool("weather", {"city": "Oslo"}), say("Wet."), say({"rain": True})]) as cassette:
        assert tool_loop(xai_server) == "Wet."
        assert chat_with(xai_server, "Rain?").parse(Forecast)[1] == Forecast(rain=True)
    assert cassette.calls[-1].response_schema["required"] == ["rain"]


def test_xais_searches_have_a_fee(xai_server, block, monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", KEY)
    with block("record") as cassette:
        ask_grok("stream", xai_server)
        ask_grok("stream", xai_server, tools=[web_search()])
    plain, searched = map(price_of, cassette.calls)
    assert searched.dollars > plain.dollars or searched.unpriced_fees == ("web searches",)


def test_an_upload_is_a_stream_of_requests(xai_server, block, monkeypatch):
    monkeypatch.setattr(urls, "is_loopback", lambda host: False)
    content = bytes(range(256)) * 20_000
    for mode in ("record", "replay"):
        with block(mode):
            client = xai_sdk.Client(KEY, api_host=f"localhost:{xai_server.secure_port}")
            assert client.files.upload(content, filename="a.bin").id == "file-1"
    assert xai_server.requests == [content]


# Vertex


def model_in(project, model=GEMINI):
    return f"projects/{project}/locations/us-central1/publishers/google/models/{model}"


def vertex_client(server):
    channel = grpc.insecure_channel(f"localhost:{server.port}")
    return vertex.PredictionServiceClient(transport=transports.PredictionServiceGrpcTransport(channel=channel))


def ask_gemini(way, server, text="Hi", model=GEMINI, project="shop"):
    schema = {"type_": "OBJECT", "properties": {name: {"type_": "STRING"} for name in ("city", "day", "unit")}}
    request = {
        "model": model_in(project, model),
        "contents": [{"role": "user", "parts": [{"text": text}]}],
        "tools": [{"function_declarations": [{"name": "weather", "parameters": schema}]}],
    }

    async def in_a_loop():
        channel = grpc.aio.insecure_channel(f"localhost:{server.port}")
        transport = transports.PredictionServiceGrpcAsyncIOTransport(channel=channel)
        async with vertex.PredictionServiceAsyncClient(transport=transport) as client:
            if way == "whole_async":
                return [await client.generate_content(request)]
            return [one async for one in await client.stream_generate_content(request)]

    if way.endswith("async"):
        return asyncio.run(in_a_loop())
    client = vertex_client(server)
    return [client.generate_content(request)] if way == "whole" else list(client.stream_generate_content(request))


@pytest.fixture(params=["whole", "stream", "whole_async", "stream_async"])
def gemini(request, vertex_server):
    return partial(ask_gemini, request.param, vertex_server)


def test_vertex_is_a_model_call_whatever_the_project(gemini, vertex_server, block):
    with block("record"):
        live = gemini()
    vertex_server.stop()
    with block() as cassette:
        assert gemini(project="another") == live
    [call] = cassette.calls
    assert (call.provider, call.model, call.text, call.usage) == ("google", GEMINI, "Answer 1", Usage(900, 100))
    assert call.tools["weather"]["type"] == "object" and price_of(call).dollars > 0
    for change in ({"text": "Hello"}, {"model": "gemini-2.0-flash-lite-001"}):
        with pytest.raises(CassetteMiss), block(), pytest.raises(exceptions.PermissionDenied):
            gemini(**change)
    with pytest.raises(UnpinnedModel), block("record"), suppress(exceptions.PermissionDenied):
        gemini(model="gemini-flash-latest")


def test_vertexs_errors_are_the_sdks_own(gemini, vertex_server, block):
    vertex_server.error = grpc.StatusCode.NOT_FOUND
    for mode in ("record", "replay"):
        with block(mode), pytest.raises(exceptions.NotFound):
            gemini()


def test_a_script_answers_vertex(gemini, block):
    with block(script=[fail("rate_limit"), call_tool("weather", {"city": "Oslo"}), say("It rains.")]):
        with pytest.raises(exceptions.ResourceExhausted):
            gemini()
        assert dict(gemini()[0].candidates[0].content.parts[0].function_call.args) == {"city": "Oslo"}
        assert "".join(one.candidates[0].content.parts[0].text for one in gemini()) == "It rains."


def embed(server, model="text-embedding-005"):
    request = vertex.PredictRequest(endpoint=model_in("shop", model))
    request.instances.append({"content": "Hi"})
    return list(vertex_client(server).predict(request).predictions[0]["embeddings"]["values"])


def test_googles_retries_do_not_wait_for_a_replayed_failure(vertex_server, block, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    retry = Retry(if_exception_type(exceptions.ServiceUnavailable), initial=60)
    request = {"model": model_in("shop"), "contents": [{"parts": [{"text": "Hi"}]}]}
    with block(script=[fail("overloaded"), say("Hello.")]):
        assert vertex_client(vertex_server).generate_content(request, retry=retry).candidates
    assert waits == [0]


def test_predict_is_a_model_call(vertex_server, block):
    for mode in ("record", "replay"):
        with block(mode) as cassette:
            assert embed(vertex_server) == [1, 0.5]
    [call] = cassette.calls
    assert (call.model, call.messages[0]["content"], call.usage.input_tokens) == ("text-embedding-005", "Hi", 1000)
    with pytest.raises(UnpinnedModel), block("record"), suppress(exceptions.PermissionDenied):
        embed(vertex_server, "textembedding-gecko@latest")


def test_an_upgrade_reaches_the_model_in_a_resource_name(vertex_server, block, monkeypatch):
    monkeypatch.setattr(current_session(), "parts", [])
    Trial(Swap("text-embedding-004", "text-embedding-005"), "text-embedding-005").take_part_in(current_session())
    with block("missing"):
        embed(vertex_server, "text-embedding-004")
    assert [request.endpoint for request in vertex_server.requests] == [model_in("shop", "text-embedding-005")]


def test_vertex_replays_on_a_machine_with_no_credentials(vertex_server, block):
    with block("record"):
        live = embed(vertex_server)
    vertex_server.stop()
    with block():
        client = vertex.PredictionServiceClient(client_options={"api_endpoint": f"localhost:{vertex_server.port}"})
        request = vertex.PredictRequest(endpoint=model_in("shop", "text-embedding-005"))
        request.instances.append({"content": "Hi"})
        assert list(client.predict(request).predictions[0]["embeddings"]["values"]) == live


# Qdrant


def search(server, client=qdrant_client.QdrantClient, vector=(0.1, 0.2)):
    options = {"grpc_port": server.port, "prefer_grpc": True, "https": False, "check_compatibility": False}
    points = [
        models.PointStruct(id=7, vector=[0.3] * 384, payload={"title": "Tea", "tags": ["hot"], "password": PASSWORD})
    ]

    async def in_a_loop():
        store = client("localhost", api_key=KEY, **options)
        await store.upsert("notes", points)
        return await store.query_points("notes", list(vector))

    if client is qdrant_client.AsyncQdrantClient:
        return asyncio.run(in_a_loop()).points
    store = client("localhost", api_key=KEY, **options)
    store.upsert("notes", points)
    return store.query_points("notes", list(vector)).points


@pytest.mark.filterwarnings("ignore:Api key is used with an insecure connection")
@pytest.mark.parametrize("client", [qdrant_client.QdrantClient, qdrant_client.AsyncQdrantClient])
def test_qdrant_is_recorded_on_another_machine_and_runs_on_this_one(client, qdrant_server, block, path, monkeypatch):
    with block():
        search(qdrant_server, client)
    assert len(qdrant_server.requests) == 2
    monkeypatch.setattr(urls, "is_loopback", lambda host: False)
    with block("record"):
        live = search(qdrant_server, client)
    qdrant_server.stop()
    with block():
        [found] = search(qdrant_server, client)
    assert (found.id, found.score, found.payload["tags"]) == (live[0].id, live[0].score, ["hot"])
    assert live[0].payload["title"] == "Tea" and not any(secret in path.read_text() for secret in (KEY, PASSWORD))
    with pytest.raises(CassetteMiss, match=r"\[-0\.2-\]"), block(), suppress(grpc.RpcError):
        search(qdrant_server, client, (0.1, 0.9))


# mutate

MUTATED = """
import os, types, pytest
from compat.test_grpc import WEATHER, ask_gemini, chat_with, tool_result

SERVER = types.SimpleNamespace(port=os.environ["VERTEX_PORT"], secure_port=os.environ["XAI_PORT"])
pytestmark = [pytest.mark.llm_cassette, pytest.mark.parametrize("way", ["whole", "stream"])]

def test_grok(way):
    chat = chat_with(SERVER, "Weather?", tools=[WEATHER])
    while (response := chat.sample() if way == "whole" else [*chat.stream()][-1][0]).tool_calls:
        chat.append(response).append(tool_result(response.tool_calls[0].function.arguments))
    assert response.content and response.finish_reason != "REASON_MAX_LEN"

def test_gemini(way):
    candidates = [one.candidates[0] for one in ask_gemini(way, SERVER)]
    assert candidates[0].content.parts[0].text and candidates[-1].finish_reason.name == "STOP"
"""


def test_mutate_damages_grpc_answers(xai_server, vertex_server, tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "test_app.py").write_text(MUTATED)
    ports = {"XAI_PORT": str(xai_server.secure_port), "VERTEX_PORT": str(vertex_server.port)}
    variables = os.environ | ports | {"XAI_API_KEY": KEY, "PYTHONPATH": str(Path(__file__).parent.parent)}
    run = partial(subprocess.run, cwd=tmp_path, env=variables, check=True, stdout=subprocess.PIPE)
    run([sys.executable, "-m", "pytest", "--llm-mode=record"])
    report = json.loads(run([sys.executable, "-m", "llmcassette.cli", "mutate", "--format=json"]).stdout)
    passed = sorted([one["damage"] for one in test["unnoticed"]] for test in report["tests"])
    prose = ["refusal", "unrelated", "number"]
    assert (passed, report["left_out"]) == ([["no-tool", "argument", *prose]] * 2 + [prose] * 2, [])
    assert (len(xai_server.requests), len(vertex_server.requests)) == (4, 2)


# The other commands

SUITE = f"""
import os, pytest, xai_sdk
from xai_sdk.chat import user

@pytest.mark.llm_cassette("shared")
@pytest.mark.parametrize("question", os.environ["QUESTIONS"])
def test_grok(question):
    chat = xai_sdk.Client(api_host=os.environ["XAI_HOST"]).chat.create("{GROK}", messages=[user(question)])
    assert chat.sample().content == [*chat.stream()][-1][0].content == "Yes."
"""


def test_merge_prune_upgrade_and_a_budget(xai_server, tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "test_app.py").write_text(SUITE)
    cassette, xai_server.words = tmp_path / "cassettes" / "shared.yaml", ["Yes", "."]

    def run(questions, module, *arguments, code=0):
        variables = {"XAI_API_KEY": KEY, "XAI_HOST": f"localhost:{xai_server.secure_port}", "QUESTIONS": questions}
        command = [sys.executable, "-m", module, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    run("a", "pytest", "--llm-mode=record")
    theirs = cassette.rename(tmp_path / "theirs.yaml")
    run("b", "pytest", "--llm-mode=record")
    (tmp_path / "base.yaml").touch()
    run("", "llmcassette.cli", "merge", "base.yaml", cassette, theirs)
    theirs.unlink()
    run("ab", "pytest", "--llm-offline")
    run("a", "llmcassette.cli", "prune", "--yes")
    assert "test_grok[a]" in cassette.read_text() and "test_grok[b]" not in cassette.read_text()
    assert len(xai_server.requests) == 4

    newer = "grok-4.20-0309-non-reasoning"
    assert "Ready" in run("a", "llmcassette.cli", "upgrade", f"{GROK}={newer}")
    assert [one.model for one in xai_server.requests[4:]] == [newer] * 2
    assert "1 call refused" in run("c", "pytest", "--llm-mode=record", "--llm-budget=0.0001", code=1)
    assert len(xai_server.requests) == 7
