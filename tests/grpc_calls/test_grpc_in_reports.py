"""A gRPC call is stored as HTTP or a WebSocket is, and must not read as one."""

from contextlib import suppress

import grpc
import pytest

from llmcassette import CassetteMiss
from tests.grpc_calls.shop import ask


@pytest.mark.parametrize(("kind", "label"), [("unary_stream", "gRPC"), ("stream_unary", "gRPC stream")])
def test_a_call_reads_as_grpc(kind, label, shop, desk, record, replay, path, cli):
    with record():
        ask(desk, kind, "tea")
    with pytest.raises(CassetteMiss) as miss, replay(), suppress(grpc.RpcError):
        ask(desk, kind, "jam")
    for text in (cli("show", path), str(miss.value)):
        assert f"{label} grpc://{shop.target}/shop.Desk/{kind}" in text and "status" not in text
