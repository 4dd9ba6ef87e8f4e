"""What older releases of `websockets` need."""

import inspect

import pytest

from llmcassette import CassetteError
from llmcassette.interception.patching import wrap_in_place


def test_a_function_is_wrapped_for_those_who_hold_it_already():
    def connect(uri, port=80, *, timeout=10):
        return uri, port, timeout

    signature = inspect.signature(connect)
    for _ in range(2):
        wrap_in_place(connect, lambda original: lambda uri, **options: original(uri + "!", **options))
    assert (connect("a"), connect(uri="b", timeout=1)) == (("a!", 80, 10), ("b!", 80, 1))
    assert inspect.signature(connect) == signature


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_the_legacy_client_reaches_no_model_but_anything_else(realtime, record, replay):
    legacy = pytest.importorskip("websockets.legacy.client")

    async def greeting(url):
        async with legacy.connect(url) as socket:
            return await socket.recv()

    for block in (record, replay):
        with pytest.raises(CassetteError, match="cannot record the legacy client"), block():
            await greeting(realtime.realtime_url)
        with block():
            await greeting(realtime.url)
        with block(passthrough=["127.0.0.1"]):
            await greeting(realtime.realtime_url)
    assert realtime.connections == 4
