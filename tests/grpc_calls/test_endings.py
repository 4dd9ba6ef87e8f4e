"""Statuses, metadata, deadlines and calls that were given up."""

import asyncio
import itertools
import queue
from contextlib import suppress

import grpc
import pytest

from llmcassette import CassetteMiss
from tests.grpc_calls.shop import KINDS, Note, ask_async, stalls

TRAILERS = (("why", "sold out"), ("why", "closed"), ("detail-bin", b"\x00\xff\x01"))


def seen_in(error):
    return type(error), error.code(), error.details(), tuple(error.initial_metadata()), tuple(error.trailing_metadata())


@pytest.mark.parametrize("said", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_an_error_replays_as_it_came(kind, said, asks, shop, record, replay):
    def respond(notes, context):
        context.send_initial_metadata([("x-request-id", "r-1")])
        yield from list(notes)[:said]
        context.set_trailing_metadata(TRAILERS)
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "No tea är left.")

    shop.respond, seen = respond, []
    for block in (record, replay):
        with block(), pytest.raises(grpc.RpcError) as failed:
            asks(kind, "tea")
        seen.append(seen_in(failed.value))
    assert seen[1] == seen[0]
    _, code, details, _, trailers = seen[0]  # live, `grpc.aio` drops initial metadata that the status has overtaken
    assert (code, details, trailers) == (grpc.StatusCode.RESOURCE_EXHAUSTED, "No tea är left.", TRAILERS)


def test_the_messages_before_an_error_come_first(desk, shop, record, replay):
    has_read = queue.SimpleQueue()

    def respond(notes, context):
        yield from notes
        has_read.get(timeout=30)
        context.abort(grpc.StatusCode.DATA_LOSS, "Spilt.")

    shop.respond = respond
    for block in (record, replay):
        with block():
            answers = desk.unary_stream(Note(text="tea"))
            assert next(answers).text == "tea"
            has_read.put(True)
            with pytest.raises(grpc.RpcError, match="Spilt"):
                next(answers)


def test_metadata_is_kept_as_headers_are(desk, shop, record, replay, path):
    def respond(notes, context):
        context.send_initial_metadata([("x-shard", "seven"), ("x-region", "north")])
        context.set_trailing_metadata(TRAILERS)
        yield from notes

    shop.respond, options = respond, {"keep_headers": ["x-region"], "match_headers": ["x-tenant"]}
    with record(**options):
        desk.unary_unary(Note(), metadata=[("x-tenant", "ann"), ("x-run", "first")])
    with replay(**options):
        _, call = desk.unary_unary.with_call(Note(), metadata=[("x-tenant", "ann"), ("x-run", "second")])
    assert [(one.key, one.value) for one in call.initial_metadata()] == [("x-region", "north")]
    assert call.trailing_metadata() == TRAILERS
    assert "seven" not in path.read_text() and "first" not in path.read_text()
    with pytest.raises(CassetteMiss, match="x-tenant"), replay(**options), suppress(grpc.RpcError):
        desk.unary_unary(Note(), metadata=[("x-tenant", "bob")])


@pytest.mark.parametrize("kind", KINDS)
def test_a_deadline_replays_without_the_wait(kind, asks, shop, record, replay):
    shop.respond = stalls
    for block, timeout in ((record, 0.1), (replay, 3600)):
        with block(), pytest.raises(grpc.RpcError) as failed:
            asks(kind, "silence", timeout=timeout)
        assert failed.value.code() is grpc.StatusCode.DEADLINE_EXCEEDED


def test_a_server_that_was_down_replays(asks, shop, record, replay):
    shop.stop()
    for block in (record, replay):
        with block(), pytest.raises(grpc.RpcError) as failed:
            asks("unary_unary", "tea")
        assert failed.value.code() is grpc.StatusCode.UNAVAILABLE


def test_with_pace_a_short_deadline_passes(asks, record, replay):
    with record():
        live = asks("unary_stream", "tea")
    with replay(pace=1):
        assert asks("unary_stream", "tea") == live
    with replay(pace=1000), pytest.raises(grpc.RpcError) as failed:
        asks("unary_stream", "tea", timeout=0.01)
    assert failed.value.code() is grpc.StatusCode.DEADLINE_EXCEEDED


def test_a_future_can_be_cancelled_again(desk, shop, record, replay):
    shop.respond = stalls
    for block in (record, replay):
        with block():
            future = desk.unary_unary.future(Note(text="silence"))
            with pytest.raises(grpc.FutureTimeoutError):
                future.result(timeout=0.01)
            assert future.cancel() and future.cancelled() and future.code() is grpc.StatusCode.CANCELLED


