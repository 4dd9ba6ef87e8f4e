"""One measurement, in a process of its own so that nothing is cached from another.

python -m benchmarks.worker TOOL record|replay WORKLOAD FOLDER time|memory|all|set-up

The last two print nothing. They are for counting instructions: `set-up` stops where the work would begin.
"""

import gc
import json
import os
import random
import sys
import time
import tracemalloc
from contextlib import nullcontext
from pathlib import Path

import httpx

from benchmarks import workloads


class Wire:
    """Stands where the network would, beneath every recorder, and only returns the bytes."""

    exchange = None
    calls = 0

    @classmethod
    def answer(cls, request):
        cls.calls += 1
        exchange = cls.exchange
        headers = {"content-type": exchange.response_type, "x-request-id": exchange.request_id}
        present = {name: value for name, value in headers.items() if value}
        return httpx.Response(exchange.status, headers=present, stream=httpx.ByteStream(exchange.response))


def opener(tool, records):
    """A function from a path to a block that uses it. Every tool is set to match on bodies."""
    if tool == "llmcassette":
        from llmcassette import llm_cassette

        return lambda path: llm_cassette(path, mode="record" if records else "replay", allow_aliases=True)
    mode = "all" if records else "none"
    if tool == "cassetter":
        from cassetter import use_cassette

        return lambda path: use_cassette(
            path, record_mode=mode, match_on=["method", "uri", "json_body"], intercept=["httpx"]
        )
    if tool == "vcrpy":
        import vcr

        return lambda path: vcr.use_cassette(str(path), record_mode=mode, match_on=["method", "uri", "body"])
    return lambda path: nullcontext()


def conversations(workload, records):
    name, _, argument = workload.partition(":")
    if name == "traffic":
        return workloads.traffic(argument)
    if name == "cases":
        return [workloads.calls(1, first=case) for case in range(int(argument))]
    if name == "shuffled":
        exchanges = workloads.calls(int(argument))
        return [exchanges if records else random.Random(0).sample(exchanges, len(exchanges))]
    return [getattr(workloads, name)(*json.loads(f"[{argument}]"))]


def play(client, conversation):
    for exchange in conversation:
        Wire.exchange = exchange
        headers = {"content-type": exchange.request_type} if exchange.request_type else {}
        response = client.request(exchange.method, exchange.url, content=exchange.request, headers=headers)
        assert response.status_code == exchange.status


def act_as_test(case):
    from llmcassette.recorder.session import Owner, current_session

    current_session().owner = Owner(Path(__file__), f"test_case[{case}]", str)


def main(tool, action, workload, folder, quantity):
    httpx.HTTPTransport.handle_request = lambda transport, request: Wire.answer(request)
    records, client = action == "record", httpx.Client(trust_env=False)
    block, todo = opener(tool, records), conversations(workload, records)
    shares_a_file = workload.startswith("cases")
    # Imports and first-use set-up are paid once in a run, so another small cassette takes them.
    with block(Path(folder, "warm-up.yaml")):
        play(client, [*workloads.calls(2), workloads.stream(9)[0]._replace(response=b'data: {"a":"b"}\n\n' * 3)])
    gc.collect()  # or the full collection that the imports have made due would fall on whichever work comes first
    Wire.calls = 0
    if quantity == "memory":
        tracemalloc.start()
    started = time.process_time()
    for number, conversation in enumerate([] if quantity == "set-up" else todo):
        if shares_a_file:
            act_as_test(number)
        with block(Path(folder, f"{0 if shares_a_file else number}.yaml")):
            play(client, conversation)
    seconds = time.process_time() - started
    assert records or tool == "floor" or Wire.calls == 0, "a replay went to the wire"
    if quantity in ("all", "set-up"):
        os._exit(0)  # Python's own clean-up is no part of the work
    print(tracemalloc.get_traced_memory()[1] if quantity == "memory" else seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
