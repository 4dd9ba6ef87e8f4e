"""Secrets in bytes: in binary files, and cut in two by the chunks of an upload or a download."""

import asyncio
import base64
import gzip
import itertools
import random
import re
from contextlib import suppress

import grpc
import pytest

from llmcassette import CassetteError, CassetteMiss
from llmcassette.base.api_keys import PLACEHOLDER
from tests.grpc_calls.shop import Note, stalls, stub

KEY = b"k3y-Zq7wP0o9Lm2Xc4Vb6Nn8Tt1"
LOGIN = [("authorization", f"Bearer {KEY.decode()}")]
NOISE = random.Random(1).randbytes(100_000)


def on_disk(path):
    """With whatever base64 and gzip hide."""

    def opened(data):
        yield data
        with suppress(OSError, EOFError):
            yield from opened(gzip.decompress(data)) if data else ()
        for word in re.findall(rb'"([A-Za-z0-9+/]{8,}=*)"|: ([A-Za-z0-9+/]{8,}=*)\n', data):
            with suppress(ValueError):
                yield from opened(base64.b64decode(b"".join(word)))

    files = (one for one in path.parent.rglob("*") if one.is_file())
    return b"".join(found for one in files for found in opened(one.read_bytes())).replace(b"\0", b"")


FILES = {
    "short": (b"\xff\x00hunter22\x00", b"hunter22"),
    "among noise": (NOISE + b"\x00Frau Gerda\x00" + NOISE, b"Gerda"),
    "not ASCII": (b"\xff\x00" + "Frau Müller".encode() + b"\x00", "Müller".encode()),
    "gzip": (gzip.compress(b"The key is " + KEY, mtime=0), KEY),
    "UTF-16": (f"The key is {KEY.decode()}".encode("utf-16"), KEY),
}


@pytest.mark.parametrize("has_descriptor", [True, False])
@pytest.mark.parametrize("name", FILES)
def test_a_secret_is_found_in_a_binary_file(name, has_descriptor, shop, record, replay, path):
    shop.respond, (data, secret) = lambda notes, context: notes, FILES[name]
    note, echoes = Note(data=data), []
    with grpc.insecure_channel(shop.target) as channel:
        for block in (record, replay):
            with block(redact=["hunter22", r"Frau \w+"]):
                if has_descriptor:
                    echo = stub(channel).unary_unary(note, metadata=LOGIN)
                else:
                    echo = Note.FromString(channel.unary_unary("/a.B/C")(note.SerializeToString(), metadata=LOGIN))
            echoes.append(echo.data)
    assert echoes[0] == data != echoes[1]
    assert b"REDACTED" in on_disk(path) and secret not in on_disk(path)


def chunks(content, size):
    return [Note(count=at, data=content[at : at + size]) for at in range(0, len(content), size)]


def echoes_all_at_once(notes, context):
    yield from list(notes)


@pytest.mark.parametrize("size", [5, 24])
@pytest.mark.parametrize("kind", ["stream_unary", "stream_stream"])
def test_a_secret_is_found_across_chunks(kind, size, shop, desk, record, replay, path):
    content = b"The key is " + KEY + b", so keep it safe from all others."
    shop.respond = echoes_all_at_once if kind == "stream_stream" else None

    def upload(content):
        answer = getattr(desk, kind)(iter([Note(text="a.txt"), *chunks(content, size)]), metadata=LOGIN)
        return b"".join(one.data for one in answer) if kind == "stream_stream" else answer.text

    with record():
        live = upload(content)
    assert b"".join(one.data for one in shop.heard) == content
    assert not any(KEY[at : at + 4] in on_disk(path) for at in range(len(KEY) - 3))
    with replay():
        assert upload(content) == (content.replace(KEY, b"__REDACTED_1__") if kind == "stream_stream" else live)
    with pytest.raises(CassetteMiss), replay(), suppress(grpc.RpcError):
        upload(content.replace(b"is ", b"IS "))


async def test_so_it_is_when_async(async_desk, record, replay, path):
    for block in (record, replay):
        with block():
            assert (await async_desk.stream_unary(iter(chunks(KEY, 20)), metadata=LOGIN)).text == "+ is 1"
    assert KEY[:8] not in on_disk(path)


def test_a_server_may_answer_in_the_middle_of_an_upload(shop, desk, record, replay):
    shop.respond = lambda notes, context: iter([next(notes)])
    for block in (record, replay):
        with block():
            assert desk.stream_unary(itertools.repeat(Note(data=b"tea"))).data == b"tea"
    with pytest.raises(CassetteMiss), replay(), suppress(grpc.RpcError):
        desk.stream_unary(itertools.repeat(Note(data=b"jam")))


async def test_chunks_may_go_unanswered_until_the_call_is_cancelled(shop, async_desk, record, replay):
    shop.respond = stalls
    for block in (record, replay):
        with block():
            call = async_desk.stream_stream()
            await call.write(Note(data=b"tea"))
            assert (await call.read()).text == "first"
            await call.write(Note(data=b"jam"))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(call.read(), 0.3)


def test_a_chunk_with_a_placeholder_is_not_sent(shop, desk, record):
    with pytest.raises(CassetteError, match="placeholder"), record(), suppress(grpc.RpcError):
        desk.stream_unary(iter([Note(data=b"tea"), Note(data=PLACEHOLDER.encode())]))
    assert Note(data=PLACEHOLDER.encode()) not in shop.heard


@pytest.mark.parametrize("kind", ["unary_unary", "stream_unary", "stream_stream"])
def test_nor_is_one_sent_to_a_passthrough_host(kind, asks, shop, replay):
    with pytest.raises(CassetteMiss, match="placeholder"), replay(passthrough=[shop.target]), suppress(grpc.RpcError):
        asks(kind, "Use __REDACTED_1__")
    assert shop.heard == []
