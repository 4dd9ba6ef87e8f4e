"""A Python child's gRPC is not recorded. Replay refuses its model calls, and with `subprocesses=True` the rest."""

import subprocess
import sys

import pytest

from llmcassette import CassetteMiss, CassetteWarning
from tests.grpc_calls.shop import KINDS

MODEL = "xai_api.Sample"

# Prints how each call ended, for each target and method in its arguments.
CHILD = """
import asyncio, grpc, sys

NO_PROXY = [("grpc.enable_http_proxy", 0)]

def start(api, target, method):
    kind = method.rpartition("/")[2]
    channel = api.insecure_channel(target, NO_PROXY)
    return channel, getattr(channel, kind)(method)(iter([b""]) if kind.startswith("stream") else b"", timeout=30)

def blocking(target, method):
    _, answer = start(grpc, target, method)
    list(answer)

async def waiting(target, method):
    _, call = start(grpc.aio, target, method)
    [one async for one in call] if method.endswith("stream") else await call

for target, method in zip(sys.argv[1::2], sys.argv[2::2]):
    for ask in (blocking, lambda *place: asyncio.run(waiting(*place))):
        try:
            ask(target, method)
            print("answered")
        except PermissionError:
            print("refused")
"""


def run_child(*places):
    command = [sys.executable, "-c", CHILD, *(word for place in places for word in place)]
    return set(subprocess.check_output(command, text=True).split())


def spellings(target, service):
    """Every kind of call, every way to write the target, and a method with no first slash."""
    targets = [f"{resolver}{target}" for resolver in ("dns:", "dns:///", "ipv4:")]
    return [
        *((target, f"/{service}/{kind}") for kind in KINDS),
        *((one, f"/{service}/unary_unary") for one in targets),
        (target, f"{service}/unary_unary"),
    ]


def test_a_model_call_is_warned_of_and_then_refused(local_shop, record, replay):
    with pytest.warns(CassetteWarning, match="will not replay"), record():
        assert run_child((local_shop.target, f"/{MODEL}/unary_unary")) == {"answered"}
    with pytest.raises(CassetteMiss, match=f"in a child.*{local_shop.target}"), replay(passthrough=["localhost:443"]):
        endings = run_child(*spellings(local_shop.target, MODEL))
    assert (endings, len(local_shop.methods)) == ({"refused"}, 2)


def test_a_passthrough_model_is_called(local_shop, replay):
    with replay(passthrough=[local_shop.target]):
        assert run_child(*spellings(local_shop.target, MODEL)) == {"answered"}


def test_other_calls_go_through_unless_all_is_to_be_covered(shop, replay):
    with pytest.raises(CassetteMiss, match=f"in a child.*{shop.target}"), replay(subprocesses=True):
        endings = run_child(*spellings(shop.target, "shop.Desk"))
    assert (endings, shop.methods) == ({"refused"}, [])
    with replay():
        assert run_child((shop.target, "/shop.Desk/unary_unary")) == {"answered"}
