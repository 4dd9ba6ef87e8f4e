"""The frozen sample has each spelling that a cassette of gRPC uses. It must replay in every release."""

from pathlib import Path

import grpc
import pytest

from llmcassette import llm_cassette
from tests.grpc_calls.shop import Note, ask, stub

MODEL = "xai_api.Sample"
TRAILERS = (("why", "sold out"), ("detail-bin", b"\n\x08sold out"))
NOTE = Note(
    data=b"\xff some text in binary \xfe",
    vector=[0.1, float("inf")],
    flags={-1: True},
    at={"seconds": 86400},
    packed={"type_url": "type.googleapis.com/shop.Note", "value": Note(size="LARGE").SerializeToString()},
)
NOTE.MergeFromString(b"\x9a\x06\x07unknown")


def use_every_spelling(target):
    """The recorded server repeated each request, but for the last."""
    with grpc.insecure_channel(target) as channel:
        desk = stub(channel, MODEL)
        assert desk.unary_unary(NOTE) == NOTE
        assert channel.unary_unary(f"/{MODEL}/raw")(b"\n\x03tea") == b"\n\x03tea"
        assert ask(desk, "unary_stream", "tea") == ["tea"]
        assert ask(desk, "stream_stream", "tea", "jam") == ["tea", "jam"]
        with pytest.raises(grpc.RpcError) as failed:
            ask(desk, "unary_unary", "fail")
        assert (failed.value.code(), failed.value.trailing_metadata()) == (grpc.StatusCode.NOT_FOUND, TRAILERS)


def test_the_frozen_cassette_replays(local_shop):
    with llm_cassette(Path(__file__).parents[1] / "formats/3/grpc.yaml", mode="replay"):
        use_every_spelling(local_shop.target)
    assert local_shop.methods == []
