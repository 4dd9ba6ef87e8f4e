"""In `passthrough` and `mute`, a gRPC call's path is `/package.Service/Method`."""

from contextlib import suppress

import grpc
import pytest

from llmcassette import CassetteMiss
from tests.grpc_calls.shop import KINDS, ask, stub


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_listed_method_goes_live_on_its_channel(kind, asks, shop, replay):
    with pytest.raises(CassetteMiss), replay(passthrough=f"{shop.target}/shop.Desk/{kind}"):
        assert "tea" in "".join(asks(kind, "tea"))
        for other in set(KINDS) - {kind}:
            with suppress(grpc.RpcError):
                asks(other, "tea")
    assert shop.methods == [f"/shop.Desk/{kind}"]


def test_a_muted_method_gets_nothing_and_the_rest_is_recorded(asks, shop, record, replay):
    for block in (record, replay):
        with block(mute=f"{shop.target}/shop.Desk/stream_*"):
            assert asks("stream_stream", "tea") == []
            assert asks("unary_unary", "tea") == ["tea is 1"]
    assert shop.methods == ["/shop.Desk/unary_unary"]


def test_a_channel_that_is_waited_for_still_reaches_the_listed_method(shop, replay):
    with replay(passthrough="*/shop.Desk/*"), grpc.insecure_channel(shop.target) as channel:
        grpc.channel_ready_future(channel).result(timeout=60)
        assert ask(stub(channel), "unary_unary", "tea") == ["tea is 1"]