async def test_so_can_an_awaited_call(async_desk, shop, record, replay):
    shop.respond = stalls
    for block in (record, replay):
        with block():
            call = async_desk.unary_unary(Note(text="silence"))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(call, 0.01)
            assert call.cancelled() and await call.code() is grpc.StatusCode.CANCELLED


@pytest.mark.parametrize("kind", ["unary_stream", "stream_stream"])
async def test_and_a_stream_that_never_began(kind, async_desk, shop, record, replay):
    shop.respond, note = stalls, Note(text="silence")
    for block in (record, replay):
        with block():
            call = getattr(async_desk, kind)(note if kind == "unary_stream" else iter([note]))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(call.read(), 0.05)
            call.cancel()


@pytest.mark.parametrize("leave", [lambda call: call.cancel(), lambda call: None], ids=["cancelled", "dropped"])
def test_a_half_read_stream_replays_as_far_as_it_was_read(leave, desk, shop, record, replay):
    shop.respond = stalls
    for block in (record, replay):
        with block():
            answers = desk.unary_stream(Note(text="tea"))
            assert next(answers).text == "first" and answers.is_active()
            leave(answers)
    with pytest.raises(CassetteMiss, match="read further"), replay(), pytest.raises(grpc.RpcError):
        list(desk.unary_stream(Note(text="tea")))


async def test_so_does_an_async_one(async_desk, shop, record, replay):
    shop.respond = stalls
    for block in (record, replay):
        with block():
            call = async_desk.unary_stream(Note(text="tea"))
            assert (await call.read()).text == "first" and call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call.read()
    with pytest.raises(CassetteMiss, match="read further"), replay(), pytest.raises(grpc.aio.AioRpcError):
        [one async for one in async_desk.unary_stream(Note(text="tea"))]


async def test_a_cancelled_async_stream_gives_no_more(async_desk, shop, record, replay):
    shop.respond = lambda notes, context: (Note(count=number) for number in range(9))
    with record():
        await ask_async(async_desk, "unary_stream", "tea")
    heard = []
    with replay(), pytest.raises(asyncio.CancelledError):
        async for note in (call := async_desk.unary_stream(Note(text="tea"))):
            heard.append(note.count)
            if note.count == 2:
                call.cancel()
    assert heard == [0, 1, 2]


async def test_a_message_that_cannot_be_deserialized_reads_as_it_did(shop, record, replay):
    shop.respond = lambda notes, context: (Note(count=number) for number in (1, 0, 2, 3))
    async with grpc.aio.insecure_channel(shop.target) as channel:
        last_bytes = channel.unary_stream("/a.B/C", response_deserializer=lambda data: data[-1])
        for block in (record, replay):
            with block():
                assert [one async for one in last_bytes(b"")] == [1, None, 2, 3]


def test_a_cancelled_stream_of_requests_may_have_got_further(desk, shop, record, replay, impatient):
    shop.respond, requests = stalls, queue.SimpleQueue()
    requests.put(Note(text="tea"))
    for block, notes in ((record, iter(requests.get, None)), (replay, iter([Note(text="tea"), Note(text="jam")]))):
        with block():
            answers = desk.stream_stream(notes)
            assert next(answers).text == "first" and answers.cancel()
    requests.put(None)
    with pytest.raises(CassetteMiss, match="sent nothing more"), replay(), suppress(grpc.RpcError):
        list(desk.stream_stream(iter([Note(text="tea"), Note(text="jam")])))


def test_a_server_may_answer_before_the_requests_end(desk, shop, record, replay):
    shop.respond = lambda notes, context: iter([next(notes)])
    for block in (record, replay):
        with block():
            assert desk.stream_unary(itertools.repeat(Note(text="tea"))).text == "tea"


async def test_waiting_for_a_request_that_never_comes_is_a_miss(async_desk, record, replay, impatient):
    with record():
        [one async for one in async_desk.stream_stream(iter([Note(text="tea")]))]
    with pytest.raises(CassetteMiss, match="said no more until"), replay(), pytest.raises(grpc.aio.AioRpcError):
        await async_desk.stream_stream().read()


def test_so_is_waiting_for_a_status_that_cannot_come(desk, record, replay, impatient):
    with record():
        list(desk.unary_stream(Note(text="tea")))
    with pytest.raises(CassetteMiss, match="has not read all the messages"), replay():
        assert desk.unary_stream(Note(text="tea")).code() is grpc.StatusCode.PERMISSION_DENIED


def test_a_stream_of_requests_ends_with_its_block(desk, record, replay):
    with record():
        list(desk.stream_stream(iter([Note(text="tea")])))
    requests = queue.SimpleQueue()
    with replay():
        answers = desk.stream_stream(iter(requests.get, None))
    with pytest.raises(grpc.RpcError, match="has ended"):
        next(answers)
    requests.put(None)
