"""Replay of gRPC, beside cassetter: `python -m benchmarks.grpc_calls`. All traffic stays on loopback.

The messages have the shape of xAI's chat. Both tools match on the request's body, and go through `grpc.aio`, the only
API that cassetter records. A run is a whole block, which reads a file that no earlier run has read.
"""

import asyncio
import random
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from cassetter import use_cassette
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2  # noqa: F401

from benchmarks.__main__ import row, table, verdict
from llmcassette import llm_cassette

RUNS = 21
MODEL = "grok-4.20-0309-reasoning"
_DECLARATION = """
name: "chat.proto" package: "bench" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
enum_type { name: "Role" value { name: "NONE" number: 0 } value { name: "ROLE_USER" number: 1 }
            value { name: "ROLE_ASSISTANT" number: 2 } }
message_type { name: "Content" field { name: "text" number: 1 type: TYPE_STRING } }
message_type { name: "Message" field { name: "role" number: 2 type: TYPE_ENUM type_name: "Role" }
               field { name: "content" number: 1 type: TYPE_MESSAGE type_name: "Content" label: LABEL_REPEATED } }
message_type { name: "Request" field { name: "model" number: 2 type: TYPE_STRING }
               field { name: "messages" number: 1 type: TYPE_MESSAGE type_name: "Message" label: LABEL_REPEATED } }
message_type { name: "Said" field { name: "content" number: 1 type: TYPE_STRING }
               field { name: "role" number: 2 type: TYPE_ENUM type_name: "Role" } }
message_type { name: "Output" field { name: "message" number: 1 type: TYPE_MESSAGE type_name: "Said" }
               field { name: "delta" number: 2 type: TYPE_MESSAGE type_name: "Said" } }
message_type { name: "Response" field { name: "id" number: 1 type: TYPE_STRING }
               field { name: "outputs" number: 2 type: TYPE_MESSAGE type_name: "Output" label: LABEL_REPEATED }
               field { name: "created" number: 3 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
               field { name: "model" number: 4 type: TYPE_STRING }
               field { name: "system_fingerprint" number: 5 type: TYPE_STRING } }
"""
_file = text_format.Parse(_DECLARATION, descriptor_pb2.FileDescriptorProto())
_types = descriptor_pool.Default().AddSerializedFile(_file.SerializeToString()).message_types_by_name
Request, Response = (message_factory.GetMessageClass(_types[name]) for name in ("Request", "Response"))


def words(count, seed):
    chance = random.Random(seed)
    return [f" {''.join(chance.choices('etaoinshrdlu', k=chance.randint(2, 8)))}" for _ in range(count)]


def said(holder, text):
    output = {holder: {"content": text, "role": "ROLE_ASSISTANT"}}
    envelope = {"id": "5f1c2a9e-7d34", "created": {"seconds": 1_700_000_000}, "system_fingerprint": "fp_19e21a36c0"}
    return Response(outputs=[output], model=MODEL, **envelope)


def serve():
    codecs = (Request.FromString, Response.SerializeToString)
    handlers = {
        "GetCompletion": grpc.unary_unary_rpc_method_handler(
            lambda request, _: said("message", "".join(words(80, request.ByteSize()))), *codecs
        ),
        "GetCompletionChunk": grpc.unary_stream_rpc_method_handler(
            lambda request, _: (said("delta", word) for word in words(500, request.ByteSize())), *codecs
        ),
    }
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("xai_api.Chat", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    return server, f"127.0.0.1:{port}"


QUESTIONS = [{"role": "ROLE_USER", "content": [{"text": "".join(words(40, turn))}]} for turn in range(30)]
CODECS = (Request.SerializeToString, Response.FromString)


async def separate_calls(channel):
    ask = channel.unary_unary("/xai_api.Chat/GetCompletion", *CODECS)
    return [await ask(Request(model=MODEL, messages=[question])) for question in QUESTIONS]


async def agent(channel):
    ask, request = channel.unary_unary("/xai_api.Chat/GetCompletion", *CODECS), Request(model=MODEL)
    for question in QUESTIONS:
        request.messages.add(**question)
        answer = await ask(request)
        request.messages.add(role="ROLE_ASSISTANT", content=[{"text": answer.outputs[0].message.content}])
    return request


async def stream(channel):
    ask = channel.unary_stream("/xai_api.Chat/GetCompletionChunk", *CODECS)
    return [chunk.outputs[0].delta.content async for chunk in ask(Request(model=MODEL, messages=QUESTIONS[:1]))]


WORKLOADS = {"30 separate calls": separate_calls, "30-turn agent": agent, "500-event stream": stream}
TOOLS = {
    "llmcassette": lambda path, records: llm_cassette(path, mode="record" if records else "replay"),
    "cassetter": lambda path, records: use_cassette(
        path, record_mode="all" if records else "none", match_on=["method", "uri", "body"], intercept=["grpc"]
    ),
}


async def run(tool, workload, target, path, *, records=False):
    """The milliseconds of processor time, and what the application got."""
    started = time.process_time()
    with TOOLS[tool](path, records):
        async with grpc.aio.insecure_channel(target) as channel:
            result = await workload(channel)
    return (time.process_time() - started) * 1000, result


async def measure(workload, folder):
    server, target = serve()
    live = {tool: (await run(tool, workload, target, folder / f"{tool}.yaml", records=True))[1] for tool in TOOLS}
    server.stop(None).wait()
    times = {tool: [] for tool in TOOLS}
    for number in range(RUNS):
        for tool in TOOLS:
            path = shutil.copy(folder / f"{tool}.yaml", folder / f"{tool}-{number}.yaml")
            milliseconds, result = await run(tool, workload, target, path)
            assert result == live[tool]
            times[tool].append(milliseconds)
    return [statistics.median(times[tool]) for tool in TOOLS]


async def main():
    table("gRPC replay, ms", *TOOLS, "of cassetter's")
    for label, workload in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = await measure(workload, Path(folder))
        row(label, f"{ours:.2f}", f"{theirs:.2f}", verdict(ours / theirs, 1))


if __name__ == "__main__":
    asyncio.run(main())
